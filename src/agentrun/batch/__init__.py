"""Batches: many delegations from one file, carried out here or on a fleet, and a report.

    taskfile.py, toml_lines.py   the file's tables, and the line of each field
    tasks.py, fields.py          checks them all, and makes the orders
    repos.py, mirror.py          pins each base; clones what is named by a URL
    state.py                     what lets the same command continue
    sitting.py                   one run of the command: begins or continues, then reports
    loop.py, crew.py             runs the tasks that have not ended, by local.py or fleet/
    result.py, cost.py           what became of each
    report/                      results.jsonl, junit.xml and report.html

This file imports nothing, so that fleet/workflow.py can be replayed without the rest.
"""
