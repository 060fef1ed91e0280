"""acme as an agentrun runtime."""

from agentrun.plugin import Key, Runtime, Service, hookimpl
from agentrun_acme.adapter import Acme

ACME = Service(
    name="acme",
    protocol="chat",
    base_url="https://api.acme.example/v1",
    keys=(Key("ACME_API_KEY"),),
    base_url_variable="ACME_BASE_URL",
)


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="acme",
        executable="acme",
        adapter=Acme,
        version_tried="1.0",
        help_needs={("--help",): ("--model",)},
        options=frozenset({"model", "output_schema"}),
        services=(ACME,),
        api_version=1,
    )
