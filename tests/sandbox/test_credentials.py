"""Credentials at rest: the stores, the key in use, tokens in git settings, and --strict-read."""

import os
import socket

import pytest

from agentrun.errors import Rejected
from agentrun.runner.setup import path_patterns, strict_read
from delegation.harness import DelegationHarness, regular, text_of
from sandbox.reading import SECRET, SHOWS_COPIES, readable
from support.clis import ask, each_cli
from support.fakes import INIT, emit, fake_claude, result
from support.harness import KEY

pytestmark = pytest.mark.sandbox

IN_HOME = """
    .bashrc .bash_profile .profile .zshrc .zshenv .zprofile .config/fish/config.fish .bash_history
    .zsh_history .python_history .psql_history .node_repl_history .local/share/fish/fish_history
    .mozilla/firefox/x.default/logins.json .config/google-chrome/Default/Cookies
    .config/chromium/Default/Cookies .config/Slack/Cookies .config/discord/Cookies
    .config/Signal/config.json snap/firefox/common/.mozilla/key4.db
    .var/app/org.mozilla.firefox/key4.db .m2/settings.xml .gradle/gradle.properties .pip/pip.conf
    .config/pip/pip.conf .npmrc .yarnrc.yml .my.cnf .s3cfg .config/github-copilot/apps.json
    .config/glab-cli/config.yml .config/rclone/rclone.conf .config/sops/age/keys.txt
    .config/op/config .config/containers/auth.json .cache/huggingface/stored_tokens
    .cache/huggingface/token .cargo/config.toml Library/Cookies/Cookies.binarycookies
"""
ON_MACOS = ("pip/pip.conf", "sops/age/keys.txt", "Google/Chrome/Cookies", "Slack/Cookies")
STORES = [*IN_HOME.split(), *(f"Library/Application Support/{name}" for name in ON_MACOS)]
#: For each variable: its value below a folder, and a store there.
MOVED = {
    "XDG_CONFIG_HOME": ("config", "config/rclone/rclone.conf"),
    "XDG_DATA_HOME": ("data", "data/keyrings/login"),
    "XDG_CACHE_HOME": ("cache", "cache/huggingface/stored_tokens"),
    "ZDOTDIR": ("zsh", "zsh/.zshrc"),
    "HISTFILE": ("history", "history"),
    "GRADLE_USER_HOME": ("gradle", "gradle/gradle.properties"),
    "HF_HOME": ("hf", "hf/stored_tokens"),
    "PIP_CONFIG_FILE": ("pip.ini", "pip.ini"),
    "RCLONE_CONFIG": ("rclone", "rclone"),
    "SOPS_AGE_KEY_FILE": ("age", "age"),
    "REGISTRY_AUTH_FILE": ("auth.json", "auth.json"),
}


def plant(cli, folder, names, text=f"token = {SECRET}\n"):
    return [cli.write(folder / name, text) for name in names]


def test_each_store_is_unreadable_wherever_a_variable_has_moved_it(cli):
    moved = cli.folder("moved")
    files = plant(cli, cli.home, STORES) + plant(cli, moved, [p for _, p in MOVED.values()])
    others = plant(cli, cli.home, [".m2/repository/a.pom", ".gradle/wrapper/a", ".config/nvim/a"])
    env = {name: moved / value for name, (value, _) in MOVED.items()}
    assert readable(cli, files + others, env=env) == others
    assert readable(cli, files, "--no-default-deny-read", env=env) == files


def test_a_variable_that_leads_to_a_store_is_not_inherited_but_can_be_passed(cli):
    (kube,), (pip,) = plant(cli, cli.root, ["kube"]), plant(cli, cli.root, ["pip"], "[global]\n")
    env = {"KUBECONFIG": f"/missing:{kube}", "PIP_CONFIG_FILE": pip}
    env |= {"HISTFILE": os.devnull, "GNUPGHOME": cli.root}  # neither is a store
    show = 'echo "[$KUBECONFIG]" 2>/dev/null; cat "$PIP_CONFIG_FILE"'
    done = cli.sh(show, "--inherit-env", "--allow-read", cli.root, env=env)
    assert done.expect(0).stdout == "[]\n[global]\n"
    assert readable(cli, [kube], "--env", "KUBECONFIG", env=env) == [kube]


def test_a_repository_of_dotfiles_can_be_worked_on(cli):
    cli.repo({"bashrc": f"# {SECRET}\n"})
    (cli.home / ".bashrc").symlink_to(cli.cwd / "bashrc")
    cli.sh("echo more >> bashrc && git commit -qam More").expect(0)


