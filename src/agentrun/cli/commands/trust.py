"""`agentrun trust`: lets one content of a repository's `.agentrun.toml` set any option."""

import os
from collections.abc import Sequence

from agentrun._base.sanitize import one_line
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.project import trust
from agentrun.delegation.project.file import ProjectFile, in_commit, in_working_tree, unused_copy
from agentrun.delegation.request import storable
from agentrun.errors import Rejected
from agentrun.events import json_line
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import PROJECT_FILE
from agentrun.options.values import Options
from agentrun.views import streams

_EXAMPLES = """\
Any edit to the file ends the trust. Where nothing is stored, as in CI, pass its SHA-256 to
--trust-project instead.

examples:
  agentrun trust --dry-run     show what the file of HEAD asks for, and its SHA-256
  agentrun trust
  agentrun trust --revoke
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun trust",
        usage="%(prog)s [--repo DIR] [--base REF | --working-tree] [--dry-run] [--json]\n"
        "       %(prog)s --revoke [--repo DIR] | --list [--json]",
        description=f"Let a repository's {PROJECT_FILE}, exactly as it is, widen the sandbox,\n"
        "pass variables and choose agents and model servers.",
        epilog=_EXAMPLES,
    )
    add_flags(parser, "delegate", lambda option: option.name in ("repo", "base"))
    parser.add_argument("--working-tree", action="store_true", help="take your uncommitted copy")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--dry-run", action="store_true", help="show the file, and trust nothing")
    action.add_argument("--revoke", action="store_true", help="end all trust in the repository")
    action.add_argument("--list", action="store_true", help="list what you trust")
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def main(argv: Sequence[str]) -> int:
    flags = parser().parse(argv)
    given = read_flags(flags, "delegate")
    if sum(map(bool, (flags.base, flags.working_tree, flags.revoke, flags.list))) > 1:
        raise Rejected("--base, --working-tree, --revoke and --list exclude each other")
    if flags.list and not flags.repo:
        return _print_records(trust.granted(os.environ), "", flags.json)
    source = Repository(os.path.abspath(given.repo), os.environ)
    if flags.list:
        own = [each for each in trust.granted(os.environ) if each.git_dir == source.git_dir]
        return _print_records(own, "", flags.json)
    if flags.revoke:
        if not (revoked := trust.revoke(source, os.environ)):
            streams.warn(f"nothing was trusted in {source.root}")
        return _print_records(revoked, "revoked ", flags.json)
    project = _chosen(source, given, flags.working_tree)
    asked = storable(project.options).only(lambda option: option.name in project.unsafe).given
    if not flags.dry_run:
        trust.grant(project, os.environ)
    trusted = trust.is_trusted(project, (), os.environ)
    if flags.json:
        about = {"file": project.path, "commit": project.commit, "sha256": project.digest}
        streams.print_line(json_line(about | {"trusted": trusted, "options": asked}))
        return 0
    lines = [f"{project} in {source.root} is {'' if trusted else 'not '}trusted"]
    lines += (f"{name} = {json_line(value)}" for name, value in asked.items())
    lines += [] if asked else ["none of its options needs trust"]
    lines.append(f"sha256: {project.digest}")
    streams.print_lines(map(one_line, lines))
    return 0


def _chosen(source: Repository, given: Options, working_tree: bool) -> ProjectFile:
    if working_tree:
        project = in_working_tree(source)
    else:
        project = in_commit(source, commit := source.resolve(given.base))
        if not project and in_working_tree(source):
            cause = f"{PROJECT_FILE} is not in the commit {commit[:12]}"
            raise Rejected(cause, fix="commit it, or add --working-tree")
        for warning in unused_copy(source, commit, project):
            streams.warn(warning)
    if not project:
        raise Rejected(f"{source.root} has no {PROJECT_FILE}", fix="`agentrun init` writes one")
    return project


def _print_records(records: Sequence[trust.Trust], prefix: str, as_json: bool) -> int:
    if as_json:
        streams.print_line(json_line([each._asdict() for each in records]))
    else:
        streams.print_lines(one_line(f"{prefix}{r.sha256} {r.time} {r.git_dir}") for r in records)
    return 0
