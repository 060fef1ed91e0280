import pytest

from agentrun._base.text import parse_toml


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_each_kind_of_line_end_reads_the_same(end):
    text = '# a comment\na = 1\nb = """x\ny"""\n'.replace("\n", end)
    assert parse_toml(text, "the file") == {"a": 1, "b": "x\ny"}
