"""Reads and validates what a run is given: prompt, files, variables and sessions."""
