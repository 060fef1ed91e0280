"""What delegations keep in the state dir."""
