"""Transcripts: what an agent was told, said and did in one run, in the same form for every CLI."""
