import textwrap

import pytest

#: A sound plugin, whose parts a test replaces. Its CLI prints one line.
SOUND = """
from agentrun.plugin import *

class Adapter:
    def plan(self, run):
        return Launch(args=(), input=run.prompt)

    def translate(self, message):
        return [Said("Hello."), Done()]

    def conclude(self, exit):
        return None

FIELDS = dict(name={name!r}, executable="one-line", adapter=Adapter)

@hookimpl
def agentrun_runtime():
    return Runtime(**FIELDS)
"""


@pytest.fixture
def install(cli):
    """Puts a stranger's distribution on the harness's AGENTRUN_PLUGIN_PATH. `code` is run last."""
    cli.program("one-line", "echo {}")
    folder = cli.folder("plugins")
    cli.env["AGENTRUN_PLUGIN_PATH"] = str(folder)

    def install(code="", *, name="odd", project="stranger", private=b""):
        cli.write(folder / project / "__init__.py", SOUND.format(name=name) + textwrap.dedent(code))
        cli.write(folder / project / "private.txt", private)
        info = folder / f"{project}-1.0.dist-info"
        cli.write(info / "METADATA", f"Metadata-Version: 2.1\nName: {project}\nVersion: 1.0\n")
        cli.write(info / "entry_points.txt", f"[agentrun.runtimes]\n{name} = {project}\n")

    return install
