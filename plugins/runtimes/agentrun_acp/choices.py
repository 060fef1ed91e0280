"""Sets a session's model and effort from what the agent offers. Neither is silently ignored."""

from agentrun.plugin import Failure, FailureKind, Json, objects, text
from agentrun_acp.rpc import Ask, Exchange, Refused, Stop

_SHOWN = 20


def choose_model(session: str, state: Json, model: str, service: str | None) -> Exchange:
    """Set the model. Return the session's new state, since other options may depend on it."""
    names = (f"{service}/{model}", model) if service else (model,)
    if option := _option(state, "model"):
        return (yield from _set(session, option, names, "--model", "model"))
    if not isinstance(state.get("models"), dict):
        then = f"pass --model {service}/auto" if service else "drop --model"
        fix = f"name it in the agent's own arguments, and {then}"
        raise Stop(Failure("incompatible", f"the agent offers no choice of --model; {fix}"))
    # The older ACP method, from before config options.
    offered = [text(each, "modelId") for each in objects(state, "models", "availableModels")]
    value = next((name for name in names if name in offered), model)
    try:
        yield Ask("session/set_model", {"sessionId": session, "modelId": value})
    except Refused as refusal:
        raise _not_accepted("model", f"--model {model}", refusal.reason, offered) from None
    return state


def choose_effort(session: str, state: Json, effort: str) -> Exchange:
    if not (option := _option(state, "thought_level")):
        raise Stop(Failure("incompatible", "the agent offers no choice of --effort; drop it"))
    return (yield from _set(session, option, (effort,), "--effort", "incompatible"))


def _option(state: Json, category: str) -> Json | None:
    options = objects(state, "configOptions")
    found = (o for key in ("category", "id") for o in options if o.get(key) == category)
    return next(found, None)


def _set(
    session: str, option: Json, names: tuple[str, ...], flag: str, kind: FailureKind
) -> Exchange:
    groups = objects(option, "options")
    entries = [entry for group in groups for entry in objects(group, "options") or [group]]
    offered = [text(entry, "value") for entry in entries]
    matches = (
        text(entry, "value")
        for key in ("value", "name")
        for name in names
        for entry in entries
        if (text(entry, key) or "").casefold() == name.casefold()
    )
    # An agent may accept values that it does not list.
    value, asked = next(matches, None) or names[-1], f"{flag} {names[-1]}"
    params = {"sessionId": session, "configId": text(option, "id"), "value": value}
    try:
        state = yield Ask("session/set_config_option", params)
    except Refused as refusal:
        raise _not_accepted(kind, asked, refusal.reason, offered) from None
    now = [o for o in objects(state, "configOptions") if o.get("id") == option.get("id")]
    if now and value not in offered and now[0].get("currentValue") == option.get("currentValue"):
        raise _not_accepted(kind, asked, "it kept its choice", offered)
    return state


def _not_accepted(kind: FailureKind, asked: str, why: str, offered: list[str | None]) -> Stop:
    names = list(filter(None, offered))
    shown = ", ".join(names[:_SHOWN]) + (", ..." if len(names) > _SHOWN else "")
    fix = f"choose one of: {shown}" if names else "drop it"
    return Stop(Failure(kind, f"the agent does not take {asked} ({why}); {fix}"))
