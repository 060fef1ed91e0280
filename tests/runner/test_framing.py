from hypothesis import given
from hypothesis import strategies as st

from agentrun.runner.output.framing import Framer

pieces = st.lists(st.lists(st.sampled_from([b"a", b"\n", b"\r", b"\xbb"])).map(b"".join))


@given(pieces, st.integers(1, 8))
def test_lines_do_not_depend_on_how_the_bytes_arrive(chunks, limit):
    framer = Framer(limit)
    lines = [line for chunk in chunks for line in framer.feed(chunk)] + framer.end()
    *whole, last = b"".join(chunks).split(b"\n")
    assert lines == [line if len(line) <= limit else None for line in whole + [last] * bool(last)]
