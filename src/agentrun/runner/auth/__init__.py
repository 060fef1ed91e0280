"""Chooses how an agent reaches its model, and with which credential."""
