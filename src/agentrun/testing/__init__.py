"""Tools for testing plugins, and programs that use agentrun."""
