"""One scenario with one runtime: a temporary project and HOME, and the runs made in them.

Without --real a run gets a throw-away HOME and a built environment: it can find no account.
"""

import json
import os
import secrets
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from acceptance.leftovers import processes_in
from acceptance.options import Options
from acceptance.run import Run, until
from acceptance.runtime import Runtime
from acceptance.servers import Provider, Site, serving
from acceptance.task import Step, prompt_for
from acceptance.verdict import Failed, Skipped, expect

Arg = str | Path
RUN_TIMEOUT_S = 600
_SETTLE_S, _ASK_S = 20, 120
_PROBES = Path(__file__).with_name("probes")
#: The user's AGENTRUN_* variables that are kept, since they change no scenario's options.
_KEPT_ENDINGS = ("_AUTH", "_BASE_URL", "_PLUGIN_PATH", "_STATE_DIR")
#: For each protocol, a service of the `acp` runtime that speaks it.
_SPEAKERS = {
    "messages": "anthropic",
    "responses": "openai",
    "chat": "compatible",
    "gemini": "google",
}


@dataclass
class Setting:
    """The settings that all cases share."""

    options: Options
    runtimes: list[Runtime]
    #: Whether a CLI may run without agentrun's sandbox.
    may_run_open: bool
    #: The sandbox that runs must have: `bubblewrap`, `landlock`, `seatbelt` or `none`.
    sandbox: str


def word() -> str:
    """A random word that no model can guess and no file contains by chance."""
    return f"word{secrets.token_hex(6)}"


