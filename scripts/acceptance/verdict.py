"""How a scenario ends, other than by passing."""


class Failed(Exception):
    """agentrun did not do what it promises."""


class Skipped(Exception):
    """The promise does not apply here. The message says why."""


class Refused(Exception):
    """The suite cannot run as asked. The message is the cause, then the fix."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)
