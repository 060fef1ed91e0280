"""Git operations on the user's repository and on agentrun's private copies."""
