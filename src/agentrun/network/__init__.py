"""The sandbox's only network access: host rules, the proxy, and outgoing connections."""
