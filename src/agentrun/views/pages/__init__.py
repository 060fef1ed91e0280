"""Renders self-contained pages, and has the templates and the style that they share.

Every value is escaped, and a Content-Security-Policy allows only the page's own script.
"""

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from typing import Any

from agentrun._base.times import seconds
from agentrun.delegation.phrases import counted, named
from agentrun.views.formatting import amount, clock, duration, money, percent
from agentrun.views.pages.text import clean
from agentrun.views.tool_calls import subagent_name


def render_template(
    package: str, filters: Sequence[Callable[..., Any]], **values: object
) -> Iterator[str]:
    """Render the package's page.html, with its page.css and page.js."""
    import jinja2
    from markupsafe import Markup

    def read(name: str) -> str:
        return (
            files(package if name.startswith("page.") else __name__)
            .joinpath(name)
            .read_text("utf-8")
        )

    pages = jinja2.Environment(
        loader=jinja2.FunctionLoader(read),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: clean(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {each.__name__: each for each in (*_FILTERS, *filters)}
    script = read("page.js")
    return pages.get_template("page.html").generate(
        style=Markup(read("base.css") + read("page.css")),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        **values,
    )


def css_class(word: str) -> str:
    return word.replace(" ", "-")


_FILTERS: tuple[Callable[..., Any], ...] = (
    *(money, duration, amount, clock, percent, seconds),
    *(counted, named, subagent_name, css_class),
)
