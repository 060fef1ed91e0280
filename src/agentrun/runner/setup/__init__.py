"""Builds what a command runs in: its sandbox policy, environment and private HOME."""
