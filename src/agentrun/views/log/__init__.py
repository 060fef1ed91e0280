"""What `agentrun log` prints."""
