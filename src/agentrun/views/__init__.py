"""Formats events and receipts for people, and writes them to the terminal."""
