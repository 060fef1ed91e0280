"""One run of one agent, from the request to the `end` event."""
