"""Refuses a job that would bring a token with write access into the agent's step."""

import os
import re
from pathlib import Path

from agentrun import Rejected
from agentrun.delegation.git.client import Git

#: The first two are set for this step alone, and action.yml empties the others for the agent's.
_WITHHELD = ("INPUT_TOKEN", "JOB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
#: A shorter value is a placeholder, and could be in any variable by chance.
_MIN_TOKEN = 16


def require_no_token(repo: str) -> None:
    values = (os.environ.get(name, "").strip() for name in _WITHHELD)
    tokens = [value for value in values if len(value) >= _MIN_TOKEN]
    for name, value in sorted(os.environ.items()):
        if name not in _WITHHELD and any(token in value for token in tokens):
            is_input = name.startswith("INPUT_")
            place = f"the input `{name[6:].lower().replace('_', '-')}`" if is_input else name
            cause = f"{place} contains a GitHub token, which the agent's step must not have"
            raise Rejected(cause, fix="give it only to the steps that need it")
    fix = "set `persist-credentials: false` on each actions/checkout, and store no token in git"
    temp = os.environ["RUNNER_TEMP"]
    if any(Path(temp).glob("git-credentials-*.config")):  # also of another checkout
        raise Rejected("actions/checkout has left a token on disk", fix=fix)
    for record in Git.as_user(repo, os.environ).records("config", "--list", "--includes", "-z"):
        key, _, value = record.partition("\n")
        if (
            (key.endswith(".extraheader") and value.lower().startswith("authorization:"))
            or (key == "core.sshcommand" and ("RUNNER_TEMP" in value or temp in value))
            or re.search(r"https?://[^/@\s]*:[^/@\s]+@", record)
            or any(token in record for token in tokens)
        ):
            name = f"{key.partition('.')[0]}.*.{key.rpartition('.')[2]}"  # a URL may be in the key
            raise Rejected(f"git's settings contain a credential, in {name}", fix=fix)
