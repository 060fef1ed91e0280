"""The adapter for any agent that speaks ACP."""

from collections.abc import Iterable

from agentrun.plugin import Endpoint, Exit, Failure, Invocation, Json, Launch, Record
from agentrun_acp.client import Client
from agentrun_services import COMPATIBLE


class AnyAgent:
    def plan(self, invocation: Invocation) -> Launch:
        self._client = Client("the agent", invocation)
        return Launch(
            args=invocation.args,
            env=_variables(invocation.endpoint) if invocation.endpoint else {},
            input=self._client.opening(),
            keep_input_open=True,
        )

    def translate(self, message: Json) -> Iterable[Record]:
        return self._client.translate(message)

    def conclude(self, exit: Exit) -> Failure | None:
        return self._client.conclude(exit)


def _variables(endpoint: Endpoint) -> dict[str, str]:
    """The gateway's address and key, in the variables of the service's SDK and in our own."""
    # A service that has no variable for its address is reached with another's SDK.
    sdk = endpoint.service if endpoint.service.base_url_variable else COMPATIBLE
    # The gateway takes its placeholder in any header, so the best known variable will do.
    return {
        str(sdk.base_url_variable): endpoint.base_url,
        sdk.keys[0].variable: endpoint.placeholder,
        "AGENTRUN_GATEWAY_URL": endpoint.base_url,
        "AGENTRUN_GATEWAY_KEY": endpoint.placeholder,
    }
