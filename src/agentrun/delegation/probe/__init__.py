"""Tests a profile from end to end with a small delegation."""
