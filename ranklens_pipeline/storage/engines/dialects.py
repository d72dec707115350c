"""The few fragments in which the engines' SQL differs.

Arrays count from 1. An instant is a BIGINT of microseconds since 1970 UTC, so no result depends
on a session's time zone. A lambda's argument is always called `item`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

Fragment = Callable[..., str]


class Kind(Enum):
    """A family of column types, with a pattern for the names that the engines give them."""

    LIST = r".*\[\d*\]|array[<(].*"
    STRUCT = r"(struct|row)[<(].*"
    MAP = r"map[<(].*"
    INSTANT = r"timestamp.* with time zone|timestamp_ltz"
    CLOCK = r"timestamp.*|date"
    INTEGER = r"u?(tiny|small|big|huge)?int(eger)?"
    FRACTION = r"float|real|double|decimal.*"
    BOOLEAN = r"boolean"
    TEXT = r"(var)?char.*|string"
    OTHER = r".*"

    @classmethod
    def of(cls, type_name: str) -> "Kind":
        return next(kind for kind in cls if re.fullmatch(kind.value, type_name, re.I | re.S))


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Each fragment turns SQL into SQL, but `literal` and `quote` take plain text."""

    name: str
    literal: Callable[[str], str]
    quote: Callable[[str], str]
    scans_cheaply: bool = False
    """Whether reading a table again costs less than sorting it, as it does on one machine."""
    step: Fragment = "{} AS (\n{}\n)".format
    text_type: str = "VARCHAR"
    text_array_type: str
    fraction_text: Fragment
    """(number): as 8.5, and not 8.5E0."""
    trimmed: Fragment = "nullif(trim({}), '')".format
    """(column): the text without surrounding spaces, or NULL if it is blank."""
    matches: Fragment
    """(text, pattern): whether the pattern occurs."""
    fail: Fragment
    """(message): stops the query."""
    json_key: Fragment
    """(plain key): one step of a path that starts with `$`."""
    json_field: Fragment
    """(text, path): a scalar as plain text, anything else as JSON, or NULL."""
    json_list: Fragment
    """(text): an array of what `json_field` would give for each element, or NULL."""
    split: Fragment
    members: Fragment = "{}.*".format
    """(struct): a column for each member."""
    lookup: Fragment
    """(map, key): the value, or NULL."""
    array: Fragment
    size: Fragment
    indices: Fragment
    """(array that is not empty): the array of 1 to its size."""
    element: Fragment
    """(array, index): the element, or NULL."""
    index_of: Fragment
    """(array, value): the first index, and 0 or NULL if there is none."""
    transform: Fragment = "transform({}, item -> {})".format
    transform_slots: Fragment
    """(array that is not empty, value): as `transform`, with the element's index as `slot`."""
    filter: Fragment = "filter({}, item -> {})".format
    join: Fragment = "array_join({}, {})".format
    n_distinct: Fragment
    """(array): how many different values it holds, apart from NULL."""
    collect: Fragment
    """(value, key): the aggregate array of values, ordered by key and then by value."""
    collect_pairs: Fragment
    """(key, value): an aggregate for `greatest_of` to read."""
    greatest_of: Fragment
    """(pairs, key): the greatest value that came with the key, or NULL."""
    unnesting: Fragment
    """(names of arrays of one size): what follows their table, for a row for each index."""
    unnested: Fragment = "elements.{}".format
    """(one of those names): its element in that row."""
    instant: Fragment
    """(timestamp with time zone)."""
    parse_instant: Fragment
    """(ISO text with an offset): a timestamp with time zone, or NULL."""
    clock_type: str
    clock_instant: Fragment
    """(timestamp without time zone, zone): the instant at which that zone's clocks showed it."""
    timestamp: Fragment
    """(instant): a timestamp with time zone."""
    checksum: Fragment
    """(text): an aggregate that does not depend on the order of rows."""


def _ansi_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _ansi_quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _spark_literal(text: str) -> str:
    # Spark reads backslashes as escapes, and substitutes ${variables} even inside literals.
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("${", "$\\u007B") + "'"


