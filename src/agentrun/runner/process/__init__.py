"""Supervises a started process: its pipes, its deadlines and its servers."""
