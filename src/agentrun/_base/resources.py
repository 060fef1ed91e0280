"""The resources that a run can be limited in, and sizes as people write them."""

import re
from typing import Literal

#: Each is limited by the option `--max-RESOURCE`.
Resource = Literal["memory", "processes"]

_UNITS = {"T": 1 << 40, "G": 1 << 30, "M": 1 << 20, "K": 1 << 10, "": 1}


def parse_size(value: object) -> int:
    """Bytes, from a number of them or from text such as `1.5G`. Every unit is a power of 1024."""
    text = str(value).strip().upper() if type(value) in (str, int) else ""
    if found := re.fullmatch(r"([0-9]{1,16})(?:\.([0-9]{1,6}))? ?(?:([KMGT])I?)?B?", text):
        whole, fraction, unit = found.groups("")
        size: int = int(whole + fraction) * _UNITS[unit] // 10 ** len(fraction)
        if _UNITS["M"] <= size <= 1024 * _UNITS["T"]:
            return size
    raise ValueError("a size from 1M to 1024T, such as 512M or 2G")


def format_size(size: int) -> str:
    """The shortest exact form with at most two decimals, which `parse_size` reads back."""
    unit = next(u for u, bytes_ in _UNITS.items() if size >= bytes_ and not size * 4 % bytes_)
    return f"{size / _UNITS[unit]:.2f}".rstrip("0").rstrip(".") + unit
