"""Loads plugins, and checks what they declare."""
