"""Checks what is installed and whether a run would work. No check contacts another machine."""
