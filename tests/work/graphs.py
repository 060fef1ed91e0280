"""Real LangGraph graphs for the provider to run."""

import asyncio
import operator
import os
from pathlib import Path
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class State(TypedDict):
    trail: Annotated[list, operator.add]


def draft_the_notes(state):
    return {"trail": [os.getpid()]}


def ask_the_editor(state):
    return {"trail": [interrupt({"question": "Publish the notes?"})]}


def ask_the_lawyer(state):
    return {"trail": [interrupt("Is it legal?")]}


async def send_the_notes(state):
    print("sending")
    while Path("hold").exists():
        await asyncio.sleep(0.05)
    if Path("outage").exists():
        raise ConnectionError("the mail server is down")
    return {"trail": [os.getpid()]}


def line(*nodes):
    return StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0].__name__)


review = line(draft_the_notes, ask_the_editor, send_the_notes).compile()
mail = line(draft_the_notes, send_the_notes)


def both():
    return line(ask_the_editor).add_node(ask_the_lawyer).add_edge(START, "ask_the_lawyer")


async def wait_for_ever(state):
    await asyncio.Event().wait()


draft, endless = line(draft_the_notes), line(wait_for_ever)
