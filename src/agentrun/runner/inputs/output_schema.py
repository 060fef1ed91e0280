"""Reads `--output-schema`, and validates the agent's answer against it. Nothing is fetched."""

import copy
import re
from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with
from regress import RegressError

from agentrun._base.text import parse_json, read_json
from agentrun.errors import Rejected, about_option
from agentrun.plugin import Failure
from agentrun.runner.inputs.schema_patterns import PATTERN_CHECKER, replace_patterns

#: The library raises the last three when a reference leads to something that is not a schema.
_BROKEN_REFERENCE = (Unresolvable, ValueError, TypeError, AttributeError)


class OutputSchema:
    @about_option("output_schema")
    def __init__(self, source: str | Mapping[str, Any]) -> None:
        where = f"--output-schema {source}" if isinstance(source, str) else "output_schema"
        schema = read_json(source, "--output-schema") if isinstance(source, str) else dict(source)
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise Rejected(f"{where} is not a JSON Schema", fix='start with {"type": "object"}')
        try:
            self._dialect = validator_for(schema, default=Draft202012Validator)
            self._dialect.check_schema(schema, PATTERN_CHECKER)  # type: ignore[call-arg]
            _subschemas(schema, where)  # finds a broken reference before the run is paid for
        except _BROKEN_REFERENCE as error:
            raise Rejected(f"{where} has a bad $id, $schema or $ref: {error}") from None
        except SchemaError as error:
            cause = f"{where} is not a valid JSON Schema at {error.json_path}: {error.message:.200}"
            raise Rejected(cause) from None
        self.schema: dict[str, Any] = schema

    def read(self, answer: str | None) -> tuple[Any, Failure | None]:
        """Return the answer as a JSON value, or the reason why it is invalid."""
        text = (answer or "").strip()
        fenced = re.fullmatch(r"```(?:json)?\n(.*)\n```", text, re.DOTALL | re.IGNORECASE)
        try:
            value = parse_json(fenced[1] if fenced else text, "the answer")
            schema = copy.deepcopy(self.schema)
            replace_patterns(_subschemas(schema, "--output-schema"), value)
            error = best_match(self._dialect(schema, registry=Registry()).iter_errors(value))
        except Rejected as invalid:
            return None, Failure("output", invalid.cause)
        except (*_BROKEN_REFERENCE, RecursionError, re.error, RegressError) as broken:
            return None, Failure("output", f"--output-schema cannot be applied: {broken!s:.200}")
        if error:
            detail = f"the answer breaks --output-schema at {error.json_path}: {error.message}"
            return None, Failure("output", detail)
        return value, None


def _subschemas(schema: dict[str, Any], where: str) -> list[dict[str, Any]]:
    """List the schema and all that it contains or refers to. Rejects a broken `$ref`."""
    dialect = specification_with(schema.get("$schema", ""), default=DRAFT202012)
    root = dialect.create_resource(schema)
    found: dict[int, dict[str, Any]] = {}
    pending: list[tuple[Resource[Any], Any]] = [(root, Registry().resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        if id(contents := resource.contents) in found:
            continue
        found[id(contents)] = contents
        if isinstance(reference := contents.get("$ref"), str):
            try:
                target = resolver.lookup(reference)
            except _BROKEN_REFERENCE:
                target = None
            if target is None or not isinstance(target.contents, dict | bool):
                cause = f"{where} refers to {reference:.100}, which it does not contain"
                raise Rejected(cause, fix="add that to its $defs")
            if isinstance(target.contents, dict):
                pending.append((dialect.create_resource(target.contents), target.resolver))
        inner = (each for each in resource.subresources() if isinstance(each.contents, dict))
        pending += ((each, resolver.in_subresource(each)) for each in inner)
    return list(found.values())
