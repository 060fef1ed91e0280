"""The Python API. Its names are imported from `agentrun` itself. It installs no signal handler."""
