"""Tools that use unusual system calls still work under each Linux back end's filter."""

import pytest

from support.programs import PATH

pytestmark = [
    pytest.mark.sandbox,
    pytest.mark.parametrize("backend", ["bubblewrap", "landlock"]),
]


def run(cli, backend, script):
    options = ("--sandbox-backend", backend, "--landlock-abi=4")
    env = {"PATH": PATH, "TMPDIR": "/tmp"}  # the path of Chromium's socket must be short
    return cli.sh(script, *options, env=env).expect(0).stdout


@pytest.mark.tool("gcc", "gdb", "strace")
def test_a_debugger_and_a_tracer_work_on_their_own_child(cli, backend):
    cli.write(cli.cwd / "a.c", "int answer = 41; int main(void) { return answer; }")
    steps = "-ex 'break main' -ex run -ex 'set var answer = 0' -ex continue"
    output = run(cli, backend, f"gcc -g a.c && gdb -batch {steps} a.out; strace ./a.out 2>&1; true")
    assert "exited normally" in output and "exit_group(41)" in output


@pytest.mark.tool("chromium")
def test_a_headless_browser_loads_a_page_from_a_server_inside(cli, backend):
    cli.write(cli.cwd / "index.html", "<script>document.write(6 * 7, ' rendered')</script>")
    script = """
        python3 -um http.server --bind 127.0.0.1 0 > log &
        until grep -q port log; do sleep 0.1; done
        chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
            --dump-dom "$(grep -o 'http://[^)]*' log)"
    """
    assert "42 rendered" in run(cli, backend, script)
