"""Reads the findings of a SARIF 2.1 log. A log that is not understood fails the scan."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agentrun.plugin import Json
from agentrun.plugin.provider import Rejected, parse_json

LEVELS = ("note", "warning", "error")
_WHAT = "the scanner's output"


@dataclass(frozen=True)
class SarifFinding:
    level: str
    rule: str
    place: str
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.level} {self.rule}: {self.message}"


@dataclass(frozen=True)
class Scanned:
    findings: list[SarifFinding] = field(default_factory=list)
    #: Why some of the code was not scanned.
    errors: list[str] = field(default_factory=list)


def read(text: str) -> Scanned:
    log = parse_json(text, _WHAT)
    scanned = Scanned()
    try:
        if not log["version"].startswith("2.1") or not _objects(log["runs"]):
            raise ValueError
        for run in log["runs"]:
            scanned.errors.extend(_errors(run))
            for result in _objects(run.get("results") or []):
                if _is_active(result) and (level := _level(run, result)) != "none":
                    if level not in LEVELS:
                        raise ValueError
                    rule, place = str(result.get("ruleId", "")), _place(result)
                    scanned.findings.append(SarifFinding(level, rule, place, _text(result)))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise Rejected(f"{_WHAT} is not SARIF 2.1 with a run; check its format option") from None
    return scanned


def _errors(run: Json) -> Iterator[str]:
    if not isinstance(run.get("results"), list):  # an empty list is how a clean scan ends
        yield "the scanner gave no list of results"
    for invocation in run.get("invocations") or ():
        if invocation.get("executionSuccessful") is False:
            yield "the scanner says that it failed"
        for kind in ("toolExecutionNotifications", "toolConfigurationNotifications"):
            for notice in invocation.get(kind) or ():
                if notice.get("level") == "error":
                    yield f"{_place(notice)}: not scanned: {_text(notice)}"


def _is_active(result: Json) -> bool:
    states = [each.get("status", "accepted") for each in result.get("suppressions") or ()]
    suppressed = states and all(state == "accepted" for state in states)
    return not suppressed and result.get("baselineState") != "absent"


def _level(run: Json, result: Json) -> Any:
    """The result's level, else its rule's (as overridden, or by default), else warning."""
    if "level" in result:
        return result["level"]
    if result.get("kind", "fail") != "fail":
        return "none"
    rule = _rule(run, result)
    overrides = (
        override["configuration"]
        for invocation in run.get("invocations") or ()
        for override in invocation.get("ruleConfigurationOverrides") or ()
        if _rule(run, {"rule": override["descriptor"]}) == rule
    )
    settings = (*overrides, rule.get("defaultConfiguration", {}))
    return next((each["level"] for each in settings if "level" in each), "warning")


def _rule(run: Json, result: Json) -> Json:
    reference, tool = result.get("rule", {}), run.get("tool", {})
    extension = reference.get("toolComponent", {}).get("index", -1)
    component = tool["extensions"][extension] if extension >= 0 else tool.get("driver", {})
    rules = _objects(component.get("rules") or [])
    if 0 <= (index := result.get("ruleIndex", reference.get("index", -1))) < len(rules):
        return rules[int(index)]
    name = result.get("ruleId", reference.get("id"))
    return next((rule for rule in rules if rule.get("id") == name), {"id": name})


def _place(thing: Json) -> str:
    physical = (thing.get("locations") or [{}])[0].get("physicalLocation", {})
    uri = physical.get("artifactLocation", {}).get("uri", "-")
    line = physical.get("region", {}).get("startLine")
    return f"{uri}:{line}" if line else str(uri)


def _text(thing: Json) -> str:
    return str(thing.get("message", {}).get("text", ""))


def _objects(value: object) -> list[Json]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise TypeError
    return value
