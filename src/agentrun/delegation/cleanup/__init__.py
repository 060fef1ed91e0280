"""Frees disk space, and recovers the work of delegations that were killed."""
