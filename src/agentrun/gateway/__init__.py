"""Stands between an agent and its model: keys, limits, usage and the model receipt."""
