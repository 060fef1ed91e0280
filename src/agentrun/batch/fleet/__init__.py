"""A batch on Temporal: a workflow for each task, and an activity for each attempt.

submitter.py uploads a task (task_inputs.py) and starts its workflow. worker.py runs each attempt
(activity.py) and uploads the result (attempt_archive.py).

Temporal sees only ids, agent names and verdicts. All text and files go through artifacts.py.
"""
