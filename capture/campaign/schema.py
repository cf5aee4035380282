"""The JSON Schema of campaign files, for editors."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from leakbench.capture.campaign.fault_table import listed_rules
from leakbench.capture.campaign.layers import Directives
from leakbench.capture.campaign.libraries import Library
from leakbench.capture.campaign.tables import Firmware, Tables, Text
from leakbench.common.table import OneOrMore, listed

_SHORTHANDS: dict[str, list[JsonSchemaValue]] = {
    "Argument": [{"type": "string"}, {"type": "integer"}],
    "Layout": [{"enum": ["consecutive", "interleaved", "bit_planes", "packed"]}],
    "Rule": [{"type": "string"}],
    "Window": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}],
}
_WHOLE = {
    "if": {"anyOf": [{"required": ["extends"]}, {"required": ["partial"]}]},
    "else": {
        "required": ["firmware", "call", "data"],
        "properties": {
            "call": {"required": ["function"]},
            "data": {"additionalProperties": {"required": ["role", "type"]}},
            "devices": {"additionalProperties": {"required": ["address", "value"]}},
            "memory": {
                "properties": {key: {"required": ["start", "size"]} for key in ("flash", "ram")}
            },
        },
    },
}
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
_BOUNDS |= {"multiple_of": "multipleOf"}


class FirmwareKeys(Firmware):
    libraries: OneOrMore[Text] = []


class _File(Tables, kw_only=True):
    firmware: FirmwareKeys
    libraries: dict[str, Library] = {}


class _AsWritten(GenerateJsonSchema):
    """What a file may say, before its shorthands are expanded. TOML has no null."""

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        table = super().model_schema(schema) | {"additionalProperties": False}
        del table["title"]
        table.pop("required", None)  # another file may have the rest; see _WHOLE
        shorthands = _SHORTHANDS.get(schema["cls"].__name__)
        return {"anyOf": [table, *shorthands]} if shorthands else table

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        inner = super().function_before_schema(schema)
        is_list = schema["function"]["function"] in (listed, listed_rules)
        return {"anyOf": [inner, inner["items"]]} if is_list else inner

    def function_plain_schema(self, schema: Any) -> JsonSchemaValue:
        return {}

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        inner, default = self.generate_inner(schema["schema"]), schema.get("default")
        return inner | {"default": default} if isinstance(default, str | int | float) else inner

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def campaign_schema() -> dict[str, Any]:
    """The JSON Schema of campaign files. It checks keys and types, not how they fit together."""
    directives, schema = (
        _with_standard_bounds(TypeAdapter(table).json_schema(schema_generator=_AsWritten))
        for table in (Directives, _File)
    )
    schema["properties"] = directives["properties"] | schema["properties"]
    return {"$schema": _AsWritten.schema_dialect, "title": "leakbench campaign", **schema, **_WHOLE}


def _with_standard_bounds(node: Any) -> Any:
    """Pydantic keeps its own names for a bound that comes after a validator."""
    if isinstance(node, dict):
        return {_BOUNDS.get(key, key): _with_standard_bounds(value) for key, value in node.items()}
    return list(map(_with_standard_bounds, node)) if isinstance(node, list) else node