def test_what_yarn_and_cargo_read_above_the_project_does_not_stop_them(cli):
    cli.cwd = cli.folder("home/code/app")
    harmless = cli.write(cli.home / ".yarnrc.yml", "enableTelemetry: false\n")
    files = plant(cli, cli.home, [".npmrc", ".cargo/config.toml"])
    assert readable(cli, files) == []
    done = cli.sh(f"cat {harmless} {files[0]} {files[1]}", "--allow-read", cli.home)
    assert done.stdout == "enableTelemetry: false\n" and (done.code == 0) == SHOWS_COPIES


def run_with_key(cli, *options, prompt="Go.", key=KEY):
    """An agent searches all of the test's files for the key. Return `shielded`, finds, warnings."""
    head, rest = KEY[:-1], KEY[-1]  # so that the agent's own program does not contain it
    search = f"grep -Rls -e '{head}''{rest}' {cli.root} > {cli.cwd}/found"
    fake_claude(cli, search, emit(INIT, result()))
    args = ["claude-code", "--allow-read", cli.root, "--prompt", prompt, *options]
    done = cli.run(*args, env={"ANTHROPIC_API_KEY": key}).expect(0)
    messages = (each["message"] for each in done.of("warning"))
    warnings = [message for message in messages if not message.startswith("under Landlock")]
    return done.events[0]["auth"]["shielded"], (cli.cwd / "found").read_text().split(), warnings


def test_the_key_in_use_is_in_no_usual_place_that_the_agent_can_read(cli):
    cli.cwd = cli.repo(cwd=cli.folder("home/code/app"))
    line = f"export ANTHROPIC_API_KEY={KEY}\n"
    cli.write(
        cli.home / ".bashrc", f'{line}. "$HOME/shell/work.sh"\nfor f in ~/shell/d/*; do :; done'
    )
    in_home = ["shell/work.sh", "shell/d/a", ".env", ".private", "api-keys.txt", ".secrets/claude"]
    plant(cli, cli.home, [*in_home, ".config/llm.conf", "code/.envrc"], line)
    in_project = [".env", "web/.env.local", "prod.env", "run.sh", ".vscode/launch.json"]
    plant(cli, cli.cwd, in_project, f"PORT=80\n{line}")
    config = cli.write(cli.cwd / "a/b/settings.toml", f"# {KEY}\n")
    elsewhere = cli.write(cli.home / "letters/draft", KEY)  # it shows that the search works
    assert run_with_key(cli, "--config", config) == (True, [str(elsewhere)], [])

    # The project's tools still get their other settings, and a commit leaves those files out.
    commit = "touch new && git add -A && git commit -qm New && cat .env"
    done = cli.sh(commit, "--config", config, env={"ANTHROPIC_API_KEY": KEY})
    assert cli.git("ls-files").split() == ["README", "found", "new"]
    assert done.stdout == ("PORT=80\nexport ANTHROPIC_API_KEY=\n" if SHOWS_COPIES else "")
    assert (cli.cwd / ".env").read_text() == f"PORT=80\n{line}"


@pytest.mark.parametrize("how", ["allowed", "no defaults", "tracked", "tracked and denied"])
def test_a_key_that_stays_readable_is_not_called_shielded_and_its_file_is_named(cli, how):
    file = cli.write(cli.cwd / ".env" if "tracked" in how else cli.home / ".zshrc", f"A={KEY}\n")
    cli.repo()
    options = {
        "allowed": ["--allow-read", file],
        "no defaults": ["--no-default-deny-read"],
        "tracked and denied": ["--deny-read", file],
    }
    shielded, _, (warning,) = run_with_key(cli, *options.get(how, []))
    assert not shielded and f"can read a key in {file};" in warning


def test_an_agent_cannot_uncover_a_key_for_its_next_run_by_adding_the_file(cli):
    cli.repo()
    script = cli.program(cli.cwd / "run.sh", f"echo [{KEY}]")
    cli.sh(f"git add -f {script}; git update-index --index-version 4", env={"OPENAI_API_KEY": KEY})
    done = cli.sh("./run.sh", env={"OPENAI_API_KEY": KEY})
    assert done.stdout == ("[]\n" if SHOWS_COPIES else "") and "git tracks" in done.stderr


