"""Facts about this installation: its entry points, its extras, and the binary's start-up."""
