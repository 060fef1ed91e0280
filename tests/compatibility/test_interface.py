"""Everything that a release made public still exists, and can be called as it could then."""

import json

import pytest

from compatibility.interface import describe
from support.programs import ROOT

RELEASES = sorted((ROOT / "fixtures/interface").glob("*.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def current():
    return describe()


def positional(parameters):
    return parameters[: parameters.index("*=")] if "*=" in parameters else parameters


def accepts_the_same_calls(old, new):
    names = [[name.rstrip("=") for name in positional(each)] for each in (old, new)]
    return (
        names[1][: len(names[0])] == names[0]
        and all(name in new or f"{name}=" in new for name in old if name != "*=")
        and all(name in old for name in new if not name.endswith("="))
    )


def test_a_release_is_recorded():
    assert "72764a3" in [path.stem for path in RELEASES]


@each_release
@pytest.mark.parametrize("section", ["flags", "hooks", "events", "entry_points"])
def test_nothing_is_removed(current, release, section):
    missing = {
        key: gone
        for key, names in json.loads(release.read_text())[section].items()
        if (gone := set(names) - set(current[section].get(key, ())))
    }
    assert not missing


@each_release
def test_python_names_accept_the_same_calls(current, release):
    released, now = json.loads(release.read_text())["python"], current["python"]
    assert not released.keys() - now.keys()
    changed = {n: now[n] for n, old in released.items() if not accepts_the_same_calls(old, now[n])}
    assert not changed


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        (["a", "b=", "c=", "*=", "k=", "j="], True),
        (["a=", "b=", "k="], True),
        (["b=", "a", "*=", "k="], False),
        (["a", "b", "*=", "k="], False),
        (["a", "b="], False),
        (["a", "b=", "*=", "k=", "j"], False),
        (["a", "*=", "b=", "k="], False),
    ],
)
def test_the_comparison_notices_a_break(new, compatible):
    assert accepts_the_same_calls(["a", "b=", "*=", "k="], new) == compatible
