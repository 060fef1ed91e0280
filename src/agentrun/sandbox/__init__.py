"""One policy, and the sandboxes that enforce it."""