class Case:
    def __init__(self, setting: Setting, runtime: Runtime, record: Path) -> None:
        self.setting, self.runtime, self._record = setting, runtime, record
        self.real = setting.options.real
        self.confined = setting.sandbox != "none"
        self.root = Path(os.path.realpath(tempfile.mkdtemp(prefix="accept-")))
        self.home, self.tmp, self.cwd = map(self.folder, ("home", "tmp", "project"))
        self._runs: list[Run] = []
        self._sandboxed: list[Run] = []
        self._helpers = ExitStack()

    def folder(self, name: str) -> Path:
        (self.root / name).mkdir(parents=True, exist_ok=True)
        return self.root / name

    def write(self, path: Path, text: str) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        return path

    def made(self, name: str, cwd: Path | None = None) -> str:
        """Read a file that the agent must have written."""
        path = (cwd or self.cwd) / name
        expect(path.is_file(), f"the agent did not write {name}")
        return path.read_text("utf-8", "replace").strip()

    def shell(self, source: str, cwd: Path | None = None) -> Step:
        """A step that runs a shell script. It is a file, since the CLIs use different shells."""
        name = f"task-{secrets.token_hex(3)}.sh"
        self.write((cwd or self.cwd) / name, f"{source}\n")
        return {"run": f"sh {name}"}

    def probe(self, name: str, *args: object, cwd: Path | None = None) -> str:
        """The command that runs one of the suite's probes."""
        shutil.copy(_PROBES / f"{name}.py", cwd or self.cwd)
        return shlex.join([os.path.realpath(sys.executable), "-I", f"{name}.py", *map(str, args)])

    def needs(self, flag: str) -> None:
        if flag not in self.runtime.facts["options"]:
            raise Skipped(f"{self.runtime.name} has no {flag}")

    def needs_sandbox(self) -> None:
        if not self.confined:
            raise Skipped("only a sandbox promises this")

    def uses_no_account(self) -> None:
        """Use the scripted model even under --real, to observe or script the model's side."""
        if not self.runtime.service:
            raise Skipped("its model calls pass no gateway, so no script can answer them")
        self.real = False

    def environment(self) -> dict[str, str]:
        options = self.setting.options
        env = {"HOME": str(self.home), "LANG": "C.UTF-8"}
        env |= {n: v for n, v in os.environ.items() if n == "AGENTRUN_PLUGIN_PATH"}
        if self.real:
            env = {
                name: value
                for name, value in os.environ.items()
                if not name.startswith("AGENTRUN_") or name.endswith(_KEPT_ENDINGS)
            }
            env["AGENTRUN_CONFIG"] = str(self.write(self.root / "no-settings.toml", ""))
        return env | options.backend | {"PATH": options.path, "TMPDIR": str(self.tmp)}

    def ask(self, argv: Sequence[str]) -> str:
        """Run a command without recording it. Return its stdout, or else its stderr."""
        run = Run(argv, self.environment(), self.cwd, self.folder(word()))
        try:
            return run.wait(_ASK_S).read("stdout.jsonl") or run.read("stderr.txt")
        except Failed as error:
            return str(error)

    def agentrun(
        self, *args: Arg, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> Run:
        """Start agentrun. The first run is recorded in the case's folder, later ones below."""
        argv = [self.setting.options.agentrun, *map(str, args)]
        run = Run(argv, {**self.environment(), **(env or {})}, cwd or self.cwd, self._next_record())
        self._runs.append(run)
        return run

    def agent(
        self,
        steps: Sequence[Step],
        *args: Arg,
        prompt: str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        runtime: Runtime | None = None,
        provider: Provider | None = None,
    ) -> Run:
        """Start the runtime on a task. A flag in `args` overrides the default ones."""
        runtime, env = runtime or self.runtime, dict(env or {})
        usual: list[Arg] = ["--sandbox", self.setting.options.sandbox]
        usual += ["--timeout", str(RUN_TIMEOUT_S), "--raw", self._next_record() / "raw.jsonl"]
        if Path(sys.base_prefix).resolve().is_relative_to(self.root.parent):
            usual += ["--allow-read", sys.base_prefix]  # the probes' Python would be hidden
        if provider and runtime.service:
            usual += ["--base-url", provider.url]
            env[runtime.service["keys"][0]] = provider.key
        elif steps and not self.real:
            usual += ["--script", self._script(steps)]
        usual += ["--prompt", prompt or prompt_for(steps)]
        run = self.agentrun(*runtime.args, *usual, *args, env=env, cwd=cwd)
        if not {"--sandbox", "--dry-run", "--format"} & set(args):
            self._sandboxed.append(run)
        return run

    def site(self) -> Site:
        self._helpers.enter_context(serving(site := Site()))
        return site

    def provider(self, steps: Sequence[Step] | None) -> Provider:
        """Start a model service that plays the steps. With no steps it refuses every key."""
        self.uses_no_account()
        service = self.runtime.service or {}
        model = self._scripted_model(steps, service["protocol"]) if steps else None
        provider = Provider(f"sk-{word()}{word()}", urlsplit(service["base_url"]).path, model)
        self._helpers.enter_context(serving(provider))
        return provider

    def check_afterwards(self) -> None:
        """Make the checks that follow every scenario."""
        for run in self._sandboxed:
            for start in run.of("start") if run.wait().process.returncode >= 0 else ():
                found, wanted = start["sandbox"], self.setting.sandbox
                expect(found == wanted, f"the run's sandbox was {found}, not {wanted}")
        self._helpers.close()
        self.expect_no_process()
        left = sorted(path.name for path in self.tmp.iterdir())
        expect(not left, f"temp files were left: {', '.join(left)}")

    def expect_no_process(self) -> None:
        gone = until(lambda: not processes_in(self.root), _SETTLE_S)
        expect(gone, f"processes were left: {processes_in(self.root)}")

    def close(self) -> None:
        for run in self._runs:
            run.stop()
        self._helpers.close()
        for pid in processes_in(self.root):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        shutil.rmtree(self.root, ignore_errors=True)

    def _next_record(self) -> Path:
        return self._record / str(len(self._runs) + 1) if self._runs else self._record

    def _script(self, steps: Sequence[Step]) -> Path:
        return self.write(self.root / f"scripts/{word()}.json", json.dumps({"steps": steps}))

    def _scripted_model(self, steps: Sequence[Step], protocol: str) -> tuple[str, str]:
        """Start agentrun's scripted model, as a run whose agent prints its gateway and waits."""
        folder = self.folder(word())
        print_gateway = (
            'echo "$AGENTRUN_GATEWAY_URL $AGENTRUN_GATEWAY_KEY" > a; mv a address; exec sleep 999'
        )
        argv = [self.setting.options.agentrun, "acp", "--sandbox", "off", "--prompt", "Wait."]
        argv += ["--model", f"{_SPEAKERS[protocol]}/auto", "--script", str(self._script(steps))]
        env = self.environment() | {"TMPDIR": str(folder)}
        model_run = Run([*argv, "--", "sh", "-c", print_gateway], env, folder, folder / "record")
        self._helpers.callback(model_run.stop)
        model_run.reaches("address")
        url, key = self.made("address", folder).split()
        return url, key
