"""What the model gets as the prompt, through each real CLI."""

import json

from agentrun.testing.model_server import ModelServer
from support.clis import each_cli, provider_args, sent
from support.harness import KEY


@each_cli()
def test_a_diff_with_crlf_reaches_the_model_unchanged(cli, runtime):
    diff = "Review this:\r\n-old\r\n+new\n+last"
    with ModelServer([{"say": "Fine."}], key=KEY) as server:
        cli.run(*provider_args(runtime, server), input=diff.encode("utf-8-sig")).expect(0)
    assert json.dumps(diff)[1:-1] in sent(server)
