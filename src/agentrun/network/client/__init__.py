"""Outgoing connections, made with the user's own proxy and CA settings."""