def test_a_delegation_denies_patterns_tokens_and_keys_in_the_source_without_false_warnings(cli):
    delegation = DelegationHarness(cli)
    cli.repo({"a/id.pem": "PRIVATE", "b/id.pem": "PRIVATE", "README": "\n"})
    cli.write(cli.cwd / "untracked", "PRIVATE")
    plant(cli, cli.cwd, [".env", "web/.env"])
    cli.env["OPENAI_API_KEY"] = SECRET
    cli.git("remote", "add", "origin", f"https://me:{SECRET}@example.com/r")
    search = f"grep -rls -e PRIVATE -e {SECRET[:-1]} a b {cli.cwd}"
    options = ["--allow-read", cli.root, "--check", f"! {search} | grep ."]
    for pattern in (f"{cli.root}/pro*/a/*.pem", "b/**/*.pem", "untracked"):
        options += ["--deny-read", pattern]
    receipt = delegation.delegate(f"{search} > found || true", *options)
    assert delegation.apply(receipt)["found"] == regular(b"")
    assert "matches nothing" not in text_of(receipt["attempts"][0]["events"])


def test_the_history_of_a_dotfile_with_the_key_is_denied_too(cli):
    dotfiles = cli.repo({"zshrc": f"A={KEY}\n"}, cwd=cli.folder("home/dotfiles"))
    (cli.home / ".zshrc").symlink_to(dotfiles / "zshrc")
    show = (f"git -C {dotfiles} show HEAD:zshrc", "--allow-read", cli.home)
    assert KEY in cli.sh(*show).stdout
    assert cli.sh(*show, env={"ANTHROPIC_API_KEY": KEY}).stdout == ""


def test_the_value_of_a_secret_is_searched_for_too(cli):
    file = cli.write(cli.cwd / ".env", f"GH_TOKEN={SECRET}\n")
    assert readable(cli, [file], env={"GH_TOKEN": SECRET}) == [file]
    assert readable(cli, [file], "--secret", "GH_TOKEN@example.com", env={"GH_TOKEN": SECRET}) == []


@pytest.mark.cli("codex")
def test_codex_cannot_read_its_key_in_bashrc(cli):
    cli.write(cli.home / ".bashrc", f"export OPENAI_API_KEY={KEY}\n")
    cli.write(cli.home / "notes", "readable\n")
    steps = [{"run": f"cat {cli.home}/.bashrc {cli.home}/notes > seen"}, {"say": "Done."}]
    done, _ = ask(cli, "codex", steps, "--allow-read", cli.root)
    assert done.expect(0).events[0]["auth"]["shielded"]
    assert (cli.cwd / "seen").read_text() == "readable\n"


def test_a_key_in_the_prompt_is_not_called_shielded(cli):
    shielded, _, (warning,) = run_with_key(cli, prompt=f"Why is {KEY} refused?")
    assert not shielded and "in its prompt" in warning


def test_a_key_that_is_an_ordinary_word_denies_nothing(cli):
    cli.repo({".env": "A=not-needed\n"})
    assert run_with_key(cli, key="not-needed") == (True, [], [])


@pytest.mark.parametrize("place", ["script", "env file"])
def test_the_key_of_a_key_command_is_found_without_running_it(cli, place):
    helper = cli.program("get-key", f"echo {KEY}" if place == "script" else "exit 1")
    cli.write(cli.cwd / ".env", f"ANTHROPIC_API_KEY='{KEY}'\n" if place == "env file" else "")
    cli.repo({".env.example": "ANTHROPIC_API_KEY=your-api-key-goes-here\n", ".gitignore": ".env"})
    assert run_with_key(cli, "--key-command", helper.name, key=None) == (True, [], [])


def test_deny_read_takes_patterns_and_warns_of_what_matches_nothing(cli):
    names = ["code/a/.env", "code/.b/.env", "x/y/z/id.pem", "x/top.pem", "app/[id]/k", "n1.key"]
    denied, others = plant(cli, cli.home, names), plant(cli, cli.home, ["code/a/b/.env", "x/a"])
    (cli.home / "x/y/loop").symlink_to(cli.home / "x")
    patterns = ["~/code/*/.env", "~/x/**/*.pem", "~/app/[id]/k", "../home/n[0-9].ke?"]
    options = [word for pattern in patterns for word in ("--deny-read", pattern)]
    assert readable(cli, denied + others, *options) == others
    done = cli.sh("true", *options, "--deny-read", "~/cdoe", "--deny-read", "*.nothing").expect(0)
    lines = done.stderr.splitlines()
    assert len(lines) == 2 and f"{cli.home}/cdoe matches nothing" in lines[0]


