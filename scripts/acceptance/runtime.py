"""A runtime, as `agentrun runtimes --json` describes it."""

import json
from dataclasses import dataclass
from typing import Any

from acceptance.options import Options, check_known
from acceptance.verdict import Refused


@dataclass(frozen=True)
class Runtime:
    facts: dict[str, Any]
    model: str | None

    @property
    def name(self) -> str:
        return str(self.facts["name"])

    @property
    def service(self) -> dict[str, Any] | None:
        """The model service that its model names, else its first. None without a gateway."""
        services = self.facts["services"]
        named = (each for each in services if (self.model or "").startswith(f"{each['name']}/"))
        return next(named, services[0] if services else None)

    @property
    def args(self) -> list[str]:
        return [self.name, *(["--model", self.model] if self.model else [])]


#: For the cases that do not belong to one runtime.
NOBODY = Runtime({"name": "exec", "services": []}, None)
EVERYBODY = Runtime({"name": "all", "services": []}, None)


def chosen(listing: str, options: Options) -> list[Runtime]:
    """The runtimes that were named, or else all that have their own CLI, installed or not."""
    try:
        usable = [each for each in json.loads(listing) if each["executable"] and not each["error"]]
        known = {name: each for each in usable for name in (each["name"], *each["aliases"])}
    except (ValueError, TypeError, KeyError):
        raise Refused(
            f"`{options.agentrun} runtimes --json` printed no list of runtimes "
            f"({listing[-200:].strip()!r}); check --agentrun"
        ) from None
    for name in (*options.runtimes, *options.models):
        check_known("runtime", name, known)
    models = {known[name]["name"]: model for name, model in options.models.items()}
    names = dict.fromkeys(known[name]["name"] for name in options.runtimes or known)
    return [Runtime(known[name], models.get(name)) for name in names]
