"""Back ends that share the host's processes and network: Seatbelt, and no sandbox."""