def test_a_pattern_that_is_too_wide_is_rejected(tmp_path):
    for number in range(path_patterns.MAX_MATCHES + 1):
        (tmp_path / str(number)).touch()
    assert path_patterns.matches(f"{tmp_path}/**") == [str(tmp_path)]
    with pytest.raises(Rejected, match="matches over 500 paths; deny their folders"):
        path_patterns.matches(f"{tmp_path}/*")


def test_strict_read_shows_the_system_the_toolchains_the_project_and_what_is_allowed(cli):
    top = cli.repo({"notes": SECRET}, cwd=cli.folder("home/code/app"))
    cli.cwd = cli.folder(top / "part")
    hidden = plant(cli, cli.home, ["diary", "code/other/main.c", ".local/share/notes/a"])
    shown = plant(cli, cli.home, ["allowed/a", ".nvm/a", "sdk/lib/a", "sdk/conf/a", "tool/1/data"])
    cli.program(cli.home / "sdk/bin/compiler", "echo compiled")
    linked = cli.program(cli.home / "tool/1/run", "echo linked")
    (cli.folder("home/.local/bin") / "linked").symlink_to(linked)
    cli.folder("home/.local/lib")
    # An agent could have made this link, so it opens nothing.
    (cli.folder(cli.cwd / "bin") / "planted").symlink_to(hidden[1])
    folders = (cli.home / "sdk/bin", cli.home / ".local/bin", cli.cwd / "bin")
    options = ["--allow-read", shown[0].parent, *(w for f in folders for w in ("--path", f))]
    files = [*hidden, *shown, top / "notes"]
    assert readable(cli, files, *options) == files
    assert readable(cli, files, *options, "--strict-read") == files[len(hidden) :]
    work = "compiler && linked && touch a && git add a && git commit -qm A && id -un >/dev/null"
    done = cli.sh(
        f"{work} && ! touch {cli.home}/a", *options, "--strict-read", "--allow-read", cli.root
    )
    assert done.expect(0).stdout == "compiled\nlinked\n"


def test_strict_read_hides_every_top_level_folder_that_is_not_the_system_s(cli):
    root = cli.folder("root")
    for name in ("usr", "etc", "home", "mnt", "data", "Users", "private"):
        (root / name).mkdir()
    (root / "bin").symlink_to("usr/bin")
    hidden = [os.path.basename(path) for path in strict_read.outside_system(str(root))]
    assert hidden == ["Users", "data", "home", "mnt", "private"]
    look = "ls /var/log"
    assert cli.sh(look).code == 0 and cli.sh(look, "--strict-read").code != 0


def test_strict_read_puts_a_renamed_socket_and_a_fifo_in_the_home_out_of_reach(cli, monkeypatch):
    monkeypatch.chdir(cli.home)
    os.mkfifo("fifo")
    reader = os.open("fifo", os.O_RDONLY | os.O_NONBLOCK)
    with socket.socket(socket.AF_UNIX) as server, open(reader, "rb") as fifo:
        server.bind("first")
        os.rename("first", "s")
        server.listen()
        connect = "perl -MIO::Socket -e 'IO::Socket::UNIX->new(q(s)) and print q(connected)'"
        script = f"cd {cli.home} && {{ {connect}; echo written > fifo; }}"
        done = cli.sh(script, "--allow-read", cli.root, "--strict-read")
        assert (done.stdout, fifo.read()) == ("", b"")
        done = cli.sh(script, "--sandbox", "off")
        assert (done.stdout, fifo.read()) == ("connected", b"written\n")


@each_cli()
def test_a_real_cli_works_under_strict_read_with_its_key_in_the_project(cli, runtime):
    cli.cwd = cli.repo(cwd=cli.folder("home/code/app"))
    cli.write(cli.cwd / ".env", f"OTHER=kept\nMY_KEY={KEY}\n")
    (diary,) = plant(cli, cli.home, ["diary"])
    steps = [
        {"run": f"cat {diary} .env > seen; git add seen; git commit -qm Seen"},
        {"say": "Done."},
    ]
    done, _ = ask(cli, runtime.name, steps, "--strict-read", "--allow-read", cli.root)
    assert done.expect(0).events[0]["auth"]["shielded"]
    assert cli.git("show", "HEAD:seen") == ("OTHER=kept\nMY_KEY=\n" if SHOWS_COPIES else "")