DUCKDB = Dialect(
    name="duckdb",
    literal=_ansi_literal,
    quote=_ansi_quote,
    scans_cheaply=True,
    # Left to itself, DuckDB would store every step that is read twice, arrays and all.
    step="{} AS NOT MATERIALIZED (\n{}\n)".format,
    text_array_type="VARCHAR[]",
    fraction_text="CAST({} AS VARCHAR)".format,
    # Looking at both ends is three times as fast as trimming.
    trimmed="CASE WHEN {0} < '!' OR {0} LIKE '% ' THEN nullif(trim({0}), '') ELSE {0} END".format,
    matches="regexp_matches({}, {})".format,
    fail="error({})".format,
    json_key='."{}"'.format,
    json_field="TRY(json_extract_string({}, {}))".format,
    # The cast reads lists as Python and DuckDB print them: ['a', 'b'] and [a, b]. It would take a
    # no-break space after a comma to be part of the next id.
    json_list=(
        "CASE WHEN json_valid({0}) THEN json_extract_string({0}, '$[*]') "
        "WHEN {0} LIKE '%,%' OR {0} NOT LIKE '% %' "
        r"THEN TRY_CAST(regexp_replace({0}, ',\pZ+', ', ', 'g') AS VARCHAR[]) END"
    ).format,
    split="string_split({}, {})".format,
    members="unnest({})".format,
    lookup="map_extract_value({}, {})".format,
    array="[{}]".format,
    size="len({})".format,
    indices="generate_series(1, len({}))".format,
    element="({})[{}]".format,
    index_of="list_position({}, {})".format,
    transform="list_transform({}, lambda item: {})".format,
    transform_slots="list_transform({}, lambda item, slot: {})".format,
    filter="list_filter({}, lambda item: {})".format,
    join="array_to_string({}, {})".format,
    n_distinct="list_unique({})".format,
    collect="list_transform(list_sort(list(({1}, {0}))), lambda item: item[2])".format,
    collect_pairs=(
        "struct_pack(keys := list_transform(list(({0}, {1})), lambda pair: pair[1]), "
        "vals := list_transform(list(({0}, {1})), lambda pair: pair[2]))"
    ).format,
    greatest_of=(
        "CASE WHEN list_contains({0}.keys, {1}) THEN list_aggregate(list_transform({0}.keys, "
        "lambda other, nth: CASE WHEN other = {1} THEN {0}.vals[nth] END), 'max') END"
    ).format,
    unnesting="".format,
    unnested="unnest({})".format,
    instant="epoch_us({})".format,
    parse_instant="TRY_CAST({} AS TIMESTAMPTZ)".format,
    clock_type="TIMESTAMP",
    clock_instant=lambda clock, zone: (
        f"epoch_us({clock})" if zone == "'UTC'" else f"epoch_us(timezone({zone}, {clock}))"
    ),
    timestamp="make_timestamptz({})".format,
    checksum="sum(hash({}))".format,
)

SPARK = Dialect(
    name="spark",
    literal=_spark_literal,
    quote=lambda name: "`" + name.replace("`", "``") + "`",
    text_type="STRING",
    text_array_type="ARRAY<STRING>",
    fraction_text="CAST({} AS STRING)".format,
    matches="regexp_like({}, {})".format,
    fail="raise_error({})".format,
    json_key="['{}']".format,
    json_field="get_json_object({}, {})".format,
    json_list="from_json({}, 'array<string>')".format,
    split=r"split({}, concat('\\Q', {}, '\\E'))".format,
    lookup="try_element_at({}, {})".format,
    array="array({})".format,
    size="array_size({})".format,
    indices="sequence(1, array_size({}))".format,
    element="try_element_at({}, CAST({} AS INT))".format,
    index_of="array_position({}, {})".format,
    transform_slots="zip_with({0}, sequence(1, array_size({0})), (item, slot) -> {1})".format,
    n_distinct="array_size(array_distinct(array_compact({})))".format,
    collect="transform(sort_array(collect_list(struct({1} k, {0} v))), item -> item.v)".format,
    collect_pairs="collect_list(struct({} k, {} v))".format,
    greatest_of="array_max(transform({}, pair -> if(pair.k = {}, pair.v, NULL)))".format,
    unnesting="LATERAL VIEW inline(arrays_zip({0})) elements AS {0}".format,
    instant="unix_micros({})".format,
    parse_instant="TRY_CAST({} AS TIMESTAMP_LTZ)".format,
    clock_type="TIMESTAMP_NTZ",
    clock_instant=(
        "timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', convert_timezone({1}, 'UTC', {0}))"
    ).format,
    timestamp="timestamp_micros({})".format,
    checksum="sum(CAST(xxhash64({}) AS DECIMAL(38, 0)))".format,
)

_TRINO_JSON_TEXT = "coalesce(TRY_CAST({0} AS VARCHAR), nullif(json_format({0}), 'null'))".format
_TRINO_INSTANT = "CAST(round(to_unixtime({}) * 1e6) AS BIGINT)".format

TRINO = Dialect(
    name="trino",
    literal=_ansi_literal,
    quote=_ansi_quote,
    text_array_type="ARRAY(VARCHAR)",
    fraction_text="format('%s', {})".format,
    matches="regexp_like({}, {})".format,
    fail="fail({})".format,
    json_key='["{}"]'.format,
    json_field=lambda text, path: _TRINO_JSON_TEXT(f"TRY(json_extract({text}, {path}))"),
    json_list=lambda text: (
        f"transform(TRY(CAST(json_parse({text}) AS ARRAY(JSON))), e -> {_TRINO_JSON_TEXT('e')})"
    ),
    split="split({}, {})".format,
    lookup="element_at({}, {})".format,
    array="ARRAY[{}]".format,
    size="cardinality({})".format,
    indices="sequence(1, cardinality({}))".format,
    element="element_at({}, {})".format,
    index_of="array_position({}, {})".format,
    transform_slots="zip_with({0}, sequence(1, cardinality({0})), (item, slot) -> {1})".format,
    n_distinct="cardinality(array_distinct(filter({}, item -> item IS NOT NULL)))".format,
    collect="array_agg({0} ORDER BY {1}, {0})".format,
    collect_pairs="multimap_agg({}, {})".format,
    greatest_of="array_max(element_at({}, {}))".format,
    unnesting="CROSS JOIN UNNEST({0}) AS elements ({0})".format,
    instant=_TRINO_INSTANT,
    parse_instant="TRY_CAST({} AS TIMESTAMP(6) WITH TIME ZONE)".format,
    clock_type="TIMESTAMP(6)",
    clock_instant=lambda clock, zone: _TRINO_INSTANT(f"TRY(with_timezone({clock}, {zone}))"),
    timestamp="from_unixtime_nanos({} * 1000)".format,
    checksum="to_hex(checksum({}))".format,
)

DIALECTS = {dialect.name: dialect for dialect in (DUCKDB, SPARK, TRINO)}
