"""Random sequences of operations, against a model small enough to be right at a glance."""

import tempfile
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from agentrun.errors import Rejected
from agentrun.plugin.provider import write_note
from agentrun.work import Ledger, Report

OUTCOMES = {"succeeded": "Completed", "failed": "Failed", "cancelled": "Cancelled"}
ORDERS = st.sampled_from([*OUTCOMES, "active", "active", "crash", "crash"])


@dataclass
class Modelled:
    work: str
    #: Of each dispatch.
    states: list = field(default_factory=list)
    id: str = ""

    @property
    def state(self):
        return self.states[-1]


def refused_if(condition):
    return pytest.raises(Rejected) if condition else nullcontext()


class Machine(RuleBasedStateMachine):
    """The puppet provider is resumable exactly when it has failed."""

    works, executions = Bundle("works"), Bundle("executions")

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory(dir=".")
        self.ledger = Ledger(self.folder.name)
        self.open, self.history, self.keys, self.all = {}, {}, {}, []
        self.bodies = 0

    def teardown(self):
        self.ledger.close()
        self.folder.cleanup()

    def body(self, order):
        def carry_out(job):
            self.bodies += 1
            if order == "crash":
                raise InterruptedError
            write_note(job.folder / "remote", order)
            return Report(order, resumable=order == "failed")

        return carry_out

    @initialize(target=works)
    def create(self):
        ids = [self.ledger.create(objective).id for objective in "ab"]
        self.open = dict.fromkeys(ids, True)
        return multiple(*ids)

    @rule(work=works, opened=st.booleans())
    def set_state(self, work, opened):
        (self.ledger.reopen if opened else self.ledger.complete)(work)
        self.open[work] = opened

    @rule(target=executions, work=works, order=ORDERS, key=st.sampled_from([None, *"xyz"]))
    def start(self, work, order, key):
        return self.request(work, order, key, rerun=False)

    @rule(target=executions, work=works, order=ORDERS, key=st.sampled_from("xyz"))
    def rerun(self, work, order, key):
        return self.request(work, order, key, rerun=True)

    def request(self, work, order, key, rerun):
        known = self.keys.get(key)
        runs = not known or (rerun and known.state in ("unknown", "cancelled"))
        refused = (known and known.work != work) or (runs and not self.open[work])
        with refused_if(refused), suppress(InterruptedError):
            self.ledger.start_here(work, "puppet", self.body(order), key=key, rerun=rerun)
        if refused or not runs:
            return multiple()
        if not known:
            known = Modelled(work, id=self.ledger.show(work).executions[-1].id)
            self.all.append(known)
            self.keys |= {key: known} if key else {}
        known.states.append("unknown" if order == "crash" else order)
        return known

    @rule(execution=executions, order=ORDERS)
    def resume(self, execution, order):
        allowed = execution.state == "failed" and self.open[execution.work]
        with refused_if(not allowed), suppress(InterruptedError):
            self.ledger.resume_here(execution.id, self.body(order))
        if allowed:
            execution.states.append("unknown" if order == "crash" else order)

    @rule(execution=executions, order=st.sampled_from([*OUTCOMES, "active", "raise"]))
    def change_remotely(self, execution, order):
        write_note(self.ledger.turn(self.ledger.observe(execution.id)).folder / "remote", order)
        if execution.state not in OUTCOMES:
            execution.states[-1] = "unknown" if order == "raise" else order

    @rule(execution=executions)
    def cancel(self, execution):
        with refused_if(execution.state not in ("active", "cancelled")):
            self.ledger.cancel(execution.id)
            execution.states[-1] = "cancelled"

    @rule(execution=executions)
    def abandon(self, execution):
        with refused_if(execution.state != "unknown"):
            self.ledger.abandon(execution.id)
            execution.states[-1] = "cancelled"

    @rule()
    def open_again(self):
        self.ledger.close()
        self.ledger = Ledger(self.folder.name)

    @invariant()
    def the_ledger_is_as_modelled(self):
        assert self.bodies == sum(len(execution.states) for execution in self.all)
        for work_id, is_open in self.open.items():
            work = self.ledger.show(work_id)
            assert (work.state == "open") == is_open
            assert [
                (e.id, [d.projection.outcome or d.projection.phase for d in e.dispatches])
                for e in work.executions
            ] == [(e.id, e.states) for e in self.all if e.work == work_id]
            events, earlier = self.ledger.events(work_id), self.history.get(work_id, [])
            assert events[: len(earlier)] == earlier
            self.history[work_id] = events
            for execution in work.executions:
                assert all(dispatch.closed for dispatch in execution.dispatches[:-1])
                for dispatch in execution.dispatches:
                    subject = (execution.id, dispatch.number)
                    own = [e.type for e in events if (e.execution_id, e.dispatch) == subject]
                    ending = [OUTCOMES[o] for o in OUTCOMES if o == dispatch.projection.outcome]
                    milestones = [name for name in own if name != "Observed"]
                    assert milestones == ["DispatchRequested", "Started", *ending]


def test_any_sequence_of_operations_keeps_the_invariants(puppets):
    examples = settings().max_examples // 3
    run_state_machine_as_test(
        Machine, settings=settings(max_examples=examples, stateful_step_count=40)
    )
