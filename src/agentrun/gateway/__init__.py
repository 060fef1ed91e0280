"""The proxy between an agent and its model. It adds the key, enforces limits and meters usage."""
