"""Runs `--setup` in a checkout, or restores its result from a setup snapshot (`--setup-key`).

A snapshot applies if its key (key.py) and the other files that setup opened (sources.py) are the
same. run.py decides, snapshot.py is the stored format, and store.py locks and limits snapshots.
"""
