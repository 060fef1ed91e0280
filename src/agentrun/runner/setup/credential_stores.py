"""The places where a user's programs keep credentials. A sandbox denies them by default."""

import os
from collections.abc import Iterator, Mapping, Sequence

from agentrun._base.paths import within
from agentrun.sandbox.git.nested import read_start

_ZSH = (".zshenv", ".zprofile", ".zshrc", ".zshrc.local", ".zlogin", ".zlogout")
_START_UP = (
    *_ZSH,
    *(".profile", ".bashrc", ".bashrc.d", ".bash_profile", ".bash_login", ".bash_logout"),
    *(".bash_aliases", ".kshrc", ".cshrc", ".tcshrc", ".login", ".xonshrc", ".xprofile"),
    *(".pam_environment", ".Renviron", ".Rprofile"),
)
_START_UP_IN_CONFIG = (
    *("fish/config.fish", "fish/conf.d", "fish/fish_variables", "environment.d"),
    *("nushell/env.nu", "nushell/config.nu", *(f"zsh/{name}" for name in _ZSH)),
)
_HISTORIES = (
    *(".bash_history", ".bash_sessions", ".zsh_history", ".zhistory", ".zsh_sessions", ".history"),
    *(".histfile", ".sh_history", ".ash_history", ".python_history", ".node_repl_history"),
    *(".psql_history", ".mysql_history", ".sqlite_history", ".rediscli_history", ".irb_history"),
    *(".Rhistory", ".viminfo", ".lesshst", ".ipython/profile_default/history.sqlite"),
)
_PACKAGES = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".pypirc", ".pip/pip.conf", ".condarc"),
    *(".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties"),
    *(".sbt/.credentials", ".ivy2/.credentials", ".lein/credentials.clj", ".hex/hex.config"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".bundle/config"),
    *(".composer/auth.json", ".nuget/NuGet/NuGet.Config", ".pub-cache/credentials.json"),
    *(".huggingface/token", ".kaggle"),
)
_SERVICES = (
    *(".ssh", ".gnupg", ".netrc", ".authinfo", ".git-credentials", ".hgrc", ".subversion/auth"),
    *(".aws", ".azure", ".kube", ".oci", ".s3cfg", ".boto", ".passwd-s3fs", ".mc", ".rclone.conf"),
    *(".docker/config.json", ".dockercfg", ".vault-token", ".op", ".password-store", ".curlrc"),
    *(".terraformrc", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json", ".wgetrc"),
    *(".pgpass", ".pg_service.conf", ".my.cnf", ".mylogin.cnf", ".databrickscfg", ".msmtprc"),
    *(".dbt/profiles.yml", ".snowflake", ".fly/config.yml", ".wrangler/config", ".sentryclirc"),
    *("Library/Keychains", "Library/Preferences/pnpm/rc"),
)
_FLATPAKS = (
    *("org.mozilla.firefox", "org.mozilla.Thunderbird", "com.google.Chrome", "com.brave.Browser"),
    *("org.chromium.Chromium", "com.slack.Slack", "com.discordapp.Discord", "org.signal.Signal"),
    *("org.telegram.desktop", "com.bitwarden.desktop"),
)
_PROFILES = (
    *(".mozilla", ".thunderbird", ".librewolf", ".pki", "snap/firefox/common"),
    *(f".var/app/{name}" for name in _FLATPAKS),
    *("snap/chromium/common", "snap/thunderbird/common", "snap/slack", "snap/discord"),
    *("Library/Cookies", "Library/Safari", "Library/Mail", "Library/Messages"),
    *("Library/Thunderbird", "Library/Containers", "Library/Group Containers"),
)
_IN_CONFIG = (
    *("gh", "hub", "glab-cli", "github-copilot", "git/credentials", "tea", "gcloud", "rclone"),
    *("sops", "op", "1Password", "Bitwarden", "Bitwarden CLI", "containers", "doctl", "hcloud"),
    *("helm/repositories.yaml", "helm/registry", "argocd", "netlify", "stripe", "configstore"),
    *("pip/pip.conf", "uv/uv.toml", "pypoetry/auth.toml", "pnpm/rc", "composer/auth.json"),
    *("NuGet/NuGet.Config", ".wrangler/config", "io.datasette.llm/keys.json"),
    *("google-chrome", "google-chrome-beta", "Google/Chrome", "chromium", "Chromium", "Firefox"),
    *("mozilla", "BraveSoftware", "microsoft-edge", "Microsoft Edge", "vivaldi", "Vivaldi", "Arc"),
    *("opera", "com.operasoftware.Opera", "Slack", "discord", "Signal", "Element", "Mattermost"),
    *("Microsoft/Microsoft Teams", "Telegram Desktop", "teams-for-linux"),
    *(f"{editor}/User/globalStorage/state.vscdb" for editor in ("Code", "Cursor")),
)
_IN_DATA = (
    *("keyrings", "kwalletd", "python_keyring", "uv/credentials", "gem/credentials", "atuin"),
    *("fish/fish_history", "TelegramDesktop", "com.vercel.cli"),
)
_MACOS = "Library/Application Support"
#: For each XDG variable: its default folders in the home, and the stores in any of them.
_XDG = {
    "XDG_CONFIG_HOME": ((".config", _MACOS), (*_START_UP_IN_CONFIG, *_IN_CONFIG)),
    "XDG_DATA_HOME": ((".local/share", _MACOS), _IN_DATA),
    "XDG_STATE_HOME": ((".local/state",), ("bash/history", "zsh/history", "python_history")),
    "XDG_CACHE_HOME": ((".cache",), ("huggingface/token", "huggingface/stored_tokens")),
}
#: Variables that name a folder with these stores in it.
_FOLDER_VARIABLES = {
    "CARGO_HOME": ("credentials", "credentials.toml"),
    "COMPOSER_HOME": ("auth.json",),
    "DOCKER_CONFIG": ("config.json",),
    "GRADLE_USER_HOME": ("gradle.properties",),
    "HF_HOME": ("token", "stored_tokens"),
    "MAVEN_USER_HOME": ("settings.xml", "settings-security.xml"),
    "MYSQL_HOME": ("my.cnf",),
    "ZDOTDIR": (*_ZSH, ".zsh_history", ".zsh_sessions"),
}
_SETTINGS_VARIABLES = (
    *("PIP_CONFIG_FILE", "UV_CONFIG_FILE", "CONDARC", "NPM_CONFIG_USERCONFIG"),
    "npm_config_userconfig",
)
#: Variables that name a store, or a list of them.
_VARIABLES = (
    *_SETTINGS_VARIABLES,
    *("BASH_ENV", "HISTFILE", "GNUPGHOME", "NETRC", "KUBECONFIG", "PASSWORD_STORE_DIR"),
    *("GH_CONFIG_DIR", "GLAB_CONFIG_DIR", "OP_CONFIG_DIR", "RCLONE_CONFIG", "S3CMD_CONFIG"),
    *("SOPS_AGE_KEY_FILE", "REGISTRY_AUTH_FILE", "HF_TOKEN_PATH", "PGPASSFILE", "PGSERVICEFILE"),
    *("BOTO_CONFIG", "TF_CLI_CONFIG_FILE", "DATABRICKS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
)
#: yarn and cargo read these in each folder above the project, and stop at an unreadable one.
_READ_IN_PARENTS = (".npmrc", ".yarnrc", ".yarnrc.yml", ".cargo/config", ".cargo/config.toml")
_CREDENTIAL_WORDS = (b"auth", b"token", b"secret", b"passw", b"key")


def candidates(
    homes: Sequence[str], environ: Mapping[str, str], passed: Mapping[str, str]
) -> Iterator[str]:
    """The stores that may exist. One whose variable is in `passed` is meant for the command."""
    for home in homes:
        yield from _inside(home, (*_START_UP, *_HISTORIES, *_PACKAGES, *_SERVICES, *_PROFILES))
        yield from filter(_may_have_credentials, _inside(home, _READ_IN_PARENTS))
    for variable, (_, names) in _XDG.items():
        for folder in _xdg_folders(variable, homes, environ):
            yield from _inside(folder, names)
    for variable, places in variable_stores(environ).items():
        yield from () if variable in passed else places


def variable_stores(environ: Mapping[str, str]) -> dict[str, list[str]]:
    """The stores that each variable chooses."""
    folders = {n: _inside(environ.get(n, ""), names) for n, names in _FOLDER_VARIABLES.items()}
    lists = {name: environ.get(name, "").split(os.pathsep) for name in _VARIABLES}
    return folders | {name: list(filter(os.path.isabs, paths)) for name, paths in lists.items()}


def start_up_files(homes: Sequence[str], environ: Mapping[str, str]) -> list[str]:
    """The shells' start-up files, and folders of them, that may exist."""
    paths = [path for home in homes for path in _inside(home, _START_UP)]
    for folder in _xdg_folders("XDG_CONFIG_HOME", homes, environ):
        paths += _inside(folder, _START_UP_IN_CONFIG)
    return paths + _inside(environ.get("ZDOTDIR", ""), _ZSH)


def read_in_parents(homes: Sequence[str], cwd: str) -> list[str]:
    above = (home for home in homes if within(cwd, home))
    return [path for home in above for path in _inside(home, _READ_IN_PARENTS)]


def harmless_settings(homes: Sequence[str], cwd: str, chosen: Mapping[str, str]) -> list[str]:
    """The stores that a tool in the sandbox will read, and that show no sign of a credential."""
    paths = read_in_parents(homes, cwd) + [chosen.get(name, "") for name in _SETTINGS_VARIABLES]
    return [path for path in paths if os.path.isfile(path) and not _may_have_credentials(path)]


def _may_have_credentials(path: str) -> bool:
    data = read_start(path).lower()
    in_url = any(b"@" in rest.partition(b"/")[0] for rest in data.split(b"://")[1:])
    return in_url or any(word in data for word in _CREDENTIAL_WORDS)


def _xdg_folders(variable: str, homes: Sequence[str], environ: Mapping[str, str]) -> list[str]:
    defaults = (f"{home}/{name}" for home in homes for name in _XDG[variable][0])
    return list(dict.fromkeys([*defaults, environ.get(variable, "")]))


def _inside(folder: str, names: Sequence[str]) -> list[str]:
    exists = folder.startswith("/") and os.path.isdir(folder)
    return [f"{folder}/{name}" for name in names] if exists else []
