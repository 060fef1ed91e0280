"""Verified delegation: a task goes to agents in turn, and a checked commit or a receipt comes back.

    order, variables = read_order(prompt, options, folder)      order.py
    task = plan(order, host)                                    plan.py
    while (step := next_step(attempts, task.agents)).candidate: chain.py
        attempts.append(attempt(task, step.candidate, host))    attempt.py
    receipt = conclude(task, attempts)                          chain.py

local.py is that loop. task.py, receipt.py, chain.py and verdict.py do no I/O, and this file imports
nothing, so a workflow engine can replay them.
"""
