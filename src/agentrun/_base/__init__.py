"""Small helpers that every layer uses. They know nothing of runs or delegations."""
