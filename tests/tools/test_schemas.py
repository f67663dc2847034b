"""Schemas as providers are sent them, and arguments as tools get them."""

import json
from datetime import date
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from langchain_google_genai._function_utils import convert_to_genai_function_declarations
from pydantic import BaseModel

from everthread.tools.schemas import TYPES, conformed, portable
from everthread.tools.tool import Tool

NAMES = st.sampled_from(["a", "b", "type", "items"])
SCALARS = st.none() | st.booleans() | st.integers(-9, 9) | st.sampled_from(["", "5", "a", 1.5])
VALUES = st.recursive(SCALARS, lambda x: st.lists(x) | st.dictionaries(NAMES, x), max_leaves=5)
PARTS = st.recursive(
    st.sampled_from([True, {}, {"$ref": "#"}, {"$ref": "#/properties/a"}, {"$ref": "#/gone"}])
    | st.fixed_dictionaries({"type": st.sampled_from(TYPES)}),
    lambda part: st.fixed_dictionaries(
        {},
        optional={
            "type": st.sampled_from([*TYPES, "any", ["string", "null"], ["array", "integer"]]),
            "properties": st.dictionaries(NAMES, part, max_size=2),
            "required": st.just(True) | st.lists(NAMES, max_size=2),
            "items": part | st.lists(part, max_size=2),
            "enum": st.lists(SCALARS, max_size=3),
            "minLength": st.sampled_from([1, -1, 1.5, "1"]),
            "minimum": SCALARS,
            "description": SCALARS,
            **dict.fromkeys(("anyOf", "oneOf", "allOf"), st.lists(part, max_size=2)),
        },
    ),
    max_leaves=6,
)
SCHEMAS = st.dictionaries(NAMES, PARTS, max_size=3).map(lambda each: {"properties": each})


def parts_of(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    for each in inner + ([schema["items"]] if "items" in schema else []):
        yield from parts_of(each)


@given(SCHEMAS)
def test_a_schema_is_sent_only_as_every_provider_takes_it(schema):
    tool = Tool("t", "", schema, None)
    if not tool.is_portable:
        return
    sent = tool.schema["function"]["parameters"]
    Draft202012Validator.check_schema(sent)
    convert_to_genai_function_declarations([tool.schema])
    assert sent["type"] == "object" and not sent.keys() & {"anyOf", "oneOf", "allOf", "enum"}
    for part in parts_of(sent):
        assert "$ref" not in part and (part.get("type") != "array" or "items" in part)
        assert set(part.get("required", ())) <= set(part.get("properties", ()))


def test_a_typed_function_keeps_what_its_signature_says():
    class Guest(BaseModel):
        name: str

    def book(day: date, guests: list[Guest], floor: Literal[1, 2], extra: dict[str, int]): ...

    assert Tool.of(book).schema["function"]["parameters"]["properties"] == {
        "day": {"type": "string", "description": "(format: date)"},
        "guests": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {"name": {"type": "string"}},
                "required": ["name"],
            },
        },
        "floor": {"type": "integer", "description": "(one of [1, 2])"},
        "extra": {"type": "object", "description": "(a JSON object)"},
    }


@pytest.mark.parametrize(
    ("name", "schema"),
    [
        ("1st", {}),
        ("a" * 65, {}),
        ("t", {"properties": {"child": {"$ref": "#"}}}),
        ("t", {"oneOf": [{"properties": {"id": {}}}, {"properties": {"url": {}}}]}),
    ],
)
def test_what_cannot_be_said_to_every_provider_is_not_cut_down(name, schema):
    assert portable(name, schema) is None


INTEGER, TEXT = {"type": "integer"}, {"type": "string"}
ABSENT = object()


@pytest.mark.parametrize(
    ("part", "written", "meant"),
    [
        (INTEGER, " 5", 5),
        (INTEGER, "5.0", 5),
        (INTEGER, 5.0, 5),
        (INTEGER, "5.5", "5.5"),
        (INTEGER, "five", "five"),
        (INTEGER, True, True),
        (INTEGER, None, ABSENT),
        (INTEGER, "", ABSENT),
        ({"type": "number"}, "-2.5", -2.5),
        ({"type": "number"}, "1e999", "1e999"),
        ({"type": "boolean"}, "False", False),
        (TEXT, 7, "7"),
        (TEXT, "007", "007"),
        (TEXT, "", ""),
        ({}, "5", "5"),
        ({"anyOf": [INTEGER, TEXT]}, "5", "5"),
        ({"type": ["integer", "null"]}, "5", 5),
        ({"type": ["string", "null"]}, None, None),
        ({"enum": [1, 2]}, "2", 2),
        ({"$ref": "#/$defs/count"}, "5", 5),
        ({"type": "array", "items": INTEGER}, '["1", 2]', [1, 2]),
        ({"type": "array", "prefixItems": [TEXT, INTEGER]}, [1, "2"], ["1", 2]),
        ({"properties": {"n": INTEGER, "m": TEXT}}, '{"n": "1", "m": null}', {"n": 1}),
        ({"type": "object", "additionalProperties": INTEGER}, {"k": "1"}, {"k": 1}),
    ],
)
def test_an_argument_gets_its_type_where_it_can_mean_one_thing(part, written, meant):
    schema = {"type": "object", "properties": {"x": part}, "$defs": {"count": INTEGER}}
    expected = {} if meant is ABSENT else {"x": meant}
    assert json.dumps(conformed({"x": written}, schema)) == json.dumps(expected)


def test_null_for_a_required_argument_is_left_for_the_tool_to_refuse():
    assert conformed({"x": None}, {"properties": {"x": TEXT}, "required": ["x"]}) == {"x": None}


@given(SCHEMAS, st.dictionaries(NAMES, VALUES))
def test_no_schema_or_argument_fails_the_turn_and_a_second_pass_changes_nothing(schema, arguments):
    once = conformed(arguments, schema)
    assert json.dumps(conformed(once, schema)) == json.dumps(once)


def test_a_schema_that_multiplies_itself_is_given_up_on():
    again = [{"$ref": "#/properties/x"}] * 20
    for key in ("anyOf", "allOf"):
        schema = {"properties": {"x": {key: again}}}
        assert conformed({"x": "5"}, schema) == {"x": "5"} and portable("t", schema) is None


def test_arguments_nested_past_all_reason_are_passed_on_as_they_are():
    deep = json.loads("[" * 500 + "]" * 500)
    schema = {"properties": {"x": {"type": "array", "items": {"$ref": "#/properties/x"}}}}
    assert conformed({"x": deep}, schema)["x"] is deep
