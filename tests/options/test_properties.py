"""Option values survive being written, cached and read again. Wrong ones are rejected."""

from decimal import Decimal
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from agentrun._base.resources import parse_size
from agentrun.delegation.project.file import ProjectFile
from agentrun.delegation.project.init.render import render
from agentrun.errors import Rejected
from agentrun.options.values import OPTIONS, Options
from support.strategies import ANY_JSON, awkward_text, text_of


@given(st.sampled_from(sorted(OPTIONS)), ANY_JSON)
def test_any_value_is_rejected_or_parses_to_itself_again(name, value):
    try:
        parsed = OPTIONS[name].parse(value)
    except Rejected:
        return
    assert repr(OPTIONS[name].parse(parsed)) == repr(parsed)


@given(text_of(*"019.,- eKmGTiB٣", "512", max_size=5))
def test_a_size_is_what_it_spells_or_is_rejected(text):
    try:
        size = parse_size(text)
    except ValueError as error:
        assert "such as 512M" in str(error)
        return
    number = text.upper().rstrip(" KMGTIB")
    power = max(("KMGT".index(unit) + 1 for unit in "KMGT" if unit in text.upper()), default=0)
    assert size == int(Decimal(number) * 1024**power) >= 1 << 20


@given(st.dictionaries(st.sampled_from(["setup", "check", "scope"]), awkward_text('"""', "#")))
def test_what_init_writes_reads_back_the_same(values):
    try:
        content = render(options := Options.parse(values, "delegate"), "/repo")
    except Rejected:
        return
    file = ProjectFile(source=SimpleNamespace(root="/repo"), commit=None, content=content)
    assert file.options == options
