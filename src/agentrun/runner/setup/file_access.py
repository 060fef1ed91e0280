"""Decides what one run may do with the host's files, after looking at what they contain."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from agentrun._base import locations
from agentrun._base.paths import within
from agentrun._base.secret_values import distinctive
from agentrun.runner.context import RunContext
from agentrun.runner.setup import credential_stores, git_overrides, path_patterns
from agentrun.runner.setup.folder_scan import MAX_OUTSIDE, FolderScan
from agentrun.runner.setup.masks import Masks
from agentrun.runner.setup.path_policy import ExtraPaths, build_policy, home_folders
from agentrun.runner.setup.scratch import Scratch
from agentrun.sandbox.git.config import with_includes
from agentrun.sandbox.git.guard import GitGuard, work_tree
from agentrun.sandbox.git.nested import git_dir_of
from agentrun.sandbox.policy import Access, Policy

_COARSEST_CLOCK_S = 2  # of a file system


class FileAccess:
    """Creating it guards the repositories with `git`, which the caller must close."""

    def __init__(
        self, context: RunContext, scratch: Scratch, needs: ExtraPaths, git: GitGuard
    ) -> None:
        self._context, self._needs, self._git = context, needs, git
        self._homes = home_folders(context.environ)
        self._started = os.stat(scratch.path).st_ctime - _COARSEST_CLOCK_S
        self.warnings: list[str] = []
        #: Warnings that would only be noise for a plain command.
        self.agent_warnings: list[str] = []
        #: The real paths that --deny-read names or matches.
        self.named = list(self._named_paths())
        needs = needs._replace(denied=(*self.named, *needs.denied))
        policy = self._guard_repositories(build_policy(context, scratch, needs, git))
        options = context.options
        allowed = {os.path.realpath(path) for path in options.allow_read + options.allow_write}
        allowed |= {os.path.realpath(needs.program)} if needs.program else set()
        self._masks = Masks(
            policy, scratch.save_copy, lambda path: options.no_default_deny_read or path in allowed
        )
        self._masks.empty(credential_stores.read_in_parents(self._homes, context.cwd))
        self._overrides = {each.key: each for each in self._clean_git_configs()}
        losses = (each.warning for each in self._overrides.values())
        self.agent_warnings += dict.fromkeys(filter(None, losses))
        #: The secrets that stay within reach, and whether a key command's key may be one.
        self._exposed: set[str] = set()
        self._guess_is_exposed = False
        self._deny_secrets()

    @property
    def policy(self) -> Policy:
        return self._masks.policy

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Add git's overrides, and drop each inherited variable that leads to a denied store."""
        stores = credential_stores.variable_stores(env)
        env = {
            name: value
            for name, value in env.items()
            if name in self._context.passed or not any(map(self._is_denied, stores.get(name, ())))
        }
        name = "GIT_CONFIG_PARAMETERS"
        value = git_overrides.as_variable(self._overrides.values(), env.get(name, ""))
        return env | ({name: value} if value else {})

    @property
    def warnings_without_copies(self) -> list[str]:
        """More warnings, for a back end that cannot render `Policy.replaced`."""
        return list(dict.fromkeys(self._masks.without_copies))

    def hides(self, secrets: Collection[str]) -> bool:
        """Whether no usual file shows one of these secrets, or a key command's key."""
        return not self._guess_is_exposed and self._exposed.isdisjoint(distinctive(secrets))

    def disarm(self) -> list[str]:
        """After the process exits, disable git files that it created. Return warnings."""
        found = self._scan.changed_since(self._started).work_trees
        created = [top for top in found if top not in self._scan.work_trees]
        return self._git.disarm(lambda path: self.policy.access(path) is Access.WRITABLE, created)

    def _named_paths(self) -> Iterator[str]:
        context = self._context
        for pattern in context.options.deny_read:
            found = path_patterns.matches(pattern)
            if context.disposable and within(pattern, context.cwd):
                # A delegation added it. A link that a commit put there must not choose the target.
                yield from (path for path in found if os.path.realpath(path) == path)
                continue
            if not (found or path_patterns.is_pattern(pattern)):
                yield os.path.realpath(pattern)  # some back ends deny it if it appears later
            yield from map(os.path.realpath, found)
            if not found:
                warnings = self.agent_warnings if context.disposable else self.warnings
                warnings.append(f"--deny-read {pattern} matches nothing; check its spelling")

    def _guard_repositories(self, policy: Policy) -> Policy:
        context, git = self._context, self._git
        self._blocked = {path for path in policy.rules if policy.blocks(path)}
        self._scan = scan = FolderScan(self._blocked)
        if context.disposable:  # the delegation disarms it
            return policy
        # A folder such as ~/.cargo is a tool's, which removes its clones again.
        others = (p for p in map(os.path.realpath, context.options.allow_write) if "/." not in p)
        roots = dict.fromkeys(others, True) | {context.cwd: bool(self._top())}
        scan.walk(roots)
        git.add_found(scan.work_trees, scan.bare_repositories, list(roots))
        if not scan.complete:
            self.warnings.append(
                f"only the first {MAX_OUTSIDE:,} folders in {context.cwd} were searched for git "
                "repositories to guard; choose a smaller --cwd"
            )
        return policy._replace(
            writable=tuple(dict.fromkeys((*policy.writable, *git.writable))),
            protected=tuple(dict.fromkeys((*policy.protected, *git.protected))),
        )

    def _clean_git_configs(self) -> Iterator[git_overrides.Override]:
        context, masks = self._context, self._masks
        home, top = locations.user_home(context.environ), self._top() or context.cwd
        inherited = [context.chosen.get(f"GIT_CONFIG_{name}", "") for name in ("SYSTEM", "GLOBAL")]
        shared = [inherited[0] or "/etc/gitconfig", inherited[1]]
        allowed = (git_dir_of(folder) for folder in context.options.allow_read)
        git_dirs = dict.fromkeys([*self._git.git_dirs, *allowed])
        read = [f"{each}/{name}" for each in git_dirs for name in ("config", "config.worktree")]
        config_home = os.path.dirname(locations.config_dir(context.environ))
        own = [f"{each}/.gitconfig" for each in self._homes]
        own += [f"{config_home}/git/config", context.environ.get("GIT_CONFIG_GLOBAL", "")]
        for config in (*shared, *read):
            files = masks.clean_git_config(config)
            settings = [setting for file in files for setting in file.settings]
            own += filter(None, (f.included(each, home) for f in files for each in f.settings))
            folder = config.rpartition("/.git/")[0] or top
            yield from git_overrides.overrides(settings, folder, self.policy, context.passed)
        masks.deny_git_credentials(file for path in own for file in with_includes(path, home))

    def _deny_secrets(self) -> None:
        context, needs = self._context, self._needs
        # A delegation's commands get no model key either, even one from --env.
        given = () if context.disposable else context.chosen
        keys = [context.outer.get(name, "") for name in context.private.keys if name not in given]
        withheld = [*needs.secrets, *(context.secret_values if context.secrets else ())]
        if not (any(keys) or withheld or needs.key_variables or needs.key_sources):
            return
        from agentrun.runner.setup import key_files

        projects = list(dict.fromkeys([self._top() or context.cwd, context.cwd]))
        others = [top for top in self._other_projects() if top not in projects]
        scan = FolderScan(self._blocked)
        scan.walk(dict.fromkeys([context.cwd, *others] if context.disposable else others, True))
        named = [*self._scan.env_files, *scan.env_files, *needs.key_sources, needs.program or ""]
        files = key_files.usual_files(context, self.policy, self._homes, projects + others, named)
        guessed = key_files.tokens_in(needs.key_sources)
        guessed |= key_files.assigned_values(files, needs.key_variables)
        in_use = {*distinctive(withheld), *guessed}
        for path, found, cleaned in key_files.search(files, {*distinctive(keys), *in_use}):
            if not (fix := self._masks.deny_secret(path, cleaned, projects)):
                continue
            self._exposed |= found
            self._guess_is_exposed |= bool(found & guessed)
            warning = f"the agent can read a key in {path}; {fix}"
            # A commit would record the copy, so even a plain command warns of a tracked file.
            is_changed = self.policy.blocks(path) and not context.disposable
            if (found & in_use or is_changed) and warning not in self.warnings:
                self.warnings.append(warning)

    def _other_projects(self) -> list[str]:
        """The repositories of the caller's folder and of allowed paths, such as a task's source."""
        options = self._context.options
        paths = [*options.allow_read, *options.allow_write]
        with suppress(OSError):  # the caller's folder has been removed
            paths.append(os.getcwd())
        tops = (work_tree(os.path.realpath(path), self._homes) for path in paths)
        return [top for top in dict.fromkeys(tops) if top and not self.policy.blocks(top)]

    def _top(self) -> str | None:
        return next((top for top in self._git.tops if within(self._context.cwd, top)), None)

    def _is_denied(self, path: str) -> bool:
        return self.policy.rules.get(os.path.realpath(path)) is Access.DENIED
