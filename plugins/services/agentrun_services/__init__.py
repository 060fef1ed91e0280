"""The model services that the bundled runtimes share."""

from agentrun.plugin import Key, Route, Service

ANTHROPIC = Service(
    name="anthropic",
    protocol="messages",
    base_url="https://api.anthropic.com",
    keys=(Key("ANTHROPIC_API_KEY", "x-api-key", ""), Key("ANTHROPIC_AUTH_TOKEN")),
    base_url_variable="ANTHROPIC_BASE_URL",
    login_prefix="sk-ant-oat",
)
OPENAI = Service(
    name="openai",
    protocol="responses",
    base_url="https://api.openai.com/v1",
    keys=(Key("OPENAI_API_KEY"), Key("CODEX_API_KEY")),
    base_url_variable="OPENAI_BASE_URL",
    header_variables=(
        ("OPENAI_ORG_ID", "openai-organization"),
        ("OPENAI_ORGANIZATION", "openai-organization"),
        ("OPENAI_PROJECT_ID", "openai-project"),
        ("OPENAI_PROJECT", "openai-project"),
    ),
    routes=(Route("POST", "/v1/alpha/search", web=True),),
)
#: What a ChatGPT plan's login reaches. It takes no key.
CHATGPT = Service(
    name="openai-codex",
    protocol="responses",
    base_url="https://chatgpt.com/backend-api/codex",
    keys=(),
    routes=(
        Route("GET", "/backend-api/wham/config/bundle"),  # a workspace's policy for codex
        Route("POST", "/backend-api/codex/alpha/search", web=True),
    ),
)
GOOGLE = Service(
    name="google",
    protocol="gemini",
    base_url="https://generativelanguage.googleapis.com",
    keys=(Key("GEMINI_API_KEY", "x-goog-api-key", ""),),
    base_url_variable="GOOGLE_GEMINI_BASE_URL",
)
OPENROUTER = Service(
    name="openrouter",
    protocol="chat",
    base_url="https://openrouter.ai/api/v1",
    keys=(Key("OPENROUTER_API_KEY"),),
)
#: Any server that speaks Chat Completions, named by --base-url.
COMPATIBLE = Service(
    name="compatible",
    protocol="chat",
    base_url=OPENAI.base_url,
    keys=(Key("OPENAI_API_KEY"),),
    base_url_variable="OPENAI_BASE_URL",
    needs_url=True,
    needs_key=False,
)
