"""Decides which parts of a variable's value are secret, from its name and its form."""

import re
from collections.abc import Iterable, Iterator
from typing import Self

#: A shorter value would match ordinary text.
MIN_LENGTH = 8
# These patterns are matched against a name in the form `_DB_PASS_`.
_SECRET_NAME = (
    r"KEY|TOKEN|SECRET|PASSW|PASSPHRASE|PASSCODE|_(PAT|(PG|DB|SSH)PASS|PWD?)\d*_|._PASS\d*_"
    r"|_(PASS|AUTH|AUTHORIZATION|CREDENTIALS?(_JSON)?|CREDS|COOKIE|JWT|BEARER|SALT)\d*_$"
)
_OTHER_WORD = (
    r"TOKENI[SZ]|SECRETARY|KEY(BOARD|WORD|RING|CHAIN|MAP|CLOAK|SPACE)|(?<=_)(MON|HOT|TUR)KEY"
)
#: The name of a setting that is about a secret, such as `KEY_FILE` or `MAX_TOKENS`.
_SETTING = (
    r"_(FILE|PATH|DIR|NAME|TYPE|ALGORITHM|PREFIX|ENDPOINT|LIMIT|TOKEN_UR[LI])_$|_MAX_\w*TOKENS_$"
)
_USER_INFO = r"://([^\s/:@]{0,256})(?::(?!\d+[/,])((?:(?!://)\S){1,512}))?@([^\s/@,]{1,256})"
_SETTING_IN_VALUE = r"(?<![\w.-])([\w.-]{1,64})=([^\s&;\"']+)"
#: A user name of this length with no password is a token.
_MIN_TOKEN = 20
#: The passwords of tutorials and test databases. They are public, and common in code.
_DEFAULTS = frozenset(
    {"postgres", "postgresql", "mysql", "mariadb", "mongo", "mongodb", "redis", "rabbitmq"}
    | {"minioadmin", "elastic", "password", "pass", "secret", "mysecretpassword", "changeme"}
    | {"changeit", "example", "admin", "root", "guest", "test", "testing", "development"}
    | {"production", "localhost", "disabled", "required", "optional", "placeholder"}
)


class Secret(str):
    """A secret value that knows its variable, so that a message can name that instead."""

    variable: str

    def __new__(cls, value: str, variable: str = "") -> Self:
        secret = super().__new__(cls, value)
        secret.variable = variable
        return secret


def secrets_of(name: str, value: str) -> Iterator[Secret]:
    """The whole value if the name says that it is secret, and each password inside it."""
    if len(value := value.strip()) < MIN_LENGTH:
        return
    parts = [value] if "PRIVATE KEY-----" in value or _is_secret(name, value) else []
    if "://" in value and "@" in value:
        parts += _passwords_in_urls(value)
    if "=" in value:  # a query, a connection string or a list of flags
        settings = re.findall(_SETTING_IN_VALUE, value)
        parts += (text for key, text in settings if _is_secret(key, text))
    yield from (Secret(part, name) for part in parts)


def lines_of(secret: str) -> list[str]:
    """The lines of a secret that has several, since a program may print them one by one."""
    lines = secret.replace("\\n", "\n").splitlines()
    lines = [line.strip() for line in lines if "-----" not in line] if len(lines) > 1 else []
    return [line for line in lines if len(line) >= MIN_LENGTH]


def may_be_ordinary(text: str) -> bool:
    """Whether someone who does not know this secret could write it: a word or two."""
    if text.lower().rstrip("123") in _DEFAULTS:
        return True
    is_words = len(text) < 16 and re.fullmatch(r"[A-Za-z][a-z]*([ _-][a-z]+)?", text)
    return bool(is_words) and not re.search(r"[b-df-hj-np-tv-xz]{5}", text)  # random letters


def distinctive(secrets: Iterable[str]) -> list[str]:
    """Leave out a key such as `not-needed`, which any file could contain."""
    stripped = (secret.strip() for secret in secrets)
    return [each for each in stripped if len(each) >= MIN_LENGTH and not may_be_ordinary(each)]


def _is_secret(name: str, value: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", f"_{name}_").upper()
    if not re.search(_SECRET_NAME, re.sub(_OTHER_WORD, "", words)):
        return False
    is_path = words.endswith(("_CREDENTIALS_", "_PWD_")) and value.startswith("/")
    if "\n" not in value and (is_path or re.search(_SETTING, words)):
        return False
    return value.lower() not in _DEFAULTS and value.upper() not in words.split("_")


def _passwords_in_urls(value: str) -> Iterator[str]:
    from urllib.parse import unquote

    for user, password, host in re.findall(_USER_INFO, value):
        if len(user) >= _MIN_TOKEN and password in ("", "x-oauth-basic"):
            yield user
        elif len(password) >= MIN_LENGTH and password.lower() not in _DEFAULTS:
            yield from (password, unquote(password))
        elif password and password != user and password.lower() not in _DEFAULTS:
            yield f"{password}@{host}"  # it is too short to be recognised alone
