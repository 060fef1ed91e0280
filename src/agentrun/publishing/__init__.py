"""Publishing: pushes a delegation's result to a forge, and opens or updates its pull request.

run.py is the entry point, and batches.py publishes a whole batch. Each step first reads what the
forge has, so the same command continues after a crash.
"""
