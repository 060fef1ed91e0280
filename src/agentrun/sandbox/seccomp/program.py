"""Compiles rules for system calls to the BPF program that seccomp runs."""

import errno
from collections.abc import Iterable, Iterator, Mapping, Sequence

ALLOW = 0x7FFF0000
#: Suspends the call, and asks the supervisor.
NOTIFY = 0x7FC00000
_KILL = 0x80000000
_LOAD, _AND, _JUMP, _IF_EQUAL, _IF_ABOVE, _RETURN = 0x20, 0x54, 0x05, 0x15, 0x25, 0x06
_NUMBER, _CONVENTION, _ARGUMENTS = 0, 4, 16
#: x32 programs use x86-64's convention, with this bit set in the number.
_X32 = 0x40000000

#: The index of an argument, a mask, and the value of the argument's low 32 bits under that mask.
Test = tuple[int, int, int]
#: A call's name, what happens to it, and the tests that must all pass. The first match applies.
Rule = tuple[str, int, *tuple[Test, ...]]


def fail(code: int) -> int:
    """The action that skips a call and gives this errno. With 0, the call seems to succeed."""
    return 0x00050000 | code


def equals(index: int, value: int, mask: int = 0xFFFFFFFF) -> Test:
    return index, mask, value


def has(index: int, bits: int) -> Test:
    return index, bits, bits


def compile_rules(
    rules: Sequence[Rule], tables: Mapping[int, Mapping[str, int]], newest: int = _X32 - 1
) -> bytes:
    """A program that allows what no rule matches.

    Calls above the number `newest` do not exist. A convention with no table kills the process.
    """
    program = [_step(_LOAD, _CONVENTION)]
    for convention, numbers in tables.items():
        body = [_step(_LOAD, _NUMBER), _step(_IF_ABOVE, newest, 1)]
        body += [_step(_RETURN, fail(errno.ENOSYS)), *_calls(rules, numbers), _step(_RETURN, ALLOW)]
        # A conditional jump reaches only 255 steps, so a plain jump skips the body.
        program += [_step(_IF_EQUAL, convention, 0, 1), _step(_JUMP, len(body)), *body]
    return b"".join([*program, _step(_RETURN, _KILL)])


def _calls(rules: Iterable[Rule], numbers: Mapping[str, int]) -> Iterator[bytes]:
    blocks: dict[int, list[bytes]] = {}
    for rule in rules:
        if rule[0] in numbers:
            steps = [_step(_RETURN, rule[1])]
            for index, mask, value in reversed(rule[2:]):
                load = _step(_LOAD, _ARGUMENTS + 8 * index)
                steps[:0] = load, _step(_AND, mask), _step(_IF_EQUAL, value, len(steps))
            blocks.setdefault(numbers[rule[0]], []).extend(steps)
    for number, steps in blocks.items():
        yield from (_step(_IF_EQUAL, number, len(steps) + 1), *steps, _step(_RETURN, ALLOW))


def _step(code: int, value: int, skip_if_false: int = 0, skip_if_true: int = 0) -> bytes:
    return bytes((code, 0, skip_if_true, skip_if_false)) + value.to_bytes(4, "little")
