"""Reads and validates a task file."""
