"""How a scenario ends, other than by passing."""


class Failed(Exception):
    """agentrun did not do what it promises."""


class Skipped(Exception):
    """The scenario does not apply here. The message says why."""


class Refused(Exception):
    """The suite cannot run as asked. The message is the cause, then the fix."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failed(otherwise)
