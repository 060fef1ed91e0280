"""Batches: run many delegations from one task file, locally or on a fleet, and write a report.

run.py is the entry point. scheduler.py gives the unfinished tasks to an executor, which is
local_executor.py or fleet/submitter.py. state.py lets the same command continue after a crash.

This file imports nothing, so that fleet/workflow.py can be replayed without the rest.
"""
