"""Turns a process's output into redacted events and logs."""
