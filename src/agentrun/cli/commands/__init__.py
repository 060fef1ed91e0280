"""One module for each command, with `parser()` and `main(argv)`."""
