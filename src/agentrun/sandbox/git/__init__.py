"""Stops an agent from planting settings or hooks that the user's git would run."""
