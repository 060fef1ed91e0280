"""Declares each option once, and derives its flag, variable and config key from that."""
