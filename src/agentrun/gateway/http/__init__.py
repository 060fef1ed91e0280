"""HTTP handling for the gateway and the test model server."""
