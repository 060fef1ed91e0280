"""Verified delegation: give a task to agents in turn, and return a checked commit and a receipt.

plan.py turns a request into a task. run.py then makes attempts (attempt/run.py) for as long as
fallback.py names another agent, and saves the receipt.

task.py, receipt.py, fallback.py and attempt/verdict.py do no I/O, and this file imports nothing,
so a workflow engine can replay them.
"""
