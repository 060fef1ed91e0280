"""Small JSON files in which a provider keeps its own state. A crash leaves one whole or absent."""

import json
import os
from pathlib import Path
from typing import Any


def write_note(path: Path, value: object, *, once: bool = False) -> bool:
    """With `once`, the first writer wins, and every other gets False."""
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump(value, file)
            file.flush()
            os.fsync(file.fileno())
        (os.link if once else os.replace)(draft, path)
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
    return True


def read_note(path: Path) -> Any:
    """None where there is none."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
