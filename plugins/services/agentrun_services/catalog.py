"""The plugin for model services that need only a URL and a key. Names follow pi and opencode."""

from dataclasses import replace

from agentrun.plugin import Key, ProtocolName, Service, hookimpl
from agentrun_services import ANTHROPIC, COMPATIBLE, GOOGLE, OPENAI, OPENROUTER

_V1 = {"chat": "/v1"}
_LOCAL = {"chat": "/v1", "responses": "/v1", "messages": ""}
_OPENCODE = {
    "chat": "/openai/v1",
    "responses": "/openai/v1",
    "messages": "/anthropic",
    "gemini": "/google",
}
#: For each name: the key's variable, the start of its URLs, and the rest for each protocol.
_HOSTED: dict[str, tuple[str, str, dict[str, str]]] = {
    "baseten": ("BASETEN_API_KEY", "https://inference.baseten.co", _V1),
    "cerebras": ("CEREBRAS_API_KEY", "https://api.cerebras.ai", _V1),
    "deepinfra": ("DEEPINFRA_API_KEY", "https://api.deepinfra.com", {"chat": "/v1/openai"}),
    "deepseek": (
        "DEEPSEEK_API_KEY",
        "https://api.deepseek.com",
        {"chat": "", "messages": "/anthropic"},
    ),
    "fireworks": (
        "FIREWORKS_API_KEY",
        "https://api.fireworks.ai/inference",
        {"chat": "/v1", "messages": ""},
    ),
    "groq": ("GROQ_API_KEY", "https://api.groq.com/openai", _V1),
    "huggingface": ("HF_TOKEN", "https://router.huggingface.co", _V1),
    "kimi-coding": ("KIMI_API_KEY", "https://api.kimi.com/coding", {"chat": "/v1", "messages": ""}),
    "meta": ("META_API_KEY", "https://api.meta.ai", {"responses": "/v1"}),
    "minimax": ("MINIMAX_API_KEY", "https://api.minimax.io", {"messages": "/anthropic"}),
    "minimax-cn": ("MINIMAX_CN_API_KEY", "https://api.minimaxi.com", {"messages": "/anthropic"}),
    "mistral": ("MISTRAL_API_KEY", "https://api.mistral.ai", _V1),
    "moonshotai": ("MOONSHOT_API_KEY", "https://api.moonshot.ai", _V1),
    "moonshotai-cn": ("MOONSHOT_API_KEY", "https://api.moonshot.cn", _V1),
    "nvidia": ("NVIDIA_API_KEY", "https://integrate.api.nvidia.com", _V1),
    "ollama-cloud": ("OLLAMA_API_KEY", "https://ollama.com", _V1),
    "opencode": ("OPENCODE_API_KEY", "https://opencode.ai/inference", _OPENCODE),
    "opencode-go": ("OPENCODE_API_KEY", "https://opencode.ai/inference/go", _OPENCODE),
    "together": ("TOGETHER_API_KEY", "https://api.together.ai", _V1),
    "vercel": (
        "AI_GATEWAY_API_KEY",
        "https://ai-gateway.vercel.sh",
        {"chat": "/v1", "messages": ""},
    ),
    "xai": ("XAI_API_KEY", "https://api.x.ai", {"chat": "/v1", "responses": "/v1"}),
    "xiaomi": ("XIAOMI_API_KEY", "https://api.xiaomimimo.com", _V1),
    "zai": ("ZAI_API_KEY", "https://api.z.ai/api", {"chat": "/coding/paas/v4"}),
    "zai-coding-cn": (
        "ZAI_CODING_CN_API_KEY",
        "https://open.bigmodel.cn/api",
        {"chat": "/coding/paas/v4"},
    ),
    "zai-coding-plan": ("ZHIPU_API_KEY", "https://api.z.ai/api", {"chat": "/coding/paas/v4"}),
}
_ALIASES = {"fireworks-ai": "fireworks", "togetherai": "together", "vercel-ai-gateway": "vercel"}
#: Servers on this machine, at their usual ports. They need no key.
_PORTS = {"llama.cpp": 8080, "lmstudio": 1234, "ollama": 11434}
_VENDORS = {
    "anthropic": (ANTHROPIC,),
    "compatible": (COMPATIBLE,),
    "google": (GOOGLE,),
    "openai": (OPENAI, replace(OPENAI, protocol="chat", routes=())),
    "openrouter": (
        OPENROUTER,
        replace(OPENROUTER, protocol="responses"),
        replace(OPENROUTER, protocol="messages", base_url="https://openrouter.ai/api"),
    ),
}
NAMES = sorted({*_HOSTED, *_ALIASES, *_PORTS, *_VENDORS})
_PROTOCOLS: tuple[ProtocolName, ...] = ("chat", "responses", "messages", "gemini")
#: The header in which each protocol's own clients send a key, if it is not a bearer token.
_HEADERS = {"messages": ("x-api-key", ""), "gemini": ("x-goog-api-key", "")}


@hookimpl
def agentrun_service(name: str) -> tuple[Service, ...]:
    if name in _VENDORS:
        return _VENDORS[name]
    if name in _PORTS:
        variable, start, paths = "", f"http://127.0.0.1:{_PORTS[name]}", _LOCAL
    else:
        variable, start, paths = _HOSTED[_ALIASES.get(name, name)]
    return tuple(
        Service(
            name=name,
            protocol=protocol,
            base_url=start + paths[protocol],
            keys=(Key(variable, *_HEADERS.get(protocol, ())),) if variable else (),
            needs_key=bool(variable),
            models=("gemini*",) if protocol == "gemini" else (),
        )
        for protocol in _PROTOCOLS
        if protocol in paths
    )
