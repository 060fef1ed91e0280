"""What an agent's environment contains, and that secrets stay out of every output."""

import codecs
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.errors import Rejected
from agentrun.options.values import Options
from agentrun.redact import MARK, Redactor
from agentrun.runner.inputs.variables import may_be_a_value, passed_variables
from support.fakes import RUN, emit, fake_claude, result, said, tool_use
from support.harness import KEY

CALLER = {
    "CLAUDECODE": "1",
    "CODEX_THREAD_ID": "t",
    "CLAUDE_CONFIG_DIR": "/elsewhere",
    "AGENTRUN_ANYTHING": "1",
    "OPENAI_API_KEY": KEY,
    "COPY_OF_IT": KEY,
    "HTTPS_PROXY": "http://user:pass@127.0.0.1:9",
    "CARGO_HTTP_PROXY": "http://user:pass@127.0.0.1:9",
    "EDITOR": "ed",
    "LC_TIME": "C",
}


def seen(cli, *args, **options):
    dump = "perl -MJSON::PP -e 'print JSON::PP->new->encode(\\%ENV)' > env.json"
    fake_claude(cli, dump, emit(result()))
    done = cli.run(*RUN, *args, **options).expect(0)
    env = json.loads((cli.cwd / "env.json").read_text())
    assert set(done.events[0]["env"]) == set(env) - {"_", "SHLVL", "OLDPWD"}
    return env


@pytest.mark.parametrize("flags", [[], ["--inherit-env"]])
def test_markers_keys_and_the_caller_s_proxy_stay_outside(cli, flags):
    env = seen(cli, *flags, env=CALLER)
    assert env.keys() & CALLER.keys() == {"LC_TIME", "HTTPS_PROXY", *(["EDITOR"] if flags else [])}
    assert "pass" not in env["HTTPS_PROXY"] and env["HOME"] != str(cli.home)


def test_env_overrides_env_files_and_path_comes_first(cli):
    files = [cli.write("a.env", "A=1\nB=1\nC=1\n"), cli.write("b.env", "B=2\nC=2\n")]
    args = [w for file in files for w in ("--env-file", file)]
    args += ["--env", "C=x=y", "--env", "EDITOR", "--env", "EMPTY=", "--path", cli.folder("first")]
    env = seen(cli, *args, env=CALLER)
    assert [env[name] for name in ("A", "B", "C", "EDITOR", "EMPTY")] == ["1", "2", "x=y", "ed", ""]
    assert env["PATH"].startswith(f"{cli.root}/first:{cli.bin}:")


def test_a_passed_variable_that_the_runtime_overrides_gives_a_warning(cli):
    fake_claude(cli)
    (warning,) = cli.run(*RUN, "--env", "CLAUDE_CODE_MAX_RETRIES=9").of("warning")
    assert "CLAUDE_CODE_MAX_RETRIES is not passed on" in warning["message"]


def test_cwd_and_pwd_are_the_real_path(cli):
    (cli.root / "link").symlink_to(cli.cwd)
    assert seen(cli, "--cwd", cli.root / "link")["PWD"] == str(cli.cwd)


