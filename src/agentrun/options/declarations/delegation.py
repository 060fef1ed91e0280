"""The terms of a delegation. They are the same for each of its agents."""

from agentrun.options import types
from agentrun.options.spec import DELEGATIONS, Option, OptionGroup
from agentrun.options.types import integer, list_of, number


class DelegationOptions(OptionGroup, title="delegation", commands=DELEGATIONS, level="delegation"):
    agents = Option(
        list_of(types.NAME),
        "a profile, a runtime or runtime:model; tried in order",
        flag="--agent",
        metavar="AGENT",
        setting="global",
    )
    repo = Option(types.FOLDER_OR_URL.with_default("."), "the repository", in_project="never")
    base = Option(
        types.NAME.with_default("HEAD"),
        "the commit to start from",
        metavar="REF",
        in_project="never",
    )
    include_uncommitted = Option(
        types.SWITCH,
        "start from your files as they are: staged, unstaged and untracked",
        in_project="never",
    )
    scope = Option(
        list_of(types.PATTERN),
        "what may change, as in .gitignore (default: anything)",
        in_project="safe",
    )
    check = Option(
        list_of(types.SHELL_COMMAND),
        "must pass on a fresh checkout of the result",
        in_project="safe",
    )
    setup = Option(
        list_of(types.SHELL_COMMAND),
        "prepares each checkout, as `npm ci` does",
        in_project="safe",
        clears={"setup_key": lambda *_: True},
    )
    setup_key = Option(
        list_of(types.PATTERN),
        "reuse setup's result while these files are the same, as in .gitignore",
        in_project="safe",
    )
    setup_cache_size = Option(
        types.SIZE.with_default(10 << 30),
        "the disk space for all of setup's saved results",
        setting="global",
        in_project="never",
    )
    check_dir = Option(
        types.PATH_IN_REPO,
        "run setup and checks in this folder of the repository",
        metavar="DIR",
        in_project="safe",
    )
    setup_allow_host = Option(
        list_of(types.NAME), "as --allow-host, for setup alone", metavar="HOST"
    )
    setup_env = Option(
        types.VARIABLES,
        "as --env, for setup alone; the value is never stored",
        merge="extend_in_tasks",
        sensitive=True,
    )
    copy = Option(list_of(types.PATH_IN_REPO), "an ignored file or folder to copy in")
    check_timeout = Option(
        types.SECONDS.with_default(1800.0), "for each check and setup command", in_project="safe"
    )
    hidden_check = Option(
        list_of(types.SHELL_COMMAND),
        "a check whose command and output the agent never sees",
        in_project="never",
        sensitive=True,
    )
    hidden_files = Option(
        types.FOLDER,
        "files to lay over the checkout for the hidden checks alone",
        in_project="never",
        shipped=True,
    )
    tests = Option(
        list_of(types.PATTERN),
        "the test files, as in .gitignore (default: the usual ones)",
        in_project="safe",
    )
    junit = Option(
        list_of(types.PATH_IN_REPO),
        "a JUnit XML report that a check writes, or a folder of them",
        in_project="safe",
    )
    require_proof = Option(
        types.SWITCH,
        "pass only a change that is proven, and send others back as a repair",
        in_project="safe",
        clears={"no_proof": lambda required, _: required},
    )
    no_proof = Option(
        types.SWITCH,
        "skip the extra runs of the checks that give the proof",
        in_project="safe",
        clears=dict.fromkeys(("require_proof", "tests", "junit"), lambda skipped, _: skipped),
    )
    repair = Option(
        integer(0, 100).with_default(0),
        "give a failed check back to the agent up to N times",
        in_project="safe",
    )
    allow_no_change = Option(
        types.SWITCH, "accept that an agent finds nothing to do", in_project="safe"
    )
    commit_convention = Option(
        types.SHORT_TEXT, "tells the agent how to write its commit message", in_project="safe"
    )
    message = Option(
        types.SHORT_TEXT.with_default(""),
        "the commit message (default: the agent's, or else from the prompt)",
        in_project="never",
    )
    handoff = Option(
        types.SWITCH,
        "after a quota, an outage or a limit, the next agent continues the work",
        in_project="safe",
    )
    wait_for_quota = Option(
        number(0, 7 * 86400).with_default(0.0),
        "with no agent left, wait this long in all for a quota to reset",
    )
    continues = Option(
        types.NAME,
        "follow up on that delegation, with its files, session and terms",
        flag="--continue",
        metavar="ID",
        setting="none",
    )
