"""Finds and lists what has run: single runs, delegations and batches. It starts nothing."""
