"""`--output-schema`: reads the schema, and holds the agent's answer to it. Nothing is fetched."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from agentrun._base.text import parse_json, read_json
from agentrun.errors import Rejected
from agentrun.plugin import Failure

#: The library raises the last three where a step leads into something that is no schema.
_BROKEN_REFERENCE = (Unresolvable, ValueError, TypeError, AttributeError)


class OutputSchema:
    def __init__(self, source: str | Mapping[str, Any]) -> None:
        where = f"--output-schema {source}" if isinstance(source, str) else "output_schema"
        schema = read_json(source, "--output-schema") if isinstance(source, str) else dict(source)
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise Rejected(f'{where} is no JSON Schema; write one, as {{"type": "object"}}')
        try:
            dialect = validator_for(schema, default=Draft202012Validator)
            dialect.check_schema(schema)
            root = Resource.from_contents(schema, default_specification=DRAFT202012)
            dangling = list(_dangling(root, Registry().resolver_with_root(root)))
        except ValueError as error:
            raise Rejected(f"{where} has a bad $id or $schema: {error}; correct it") from None
        except SchemaError as error:
            raise Rejected(
                f"{where} is no valid JSON Schema at {error.json_path}: {error.message:.200}; "
                "correct it"
            ) from None
        for reference in dangling:
            raise Rejected(
                f"{where} refers to {reference:.100}, which it does not hold; "
                "put that into its $defs"
            )
        self.schema: dict[str, Any] = schema
        self._validator = dialect(schema, registry=Registry())

    def read(self, answer: str | None) -> tuple[Any, Failure | None]:
        """The answer as a JSON value, or why it will not do."""
        text = (answer or "").strip()
        fenced = re.fullmatch(r"```(?:json)?\n(.*)\n```", text, re.DOTALL | re.IGNORECASE)
        try:
            value = parse_json(fenced[1] if fenced else text, "the answer")
            error = best_match(self._validator.iter_errors(value))
        except Rejected as invalid:
            return None, Failure("output", invalid.cause)
        except (*_BROKEN_REFERENCE, RecursionError) as broken:
            return None, Failure("output", f"--output-schema cannot be applied: {broken!s:.200}")
        if error:
            detail = f"the answer breaks --output-schema at {error.json_path}: {error.message}"
            return None, Failure("output", detail)
        return value, None


def _dangling(schema: Resource[Any], resolver: Any) -> Iterator[str]:
    """Each `$ref` that leads nowhere, which would otherwise show only once the run is paid for."""
    reference = schema.contents.get("$ref") if isinstance(schema.contents, dict) else None
    if isinstance(reference, str):
        try:
            target = resolver.lookup(reference).contents
        except _BROKEN_REFERENCE:
            target = None
        if not isinstance(target, dict | bool):
            yield reference
    for inner in schema.subresources():
        if isinstance(inner.contents, dict):
            yield from _dangling(inner, resolver.in_subresource(inner))
