"""A batch on Temporal: a workflow for each task, and an activity for each attempt.

    submitter.py   the batch's side: hands tasks over, and collects what became of them
    workflow.py    the fallback policy, replayed by Temporal
    worker.py      the other side: polls, sends heartbeats, and stops when told
    errand.py      one attempt on a worker
    cargo.py       a task with its repository and files, on its way to a worker
    parcel.py      an attempt with its logs and bundle, on its way back
    artifacts.py   where both travel: a shared folder or S3
    connection.py  the server's address, TLS and API key

Temporal gets ids, agents' names and verdicts. All text and all files travel as artifacts.
"""
