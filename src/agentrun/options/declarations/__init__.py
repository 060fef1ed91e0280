"""Every option, by subject. After a change here, run `scripts/generate.py`."""
