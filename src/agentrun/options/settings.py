"""The user's settings: `AGENTRUN_*` variables, over a profile, over the config file.

Nothing is read from the working directory, because an agent can write there. A delegation adds the
project file of its base commit as one more layer.
"""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from agentrun._base.locations import config_dir
from agentrun._base.text import MIB, read_bytes
from agentrun.errors import Rejected, about_option, closest, nearest
from agentrun.install import discovery
from agentrun.options.spec import Command
from agentrun.options.values import BY_VARIABLE, OPTIONS, Options

PREFIX = "AGENTRUN_"
PROJECT_FILE = ".agentrun.toml"
_OTHER_VARIABLES = ("AGENTRUN_CONFIG", "AGENTRUN_PLUGIN_PATH", "AGENTRUN_STATE_DIR")


class Profile(NamedTuple):
    """The settings that apply under one name, with the file's and the variables' included."""

    runtime: str
    enabled: bool
    values: Mapping[str, Any]
    #: Where each value came from.
    sources: Mapping[str, str]


class Settings(NamedTuple):
    #: The config file, if there is one.
    path: str | None
    #: What applies without a profile.
    defaults: Profile
    profiles: Mapping[str, Profile]

    def resolve(self, command: Command, given: Options) -> Options:
        """The given options over the settings that this command takes."""
        return given.over(Options(self.defaults.values).for_command(command))

    def for_agent(self, name: str, given: Options) -> tuple[str, Options]:
        """The runtime that a runtime's or a profile's name stands for, and its run options."""
        profile = self.profile(name)
        if not profile.enabled:
            fix = "set `enabled = true` in its profile"
            raise Rejected(f"{name} is disabled", fix=fix, failure="incompatible")
        return profile.runtime, given.over(Options(profile.values).for_command("run"))

    def with_project(self, project: Profile) -> "Settings":
        """These settings, with a project's below variables and profiles, and above the rest."""
        top = {n: s for n, s in self.defaults.sources.items() if not s.startswith(PREFIX)}

        def layered(profile: Profile) -> Profile:
            all = Options(profile.values)
            lower = all.only(lambda each: profile.sources[each.name] == top.get(each.name))
            higher = all.only(lambda each: each.name not in lower.given)
            values = higher.over(Options(project.values).over(lower)).given
            sources = {}
            for name in values:
                layers = (profile, project) if name in higher.given else (project, profile)
                found = [each.sources[name] for each in layers if name in each.sources]
                sources[name] = " and ".join(found) if OPTIONS[name].merge == "extend" else found[0]
            return profile._replace(values=values, sources=sources)

        profiles = {name: layered(profile) for name, profile in self.profiles.items()}
        return Settings(self.path, layered(self.defaults), profiles)

    def profile(self, name: str) -> Profile:
        """A profile that is named after a runtime applies to every name of that runtime."""
        plain = self.defaults._replace(runtime=name)
        if name in self.profiles or not self.profiles:
            return self.profiles.get(name, plain)
        targets = {entry.name: entry.target for entry in discovery.entries(discovery.RUNTIMES)}
        if name not in targets:
            known = sorted({*targets, *self.profiles})
            raise Rejected(
                f"unknown runtime or profile {name!r}{nearest(name, known)}",
                fix=f"choose one of: {', '.join(known)}",
            )
        aliases = (
            profile
            for alias, profile in self.profiles.items()
            if targets.get(alias) == targets.get(profile.runtime) == targets[name]
        )
        return next(aliases, plain)


def load_settings(config: str | None = None) -> Settings:
    """`config` is the value of `--config`."""
    environ = os.environ
    variables = {
        name: environ[name]
        for name, option in BY_VARIABLE.items()
        if option.setting != "none" and environ.get(name)
    }
    path = config or os.path.expanduser(environ.get("AGENTRUN_CONFIG", ""))
    if not path and os.path.exists(usual := os.path.join(config_dir(environ), "config.toml")):
        path = usual
    if not path and all(BY_VARIABLE[name].type.choices for name in variables):
        # Plain words such as AGENTRUN_SANDBOX=off need no conversion and have nothing below them.
        values = {BY_VARIABLE[n].name: BY_VARIABLE[n].parse(v, n) for n, v in variables.items()}
        return Settings(
            None, Profile("", True, values, {BY_VARIABLE[n].name: n for n in variables}), {}
        )

    from agentrun.options.cache import cached

    def read() -> Any:
        from agentrun.options.sources import read_settings

        return read_settings(path, content)

    with about_option("config"):
        content = read_bytes(path, "the config file", MIB) if path else b""
        defaults, profiles = cached(path and os.path.abspath(path), content, variables, read)
    return Settings(path or None, Profile(*defaults), {n: Profile(*p) for n, p in profiles.items()})


def ignored_variables(environ: Mapping[str, str], also_known: Collection[str]) -> Iterator[str]:
    """A warning for each `AGENTRUN_*` variable that has no effect."""
    for name in sorted(name for name in environ if name.startswith(PREFIX) and environ[name]):
        if name in _OTHER_VARIABLES or name in also_known:
            continue
        if not (option := BY_VARIABLE.get(name)):
            known = (each.removeprefix(PREFIX) for each in (*BY_VARIABLE, *_OTHER_VARIABLES))
            close = closest(name.removeprefix(PREFIX).upper(), known)
            hint = f" (did you mean {PREFIX}{close}?)" if close else ""
            yield f"{name} is ignored: there is no such option{hint}"
        elif option.setting == "none":
            yield f"{name} is ignored: it belongs to one run; pass {option.flag}"