SAVED_AS = {
    "plain": lambda text: text.encode(),
    "bom-crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no-last-newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_read_the_same_however_they_were_saved(cli, save):
    def file(name, text):
        return cli.write(name, save(text))

    env = "export K=\"v\"\n\n  # note\n  L = ${K} # note\nM='a\nb'\n"
    fake_claude(cli, 'echo "$K|$L|$M|$N" > env.txt; cat > input.json', emit(result('{"a": 1}')))
    done = cli.run(
        *("fast", "--env-file", file("e.env", env)),
        *("--config", file("c.toml", '[profiles.fast]\nruntime = "claude"\nenv = ["N=ä"]\n')),
        *("--script", file("s.json", '{"steps":\n[{"say": "Hi."}]}\n')),
        *("--output-schema", file("o.json", '{"type":\n"object"}\n')),
        *("--mcp-config", file("m.json", '{"mcpServers":\n{}}\n')),
        *("--prompt-file", file("p.md", "- [ ] größe\nzwei\n")),
    ).expect(0)
    assert (cli.cwd / "env.txt").read_bytes() == "v|${K}|a\nb|ä\n".encode()
    (block,) = json.loads((cli.cwd / "input.json").read_text())["message"]["content"]
    assert block["text"].splitlines() == ["- [ ] größe", "zwei"] and done.end["output"] == {"a": 1}


@pytest.mark.parametrize("bad", ['K="hunter2', "hunter2", "A B=hunter2", "1K=hunter2"])
def test_an_error_in_an_env_file_gives_the_line_and_not_the_value(cli, bad):
    detail = cli.run(*RUN, "--env-file", cli.write("x.env", f"A=1\n\n\n{bad}\n")).rejection()
    assert "x.env, line 4" in detail and "hunter2" not in detail


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("source", ["stdin", "file"])
def test_a_prompt_keeps_its_line_ends(cli, source, encoding):
    diff = "-old\r\n+new\n+größe\rlast\r\n"
    path = cli.write("prompt.diff", diff.encode(encoding))
    fake_claude(cli, "cat > input.json", emit(result()))
    args = ["--prompt-file", path] if source == "file" else []
    with open(path) as stdin:
        done = cli.finish(cli.start(*RUN[:-2], *args, stdin=stdin)).expect(0)
    (block,) = json.loads((cli.cwd / "input.json").read_text())["message"]["content"]
    assert block["text"] == done.of("prompt")[0]["text"] == diff


TOKENS = [
    "ghp_x7Kq2mVb9TzR4wLp0NcY8dHs",
    "sk-made-up-0123456789",
    "0f3a9c1be27d4f60a8b5",
    "correct_horse",
    "hunter2",
    "bWFkZXVwdG9rZW4=",
    "bWFkZXVwdG9rZW4xMg==",
    "made_bWFkZXVwdG9rZW4=",
    "QWERTYUIOPASDFGH",
    "MADE7UP4KEY2ID6X3QZA",
    "KEY_QWERTYUIOPASDFGHJKL",
    "NVQWIZLVOB2G623FNYYTEMY=",
    "QWERTYUIOPASDFGHJKLZ====",
]


@pytest.mark.parametrize("exported", [True, False])
@pytest.mark.parametrize("token", TOKENS)
def test_a_value_in_place_of_a_name_is_rejected_and_not_shown(token, exported):
    with pytest.raises(Rejected) as caught:
        passed_variables(Options({"env": [token]}), {"GH_TOKEN": token} if exported else {})
    assert token[:7] not in str(caught.value) and "no $" in caught.value.fix
    assert caught.value.option == "env"


@pytest.mark.parametrize("item", ["MY_PASS", "MY_PASS=", f"{TOKENS[0]}=1"])
def test_an_exported_value_is_not_shown_even_if_it_looks_like_a_name(item):
    with pytest.raises(Rejected, match="not shown"):
        passed_variables(Options({"env": [item]}), {"SECRET": item.removesuffix("=1")})


def test_a_name_that_another_machine_supplies_may_be_in_lower_case():
    items = ["npm_token", *TOKENS]
    names = [item for item in items if not may_be_a_value(item, {}, any_case=True)]
    assert names == ["npm_token", "correct_horse"]


@pytest.mark.parametrize("name", ["MY_VAR", "EDITOR", "PGPASSWORD", "AWS_S3_BUCKET", "K8S_TOKEN_2"])
def test_a_variable_that_is_not_set_is_named(name):
    with pytest.raises(Rejected, match=f"--env {name}: it is not set"):
        passed_variables(Options({"env": [name]}), {})


@pytest.mark.parametrize(
    "item",
    [
        *("PYTHONDONTWRITEBYTECODE=", "no_proxy=", "TF_VAR_instanceType=", "OAUTH2_ID=", "RULE==="),
        *("x7Kq2mVb9TzR=1", "KEY=bWFkZXVwdG9rZW4="),
    ],
)
def test_an_unusual_name_or_value_is_still_passed(item):
    name, _, value = item.partition("=")
    assert passed_variables(Options({"env": [item]}), {}) == {name: value}


@pytest.mark.parametrize("format", ["jsonl", "text"])
def test_a_passed_secret_is_in_no_output(cli, format):
    secret = 'odd"ä\\value-without-prefix'
    lines = [said(f"It is {secret}."), tool_use(command="x" * 100 + secret), result(secret)]
    halves = 'printf %s "${MY_TOKEN%-*}" >&2; sleep 0.2; printf "%s\\n" "-${MY_TOKEN##*-}" >&2'
    fake_claude(cli, emit(*lines), 'printf "%s\\n" "$MY_TOKEN"', halves)
    args = ["--env", "MY_TOKEN", "--raw", cli.root / "raw", "--debug", "--format", format]
    done = cli.run(*RUN[:-1], f"Use {secret}", *args, env={"MY_TOKEN": secret}).expect(0)
    raw = (cli.root / "raw").read_text()
    for output in (done.stdout, done.stderr, raw):
        assert MARK in output and "odd" not in output and "without" not in output
    assert json.loads(raw.splitlines()[2])["result"] == MARK


def test_a_dry_run_checks_all_shows_no_value_and_starts_nothing(cli):
    fake_claude(cli, "touch started")
    done = cli.run(*RUN, "--dry-run", "--env", "COLOUR=mauve", env=CALLER).expect(0)
    lines = dict(line.split(":", 1) for line in done.stdout.splitlines())
    assert list(lines)[:5] == ["command", "PATH", "set", "removed", "deny read"]
    assert "COLOUR" in lines["set"] and "OPENAI_API_KEY" in lines["removed"]
    assert "mauve" not in done.stdout and KEY not in done.stdout
    assert list(cli.cwd.iterdir()) == list(cli.tmp.iterdir()) == []


def test_debug_keeps_the_temp_dirs_even_past_the_next_run(cli):
    fake_claude(cli, "touch ~/kept", emit(result()))
    assert "[debug] temp dirs" in cli.run(*RUN, "--debug").stderr
    cli.run(*RUN).expect(0)
    assert len(list(cli.tmp.glob("*/*/home/kept"))) == 1


secrets = st.text('ab"\\/é1', min_size=8, max_size=12)


@given(secrets, st.text('ab"\\ é1'), st.text('ab"\\ é1'), st.booleans())
def test_a_redacted_line_stays_json(secret, before, after, ascii):
    line = json.dumps({before: [before + secret + after]}, ensure_ascii=ascii).replace("/", "\\/")
    ((text,),) = json.loads(Redactor([secret]).line(line.encode())).values()
    assert secret not in text and MARK in text


def test_a_number_that_is_a_secret_stays_json():
    assert json.loads(Redactor(["12345678"]).line(b'{"pin": 12345678}')) == {"pin": MARK}


@given(secrets, st.binary(), st.integers(1, 9))
def test_a_secret_is_found_however_a_stream_is_cut(secret, noise, step):
    redactor, data = Redactor([secret]), noise + b" " + secret.encode() + b" " + noise
    out = held = b""
    for at in range(0, len(data), step):
        ready, held = redactor.split(held + data[at : at + step])
        out += ready
    assert out + held == redactor.data(data)
