import pytest

from agentrun._base.text import parse_toml
from agentrun.errors import Rejected


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_each_kind_of_line_end_reads_the_same(end):
    text = '# a comment\na = 1\nb = """x\ny"""\n'.replace("\n", end)
    assert parse_toml(text, "the file") == {"a": 1, "b": "x\ny"}


@pytest.mark.parametrize(
    ("text", "name"),
    [("repair =\xa02", "no-break space"), ("check = [“make”]", "left double quotation mark")],
)
def test_a_character_that_looks_like_ascii_is_named(text, name):
    with pytest.raises(Rejected, match=f"line 1.*; retype the {name} in plain ASCII"):
        parse_toml(text, "the file")
