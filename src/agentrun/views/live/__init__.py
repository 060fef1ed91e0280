"""The live view of `--format rich`."""
