"""Third-party runtime plugins, installed for one test through AGENTRUN_PLUGIN_PATH."""

_SOUND = """\
from agentrun.plugin import Runtime, hookimpl
from agentrun_claude_code.adapter import ClaudeCode
from agentrun_services import ANTHROPIC

@hookimpl
def agentrun_runtime():
    return Runtime(**dict(name={name!r}, executable={name!r}, adapter=ClaudeCode) | dict({fields}))
"""


def install_plugin(cli, name, *, fields="", source=None, project=None):
    """`fields` are more arguments for its `Runtime`, as code. `source` replaces its module."""
    project = project or "stranger_" + "".join(filter(str.isalnum, name))
    folder = cli.folder("plugins")
    cli.write(folder / f"{project}.py", source or _SOUND.format(name=name, fields=fields))
    entry = f"[agentrun.runtimes]\n{name} = {project}\n"
    cli.write(folder / f"{project}-1.0.dist-info/entry_points.txt", entry)
    cli.env["AGENTRUN_PLUGIN_PATH"] = str(folder)
