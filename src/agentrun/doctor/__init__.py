"""What is installed, and whether a run would work here. No check reaches beyond this machine."""
