"""The servers that answer a model call."""
