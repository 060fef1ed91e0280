"""Runs on a CLI's own login. Nothing here is imported unless there may be one."""
