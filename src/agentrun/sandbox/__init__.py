"""The sandbox policy, and the sandboxes that enforce it."""
