"""Loads forge plugins. Only `agentrun publish` imports them."""

from agentrun.install import discovery
from agentrun.loading import loader
from agentrun.plugin.forge import Forge, TokenVariable


def forge_names() -> list[str]:
    return list(dict.fromkeys(entry.name for entry in discovery.entries(discovery.FORGES)))


def load_forge(name: str) -> Forge:
    entry = discovery.find(discovery.FORGES, name, "forge")
    forge = loader.load(entry, "agentrun_forge", Forge)
    if forge.name != name:
        raise loader.broken(entry, f"its Forge has the name {forge.name!r}")
    tokens = forge.tokens if isinstance(forge.tokens, tuple) else ()
    if not (tokens and all(isinstance(token, TokenVariable) for token in tokens)):
        raise loader.broken(entry, "its tokens are not a tuple of TokenVariable")
    return forge
