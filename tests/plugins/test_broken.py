"""A plugin that is broken gets a clear message, and harms no other."""

import json

import pytest

from support.fakes import RUN, fake_claude

ODD = ("odd", "--prompt", "Go.")


def listed(cli):
    runtimes = json.loads(cli.run("runtimes", "--json").expect(0).stdout)
    return {(each["name"], each["source"].split()[0]): each["error"] for each in runtimes}


def test_a_valid_plugin_runs_and_what_it_prints_is_no_event(cli, install):
    install(
        """
        print("importing")
        Adapter.conclude = lambda self, exit: print("concluding")
        """
    )
    done = cli.run(*ODD).expect(0)
    assert (done.end["result"], done.stderr) == ("Hello.", "importing\nconcluding\n")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import no_such_module", "ModuleNotFoundError: No module named 'no_such_module'"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("raise OSError('two\\nlines')", "OSError: two"),
        ("del agentrun_runtime", "returns no Runtime"),
        ("agentrun_runtim = hookimpl(lambda: None)", "unknown hook 'agentrun_runtim'"),
        ("FIELDS['colour'] = 1", "colour"),
        ("FIELDS['options'] = 'model'", "Runtime.options takes"),
        ("FIELDS['options'] = {'colour'}", "Runtime.options takes"),
        ("FIELDS['adapter'] = Adapter()", "Runtime.adapter takes"),
        ("FIELDS['services'] = [Service('a', 'soap', 'https://a', ())]", "Service.protocol takes"),
        ("FIELDS['services'] = [Service('a', 'chat', 'https://a', ())]", "needs a key"),
        ("FIELDS['session_paths'] = ['../x']", "not in the private HOME"),
        ("FIELDS['name'] = 'codex'", "calls itself 'codex'"),
        ("FIELDS['api_version'] = API_VERSION + 1", "upgrade agentrun"),
    ],
)
def test_one_that_cannot_be_loaded_is_rejected_by_name(cli, install, code, cause):
    install(code)
    done = cli.run(*ODD)
    assert "'odd' of stranger 1.0" in done.rejection() and cause in done.rejection()
    assert done.end["failure"] == "incompatible"


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("None", "None is not a Launch"),
        ("Launch(args='--json')", "Launch.args takes tuple[str, ...]"),
        ("Launch(args=(), input=None)", "Launch.input takes str"),
        ("Launch(args=(), env={'A': 1})", "Launch.env takes"),
        ("Launch(args=('a\\0',))", "contains NUL"),
        ("Launch(args=(), files={'a/../../x': ''})", "not in the private HOME"),
    ],
)
def test_a_broken_plan_is_rejected_before_anything_starts(cli, install, returned, cause):
    install(f"Adapter.plan = lambda self, run: {returned}")
    cli.program("one-line", "touch started")
    detail = cli.run(*ODD).rejection()
    assert "the adapter of odd is broken" in detail and cause in detail
    assert list(cli.cwd.iterdir()) == []
    cli.expect_nothing_left()


@pytest.mark.parametrize(
    ("yielded", "cause"),
    [
        ("message['missing']", "KeyError: 'missing'"),
        ("__import__('sys').exit(0)", "SystemExit"),
        ("'text'", "'text' is not a record"),
        ("Done", "is not a record"),
        ("Said(None)", "Said.text takes str, not None"),
        ("Session(7)", "Session.id takes str, not 7"),
        ("Done(result={})", "Done.result takes str | None"),
        ("ToolStarted('u', 'read', paths='a.txt')", "ToolStarted.paths takes"),
        ("ToolEnded('t', error='yes')", "ToolEnded.error takes"),
        ("Used(Counts(input_tokens='7'))", "Counts.input_tokens takes"),
        ("Used(Counts(output_tokens=-1))", "Counts.output_tokens takes"),
        ("Used(Counts(cost_usd=float('nan')))", "Counts.cost_usd takes"),
        ("Send(b'bytes')", "TypeError"),
    ],
)
def test_a_broken_translation_stops_the_cli_and_ends_the_run_in_order(cli, install, yielded, cause):
    install(
        f"""
        def translate(self, message):
            yield ToolStarted("t", "bash")
            yield {yielded}
        Adapter.translate = translate
        """
    )
    cli.program("one-line", "echo {}; sleep 999")
    done = cli.run(*ODD).expect(1)
    assert [event["type"] for event in done.events[2:]] == ["tool_start", "tool", "end"]
    assert done.end["failure"] == "protocol" and cause in done.end["detail"]
    assert done.end["detail"].endswith("update its plugin") and done.stderr == ""
    cli.expect_nothing_left()


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("False", "False is not a Failure or None"),
        ("Failure('bad luck', '')", "Failure.kind takes"),
        ("Failure('agent', None)", "Failure.detail takes str"),
    ],
)
def test_a_broken_conclusion_is_no_success(cli, install, returned, cause):
    install(f"Adapter.conclude = lambda self, exit: {returned}")
    end = cli.run(*ODD).expect(1).end
    assert (end["failure"], end["result"]) == ("protocol", "Hello.") and cause in end["detail"]


def test_a_broken_plugin_is_not_even_imported_for_another_s_run(cli, install):
    install(f"open({str(cli.root / 'imported')!r}, 'w'); 1 / 0")
    install(name="fine", project="other")
    fake_claude(cli)
    assert cli.run(*RUN).expect(0).stderr == ""
    cli.run("fine", "--prompt", "Go.").expect(0)
    assert not (cli.root / "imported").exists()
    errors = {key: error for key, error in listed(cli).items() if error}
    assert (
        list(errors) == [("odd", "stranger")] and "ZeroDivisionError" in errors["odd", "stranger"]
    )


def test_a_bundled_runtime_keeps_its_name_and_the_other_is_reported(cli, install):
    install("1 / 0", name="claude-code")
    fake_claude(cli)
    cli.run(*RUN).expect(0)
    errors = listed(cli)
    assert errors["claude-code", "agentrun"] is None
    assert "is not used, since agentrun" in errors["claude-code", "stranger"]


def test_a_name_that_two_plugins_take_is_given_to_neither(cli, install):
    install()
    install(project="rival")
    assert cli.run(*ODD).rejection() == (
        "the runtime name 'odd' is taken by rival 1.0 and stranger 1.0; uninstall one"
    )
    fake_claude(cli)
    cli.run(*RUN).expect(0)


@pytest.mark.sandbox
def test_what_a_plugin_keeps_private_is_kept_from_other_runtimes(cli, install):
    install(
        private=b"\xef\xbb\xbfpath ~/.odd\r\n  key ODD_PASS \r\n# key OTHER\r\nmarker ODD_IN_*\r\n"
    )
    login = cli.write(cli.home / ".odd/login", "secret\n")
    env = dict.fromkeys(("ODD_PASS", "ODD_IN_RUN"), "1") | {"OTHER": "kept"}
    flags = ["--inherit-env", "--allow-read", cli.home]
    done = cli.sh(f"cat {login}; echo $ODD_PASS$ODD_IN_RUN$OTHER", *flags, env=env)
    assert done.stdout == "kept\n"
