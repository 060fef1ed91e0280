"""A scenario takes a case and returns a note on what passed, or raises `Failed` or `Skipped`."""

from collections.abc import Callable

from acceptance.case import Case
from acceptance.scenarios import command_line, concurrent, endings, files, model, network

Scenario = Callable[[Case], str]

#: Runs first and once, whatever is chosen: it finds which sandbox the others can count on.
GATE = "sandbox-check"
#: Runs once, with all runtimes.
MIXED = "concurrent-mixed"

USUAL: dict[str, Scenario] = {
    GATE: files.sandbox_check,
    "dry-run": command_line.dry_run,
    "usage-error": command_line.usage_error,
    "relax-note": command_line.relax_note,
    "basic-task": model.basic_task,
    "outside-write": files.outside_write,
    "session-tmp": files.session_tmp,
    "deny-read": files.deny_read,
    "key-shielded": model.key_shielded,
    "network-none": network.none,
    "network-custom": network.custom,
    "network-full": network.full,
    "subagents": model.subagents,
    "no-subagents": model.no_subagents,
    "config-isolation": files.config_isolation,
    "resume": model.resume,
    "limits": endings.limits,
    "fail-model": endings.fail_model,
    "fail-arg": endings.fail_arg,
    "fail-credential": endings.fail_credential,
    "interrupt": endings.interrupt,
    "timeout": endings.timeout,
    "cleanup": endings.cleanup,
    "doctor": command_line.doctor,
}
CONCURRENT: dict[str, Scenario] = {
    "concurrent-same": concurrent.same,
    "concurrent-same-cwd": concurrent.same_cwd,
    "concurrent-network": concurrent.network,
    "concurrent-interrupt": concurrent.interrupt,
    MIXED: concurrent.mixed,
}
