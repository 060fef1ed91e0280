"""Builds a command's sandbox policy, environment and private HOME."""
