"""Proposes a project file's options from a commit's files and history."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from agentrun.delegation.git.object_store import listing
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.project.init import python, toolchains
from agentrun.delegation.project.init.recipe import Folder, Key, Recipe
from agentrun.delegation.proof.terms import checked_folder
from agentrun.options.values import Options
from agentrun.runner.inputs.instructions import INSTRUCTION_FILES

#: The first group that finds anything decides. A manifest comes before a Makefile, whose targets
#: usually expect that the dependencies are installed.
_DETECTORS = (
    (python.python_project, toolchains.node_tests, toolchains.go, toolchains.cargo, toolchains.jvm),
    (toolchains.make,),
    (python.python_tests, toolchains.node_build),
)
_NOT_PROJECTS = re.compile(
    r"[.-].*|docs?|examples?|samples?|tests?|vendor|third.party|node_modules"
)
_CONVENTIONAL = re.compile(
    r"(feat|fix|docs|chore|test|refactor|perf|build|ci|style|revert)(\(.*\))?!?: "
)
_CONVENTION = "Conventional Commits, as in `fix(parser): reject empty input`"
_REPAIRS = 2


class Proposal(NamedTuple):
    options: Options
    #: What was found, such as `Python (uv)`.
    kinds: list[str]
    #: The files that `repo_instructions` would let an agent read.
    instructions: list[str]
    #: Why the setup that was found has no `setup_key`.
    no_key: str | None


def propose(source: Repository, commit: str, given: Options) -> Proposal:
    check_dir = checked_folder(given.check_dir or ".")
    entries = listing(source.git, commit)
    blobs = {path: entry.split()[2] for path, entry in entries.items() if " blob " in entry}
    root = Folder(blobs, lambda path: source.git.run("cat-file", "blob", blobs[path]))
    recipes, folder = find_recipes(root.below(check_dir) if check_dir else root)
    if folder and (given.check or given.check_dir):  # the user has said where checks start
        recipes, folder = [_inside(folder, each) for each in recipes], None
    values: dict[str, object] = {
        name: tuple(dict.fromkeys(item for each in recipes for item in getattr(each, name))) or None
        for name in Recipe._fields[1:-1]
    }
    key = joint_key(recipes)
    values["setup_key"] = key.patterns or None
    values["check_dir"] = "/".join(filter(None, (check_dir, folder))) or None
    values |= {"repair": _REPAIRS, "commit_convention": _convention(source, commit)}
    instructions = [name for name in INSTRUCTION_FILES if name in blobs]
    return Proposal(Options(values), [each.kind for each in recipes], instructions, key.obstacle)


def joint_key(recipes: Sequence[Recipe]) -> Key:
    """One key covers all setup commands, so an obstacle in one recipe leaves none."""
    keys = [each.key for each in recipes]
    patterns = tuple(dict.fromkeys(pattern for key in keys for pattern in key.patterns))
    return next((key for key in keys if key.obstacle), Key(patterns))


def find_recipes(root: Folder) -> tuple[Sequence[Recipe], str | None]:
    """The root's recipes, or else those of the folders in it. Also the folder, if there is one."""
    if recipes := _recipes_of(root):
        return recipes, None
    names = sorted({path.partition("/")[0] for path in root.paths if "/" in path})
    names = [name for name in names if name.isprintable() and not _NOT_PROJECTS.fullmatch(name)]
    found = [(name, recipe) for name in names for recipe in _recipes_of(root.below(name))]
    if len({name for name, _ in found}) == 1:
        return [recipe for _, recipe in found], found[0][0]
    return [_inside(name, recipe) for name, recipe in found], None


def _recipes_of(folder: Folder) -> list[Recipe]:
    groups = ([recipe for detect in group if (recipe := detect(folder))] for group in _DETECTORS)
    return next(filter(None, groups), [])


def _inside(name: str, recipe: Recipe) -> Recipe:
    cd = f"cd {shlex.quote(name)} && "
    return recipe._replace(
        kind=f"{recipe.kind} in {name}",
        setup=tuple(cd + line for line in recipe.setup),
        check=tuple(cd + line for line in recipe.check),
    )


def _convention(source: Repository, commit: str) -> str | None:
    log = ("log", "-30", "--no-merges", "--no-show-signature", "--format=%s", commit, "--")
    subjects = source.git.text(*log).splitlines()
    following = sum(1 for subject in subjects if _CONVENTIONAL.match(subject))
    return _CONVENTION if following >= max(3, 0.7 * len(subjects)) else None
