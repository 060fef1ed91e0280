"""Lays options over one another: a flag, then `AGENTRUN_*`, then a profile, then the config file.

Nothing is read from the working directory, where an agent writes. Reading the settings takes
longer than the rest of start-up, so it is skipped when there are none.
"""

import os
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from agentrun._base.locations import config_dir
from agentrun.errors import Rejected, nearest
from agentrun.install import discovery
from agentrun.options.values import OPTIONS, Options

RawOptions = Mapping[str, Any]


class Profile(NamedTuple):
    runtime: str
    options: RawOptions
    enabled: bool = True


class Settings(NamedTuple):
    variables: RawOptions
    file: RawOptions
    profiles: Mapping[str, Profile]

    def request(self, given: RawOptions, names: Collection[str] = OPTIONS.keys()) -> Options:
        """For a command that takes only the options `names`."""
        layers = (self.file, self.variables)
        return _merge(*({n: v for n, v in each.items() if n in names} for each in layers), given)

    def for_agent(self, name: str, given: RawOptions) -> tuple[str, Options]:
        """The runtime that a runtime's or a profile's name stands for, and its options."""
        profile = self.profile(name)
        if not profile.enabled:
            raise Rejected(
                f"{name} is disabled; set `enabled = true` in its profile", failure="incompatible"
            )
        return profile.runtime, _merge(self.file, profile.options, self.variables, given)

    def profile(self, name: str) -> Profile:
        """A profile that has a runtime's name holds for each name of that runtime."""
        if name in self.profiles or not self.profiles:
            return self.profiles.get(name, Profile(name, {}))
        targets = {entry.name: entry.target for entry in discovery.entries(discovery.RUNTIMES)}
        if name not in targets:
            known = sorted({*targets, *self.profiles})
            raise Rejected(
                f"unknown runtime or profile {name!r}{nearest(name, known)}; "
                f"choose one of: {', '.join(known)}"
            )
        aliases = (
            profile
            for alias, profile in self.profiles.items()
            if targets.get(alias) == targets.get(profile.runtime) == targets[name]
        )
        return next(aliases, Profile(name, {}))


def variable_of(option: str) -> str:
    return f"AGENTRUN_{option.upper()}"


def load_settings(given: RawOptions) -> Settings:
    """`given` are the flags, of which `config` names the file."""
    environ = os.environ
    path = given.get("config") or environ.get("AGENTRUN_CONFIG")
    if path:
        path = OPTIONS["config"].check(path)
    elif not os.path.exists(path := os.path.join(config_dir(environ), "config.toml")):
        path = None
    used = [n for n, option in OPTIONS.items() if option.setting and environ.get(variable_of(n))]
    if path or not all(OPTIONS[name].choices for name in used):
        from agentrun.options.sources import read_file, read_variables

        file, profiles = read_file(str(path)) if path else ({}, {})
        return Settings(read_variables(), file, {n: Profile(*p) for n, p in profiles.items()})
    words = {n: OPTIONS[n].check(environ[variable_of(n)], variable_of(n)) for n in used}
    return Settings(words, {}, {})


def _merge(*layers: RawOptions) -> Options:
    merged: dict[str, Any] = {}
    for layer in (Options(options).given for options in layers):
        for name in _overruled(layer, merged):
            merged.pop(name, None)
        denied = (*merged.get("deny_read", ()), *layer.get("deny_read", ()))
        merged |= layer
        if denied:  # a flag must not lift, by accident, what the file protects
            merged["deny_read"] = denied
    return Options(merged)


def _overruled(layer: RawOptions, below: RawOptions) -> list[str]:
    """The lower options that would contradict this layer."""
    conflicts = {
        "allow_host": layer.get("network") == "none",
        "network": layer.get("allow_host") and below.get("network") == "none",
        "base_url": "script" in layer,
        "script": "base_url" in layer,
    }
    return [name for name, conflict in conflicts.items() if conflict]
