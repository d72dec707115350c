import re
from importlib import resources

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ranklens_pipeline.config.project import load_config
from ranklens_pipeline.errors import ConfigError
from ranklens_pipeline.pipeline.metrics import checked_metrics

LEAST = "qrels: labels/*\nbaseline: {run: a.trec}\ncandidates: {run: next/*}\n"
TEMPLATE = (resources.files("ranklens_pipeline.config") / "template.yaml").read_text()
EVERYTHING = re.sub(r"(?m)^# (?=\s*-? ?[a-z_]+:( |$))", "", TEMPLATE)


def load(folder, text):
    (folder / "ranklens.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    config = load_config(folder / "ranklens.yaml")
    checked_metrics(config)
    return config


def test_paths_start_at_the_file(tmp_path):
    config = load(tmp_path, LEAST)
    assert config.qrels == (str(tmp_path / "labels" / "*"),)
    assert config.store == str(tmp_path / ".ranklens")


def test_every_comment_of_the_template_can_be_switched_on(tmp_path):
    config = load(tmp_path, EVERYTHING)
    assert config.events.rewards["purchase"] == 10
    assert config.cuts == (("device",), ("device", "locale"))
    assert len(config.alerts) == 1


def test_a_file_from_windows_reads_the_same(tmp_path):
    assert load(tmp_path, LEAST.replace("\n", "\r\n").encode("utf-8-sig")) == load(tmp_path, LEAST)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEAST + "metric: [map]", "unknown key 'metric'. Did you mean 'metrics'"),
        (LEAST + "gate: {gaurd: {}}", "gate: unknown key 'gaurd'. Did you mean 'guard'"),
        (LEAST + "metrics: [ndgc@10]", "ndcg"),
        (LEAST + "metrics: [judged@10]", "guard"),
        (LEAST + "metrics: []", "guard"),
        (LEAST + "gate: {improve: [map]}", "map"),
        (LEAST + "qrels: other", "line 4: 'qrels' is set twice"),
        (LEAST + "queries: *.csv", "line 4"),
        (LEAST + "store: s3://bucket/store", "store: give a path on a local"),
        (LEAST + "queries: https://example.com/queries.csv", "cannot be seen"),
        (LEAST + "queries: zip://queries.csv::export.zip", "cannot be seen"),
        (LEAST + "schedule: daily at six", "schedule"),
        (LEAST.replace("run: a.trec", "model: a.txt"), "features"),
        (LEAST.replace("qrels: labels/*\n", ""), "`qrels`, `events` or both"),
        ("", "baseline"),
        ("[" * 5000, "nests deeper"),
        ("a: &a [*a, *a]", "nests deeper"),
        ("#" * 1_000_001, "larger than"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load(tmp_path, text)


def test_a_secret_in_the_wrong_place_is_not_repeated(tmp_path):
    for line in ("alerts: [{slack: 'https://example.org/SECRET'}]", "alerts: [SECRET: a: b]"):
        with pytest.raises(ConfigError) as raised:
            load(tmp_path, LEAST + line)
        assert "SECRET" not in str(raised.value)


def paths_in(node, path=()):
    children = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node)
        if isinstance(node, list)
        else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from paths_in(child, (*path, key))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.dates(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=4,
)


def loads_or_is_refused(folder, text):
    try:
        return load(folder, text).baseline is not None
    except ConfigError as error:
        return bool(str(error))


@settings(max_examples=300)
@given(st.sampled_from(list(paths_in(yaml.safe_load(EVERYTHING)))), VALUES)
def test_any_value_anywhere_loads_or_is_refused(tmp_path_factory, path, value):
    node = config = yaml.safe_load(EVERYTHING)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    assert loads_or_is_refused(tmp_path_factory.getbasetemp(), yaml.safe_dump(config))


@settings(max_examples=200)
@given(st.integers(0, len(EVERYTHING)), st.integers(0, 20), st.binary(max_size=6))
def test_damaged_bytes_load_or_are_refused(tmp_path_factory, start, length, junk):
    text = EVERYTHING.encode()
    damaged = text[:start] + junk + text[start + length :]
    assert loads_or_is_refused(tmp_path_factory.getbasetemp(), damaged)
