"""Proof: how far the checks can be trusted to show that the work was done."""
