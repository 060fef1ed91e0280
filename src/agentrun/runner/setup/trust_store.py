"""Makes the programs in a sandbox trust the run's certificate authority, besides the usual ones."""

from collections.abc import Iterable, Mapping

from agentrun.network.authority import Identity, java_trust_store, new_identity
from agentrun.network.certificates import pem_bundle, system_bundle
from agentrun.network.rules import is_localhost
from agentrun.runner.setup.sandbox_setup import SandboxSetup

_BUNDLE, _EXTRA, _JAVA = (
    f".agentrun/ca-{name}" for name in ("bundle.pem", "extra.pem", "java.p12")
)
#: These replace a program's own roots, so their file has the system's too.
_REPLACING = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"),
    *("AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO"),
)
_ADDING = ("NODE_EXTRA_CA_CERTS", "DENO_CERT")


def install_authority(
    hosts: Iterable[str], setup: SandboxSetup, environ: Mapping[str, str]
) -> Identity:
    """Make the proxy's identity for these hosts. Only its authority's certificate goes inside."""
    names = list(hosts)
    names += ["localhost", "127.0.0.1", "::1"] if any(map(is_localhost, names)) else []
    identity = new_identity(dict.fromkeys(names), setup.scratch.path)
    own = [environ[name] for name in (*_REPLACING, *_ADDING) if environ.get(name)]
    bundle = identity.authority_pem + pem_bundle([*own, system_bundle()])
    extra = identity.authority_pem + pem_bundle(own)
    setup.scratch.write({_BUNDLE: bundle, _EXTRA: extra, _JAVA: java_trust_store(bundle)})

    home, env = setup.sandbox.home, setup.env
    env |= dict.fromkeys(_REPLACING, f"{home}/{_BUNDLE}")
    env |= dict.fromkeys(_ADDING, f"{home}/{_EXTRA}")
    java = f'-Djavax.net.ssl.trustStore="{home}/{_JAVA}"'
    env["JAVA_TOOL_OPTIONS"] = f"{env.get('JAVA_TOOL_OPTIONS', '')} {java}".lstrip()
    return identity
