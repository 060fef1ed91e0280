"""Measures model calls: tokens, cost, limits, and which model answered."""
