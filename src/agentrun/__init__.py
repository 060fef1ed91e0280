"""Run any coding-agent CLI unattended.

Each name is imported when it is first used, so that the command line starts quickly.
"""

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from agentrun import events as events
    from agentrun import plugin as plugin
    from agentrun import testing as testing
    from agentrun import work as work
    from agentrun.api.asynchronous import Run as Run
    from agentrun.api.asynchronous import start as start
    from agentrun.api.blocking import dry_run as dry_run
    from agentrun.api.blocking import execute as execute
    from agentrun.api.blocking import run as run
    from agentrun.api.delegation import apply as apply
    from agentrun.api.delegation import delegate as delegate
    from agentrun.api.delegation import show as show
    from agentrun.api.delegation import verify as verify
    from agentrun.api.history import log as log
    from agentrun.api.history import runs as runs
    from agentrun.api.history import transcripts as transcripts
    from agentrun.api.keywords import DelegateOptions as DelegateOptions
    from agentrun.api.keywords import ExecOptions as ExecOptions
    from agentrun.api.keywords import RunOptions as RunOptions
    from agentrun.api.publishing import publish as publish
    from agentrun.api.publishing import publish_batch as publish_batch
    from agentrun.delegation.receipt import Receipt as Receipt
    from agentrun.errors import Rejected as Rejected
    from agentrun.events import End as End
    from agentrun.events import Event as Event
    from agentrun.history.items import HistoryItem as HistoryItem
    from agentrun.publishing.request import Publication as Publication
    from agentrun.runner.command import Executed as Executed
    from agentrun.version import __version__ as __version__
else:
    _MODULES = {
        "Run": "api.asynchronous",
        "start": "api.asynchronous",
        "dry_run": "api.blocking",
        "execute": "api.blocking",
        "run": "api.blocking",
        "DelegateOptions": "api.keywords",
        "apply": "api.delegation",
        "delegate": "api.delegation",
        "show": "api.delegation",
        "verify": "api.delegation",
        "log": "api.history",
        "runs": "api.history",
        "transcripts": "api.history",
        "HistoryItem": "history.items",
        "ExecOptions": "api.keywords",
        "RunOptions": "api.keywords",
        "publish": "api.publishing",
        "publish_batch": "api.publishing",
        "Publication": "publishing.request",
        "Receipt": "delegation.receipt",
        "Rejected": "errors",
        "End": "events",
        "Event": "events",
        "Executed": "runner.command",
        "__version__": "version",
    }
    _PACKAGES = ("events", "plugin", "testing", "work")
    __all__ = [*_MODULES, "events"]

    def __getattr__(name):
        import importlib

        if name in _PACKAGES:
            return importlib.import_module(f"agentrun.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'agentrun' has no attribute {name!r}")
        return getattr(importlib.import_module(f"agentrun.{_MODULES[name]}"), name)

    def __dir__():
        return [*_MODULES, *_PACKAGES]
