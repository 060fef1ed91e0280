"""Enforces `--max-memory` and `--max-processes`, by cgroups or by polling."""
