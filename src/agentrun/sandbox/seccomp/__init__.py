"""Filters system calls under both Linux back ends."""
