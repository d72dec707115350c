import csv
from itertools import product
from pathlib import Path

import dagster as dg
import pytest
import yaml

import ranklens_pipeline as rl
from ranklens_pipeline.pipeline import Pipeline
from tests.pipeline.projects import (
    edit_config,
    labels_project,
    reasons,
    verdicts,
    write_labels,
    write_run,
)


def dagster_runs(config):
    with dg.DagsterInstance.from_config(str(config.parent / ".ranklens" / "dagster")) as instance:
        return instance.get_runs_count()


@pytest.mark.parametrize(
    ("baseline", "candidate", "code", "values"),
    [
        ("bm25base_p", "idst_bert_p1", 0, (0.5058, 0.7645)),
        ("idst_bert_p1", "bm25base_p", 4, (0.7645, 0.5058)),
    ],
)
def test_trec_runs_ship_one_way_and_are_blocked_the_other(
    gate, public_data, tmp_path, baseline, candidate, code, values
):
    data = public_data / "trec-dl-2019"
    config = tmp_path / "ranklens.yaml"
    settings = {
        "qrels": str(data / "qrels.dl19-passage.txt"),
        "baseline": {"run": str(data / "runs-official" / f"input.{baseline}.gz")},
        "candidates": {"run": str(data / "runs-official" / f"input.{candidate}.gz")},
    }
    config.write_text(yaml.safe_dump(settings))
    assert gate(config).code == code
    with Pipeline(config) as pipeline:
        row = pipeline.read("segment_comparison", f"input.{candidate}").rows[0]
    assert (round(row["baseline"], 4), round(row["candidate"], 4)) == values


def test_an_unchanged_gate_starts_no_run_and_is_no_new_look(gate, tmp_path):
    config = labels_project(tmp_path)
    first = gate(config)
    write_run(tmp_path / "runs" / "candidates" / "next.trec", "ideal")
    assert gate(config).json == first.json
    assert dagster_runs(config) == 1
    assert Path(first.json["rows"][0]["report"]).is_file()


def test_changed_evidence_is_a_new_look_and_changed_settings_are_not(gate, tmp_path):
    config = labels_project(tmp_path, candidate="middling")

    def look():
        return gate(config).json["rows"][0]["look"]

    assert look() == 1
    edit_config(config, gate={"guard": {"ndcg@10": 0.02}})
    assert look() == 1
    write_labels(tmp_path / "labels" / "first.csv", range(39))
    assert look() == 2
    write_run(tmp_path / "runs" / "candidates" / "next.trec", "middling", reversed(range(40)))
    assert look() == 3


def test_a_worse_file_under_the_same_name_is_judged_anew(gate, ranklens, tmp_path):
    config = labels_project(tmp_path)
    assert gate(config).code == 0
    write_run(tmp_path / "runs" / "candidates" / "next.trec", "reversed")
    assert gate(config).code == 4
    history = ranklens("history", "--config", config, "--format", "json")
    assert [row["verdict"] for row in history.json["rows"]] == ["ship", "block"]


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("runs/candidates/next.trec", "q0 Q0 best 1 nan tag\n", "next.trec"),
        ("runs/candidates/next.trec", "", "next.trec"),
        ("runs/candidates/next.trec", "other Q0 best 1 1 tag\n", "other"),
        ("labels/first.csv", "query_id,doc_id,relevance\n", "label"),
        ("labels/first.csv", None, "labels"),
        ("runs/production.trec", None, "production.trec"),
    ],
)
def test_a_bad_input_is_invalid_though_the_last_verdict_was_ship(gate, tmp_path, path, text, cause):
    config = labels_project(tmp_path)
    assert gate(config).code == 0
    (tmp_path / path).unlink() if text is None else (tmp_path / path).write_text(text)
    printed = gate(config)
    assert (printed.code, verdicts(printed)) == (3, {"next": "invalid"})
    assert cause in reasons(printed)
    assert "Traceback" not in printed.err


def test_the_same_failure_is_recorded_once_and_mending_it_ships(gate, ranklens, tmp_path):
    config = labels_project(tmp_path)
    (tmp_path / "runs" / "production.trec").unlink()
    assert gate(config).json == gate(config).json
    write_run(tmp_path / "runs" / "production.trec", "middling")
    assert gate(config).code == 0
    history = ranklens("history", "--config", config, "--format", "json").json
    assert [(row["verdict"], row["look"]) for row in history["rows"]] == [
        ("invalid", 0),
        ("ship", 1),
    ]


def test_no_candidate_is_an_error_and_not_a_success(gate, tmp_path):
    config = labels_project(tmp_path)
    assert gate(config, "--candidate", "nxt").code == 2
    (tmp_path / "runs" / "candidates" / "next.trec").unlink()
    assert gate(config).code == 3


def test_a_named_candidate_that_is_missing_is_not_passed_over(gate, tmp_path):
    named = {"run": ["runs/candidates/next.trec", "runs/candidates/other.trec"]}
    printed = gate(labels_project(tmp_path, candidates=named))
    assert (printed.code, printed.out) == (3, "")
    assert "other.trec" in printed.err


@pytest.mark.parametrize(
    ("settings", "code", "cause"),
    [
        ({"gate": None}, 1, "gate: give keys with values"),
        ({"alerts": None}, 1, "alerts: give a list"),
        ({"candidates": {"run": ""}}, 1, "empty"),
        ({"candidates": {"run": "~old.trec"}}, 3, "~old.trec"),
    ],
)
def test_a_slip_in_the_configuration_is_named(gate, tmp_path, settings, code, cause):
    printed = gate(labels_project(tmp_path, **settings))
    assert printed.code == code
    assert cause in printed.err


def test_a_folder_is_one_candidate_with_seeds(gate, tmp_path):
    config = labels_project(tmp_path)
    write_run(tmp_path / "runs" / "candidates" / "pair" / "0.trec", "ideal")
    write_run(tmp_path / "runs" / "candidates" / "pair" / "1.trec", "middling")
    assert list(verdicts(gate(config))) == ["next", "pair"]
    with Pipeline(config) as pipeline:
        gain, half = (
            pipeline.read("segment_comparison", n).rows[0]["delta"] for n in ("next", "pair")
        )
    assert half == pytest.approx(gain / 2)
    assert "pair" in (tmp_path / ".ranklens" / "overview.html").read_text()


def test_renamed_columns_and_a_users_metric_reach_the_verdict(gate, tmp_path):
    (tmp_path / "shop_metrics.py").write_text(
        "from ranklens_pipeline import register_metric\n"
        "@register_metric(bounds=(0, 1))\n"
        "def best_first(lists):\n"
        "    return lists.matrix(1)[:, 0] == 3\n"
    )
    config = labels_project(
        tmp_path,
        metrics=["shop_metrics:best_first"],
        columns={"qrels": {"query": "search", "doc": "article", "relevance": "stars"}},
    )
    labels = tmp_path / "labels" / "first.csv"
    labels.write_text(
        labels.read_text().replace("query_id,doc_id,relevance", "search,article,stars")
    )
    assert gate(config).code == 0
    with Pipeline(config) as pipeline:
        assert pipeline.read("segment_comparison", "next").rows[0]["delta"] == pytest.approx(1)


def test_a_users_suite_blocks_its_table(gate, tmp_path):
    def limit_grades(highest):
        kwargs = {"column": "relevance", "max_value": highest}
        suite = [{"type": "expect_column_values_to_be_between", "kwargs": kwargs}]
        (tmp_path / "grades.yaml").write_text(yaml.safe_dump(suite))

    config = labels_project(tmp_path, suites={"qrels": "grades.yaml"})
    limit_grades(3)
    assert gate(config).code == 0
    limit_grades(2)
    printed = gate(config)
    assert printed.code == 3
    assert "40 of 160 values differ" in reasons(printed)


def test_the_filled_in_judging_queue_settles_the_verdict(gate, tmp_path):
    config = labels_project(tmp_path)
    run = tmp_path / "runs" / "candidates" / "next.trec"
    run.write_text(
        run.read_text()
        + "".join(f"q{q} Q0 new{n} 0 {n} tag\n" for q in range(40) for n in (1, 2, 3))
    )
    first = gate(config)
    assert verdicts(first) == {"next": "inconclusive"}
    queue = Path(first.json["rows"][0]["report"]).with_name("judging_queue.csv")
    rows = list(csv.DictReader(queue.read_text(encoding="utf-8-sig").splitlines()))
    with (tmp_path / "labels" / "second.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows({**row, "relevance": 3} for row in rows)
    (tmp_path / "labels" / "unfilled.csv").write_bytes(queue.read_bytes())
    assert verdicts(gate(config)) == {"next": "ship"}


def test_gold_labels_overrule_cheap_ones(gate, tmp_path):
    config = labels_project(tmp_path, gold="gold.csv")
    flipped = {"best": 0, "good": 0, "fair": 3, "poor": 3}
    rows = [f"q{q},{doc},{grade}\n" for q in range(25) for doc, grade in flipped.items()]
    (tmp_path / "gold.csv").write_text("query_id,doc_id,relevance\n" + "".join(rows))
    assert verdicts(gate(config)) == {"next": "block"}


def test_two_gates_share_a_code_location_with_a_teams_assets(tmp_path):
    promoted = []

    @dg.asset
    def label_export():
        write_labels(tmp_path / "web" / "labels" / "first.csv")

    web = rl.build_definitions(
        labels_project(tmp_path / "web"), key_prefix="web", upstream={"label_batches": label_export}
    )
    app = rl.build_definitions(
        labels_project(tmp_path / "app", candidate="reversed"), key_prefix="app"
    )
    (tmp_path / "web" / "labels" / "first.csv").unlink()

    def promotion(prefix):
        @dg.asset(
            key_prefix=prefix,
            deps=[dg.AssetKey([prefix, "release_decision"])],
            partitions_def=dg.DynamicPartitionsDefinition(name=f"{prefix}_candidates"),
        )
        def promote_model():
            promoted.append(prefix)

        selection = dg.AssetSelection.assets(promote_model).upstream()
        job = dg.define_asset_job(f"{prefix}_release", selection)
        return dg.Definitions(assets=[promote_model], jobs=[job])

    theirs = dg.Definitions(assets=[label_export])
    merged = dg.Definitions.merge(theirs, web, app, promotion("web"), promotion("app"))
    dg.Definitions.validate_loadable(merged)
    with dg.DagsterInstance.ephemeral() as instance:
        for prefix in ("web", "app"):
            instance.add_dynamic_partitions(f"{prefix}_candidates", ["next"])
            merged.resolve_job_def(f"{prefix}_release").execute_in_process(
                partition_key="next", instance=instance, raise_on_error=False
            )
    assert promoted == ["web"]


def test_a_partition_key_cannot_leave_the_store(tmp_path):
    with Pipeline(labels_project(tmp_path)) as pipeline, pytest.raises(rl.ConfigError):
        pipeline.materialize("candidate_run", "../../outside")


def test_the_file_from_init_is_a_working_gate(ranklens, gate, tmp_path):
    config = tmp_path / "ranklens.yaml"
    assert ranklens("init", "--config", config).code == 0
    assert ranklens("init", "--config", config).code == 1
    write_labels(tmp_path / "labels" / "first.csv")
    write_run(tmp_path / "runs" / "production.trec", "reversed")
    write_run(tmp_path / "runs" / "next" / "new.trec", "ideal")
    assert verdicts(gate(config)) == {"new": "ship"}


def test_a_clicks_only_gate_keeps_the_lists_of_each_device_apart(gate, tmp_path):
    liked = {"tv": "a", "pc": "b"}
    log = ["impression_id,query_id,doc_id,position,reward,device,ts"]
    for n, (query, device, _) in enumerate(product(range(25), liked, range(10))):
        for position, doc in enumerate("ab", start=1):
            reward = int(doc == liked[device])
            log.append(f"{n},q{query},{doc},{position},{reward},{device},2026-01-01T12:00:00Z")
    (tmp_path / "log.csv").write_text("\n".join(log))
    # Averaged over devices, the two rankers would be the same.
    for name, tops in {"old": "ab", "new": "ba"}.items():
        lists = product(range(25), zip(liked, tops, strict=True))
        rows = [f"q{query},{device},{device},{doc},1\n" for query, (device, doc) in lists]
        (tmp_path / f"{name}.csv").write_text(
            "query_id,list_id,device,doc_id,rank\n" + "".join(rows)
        )
    (tmp_path / "ranklens.yaml").write_text(
        "baseline: {run: old.csv}\ncandidates: {run: new.csv}\nsegments: [device]\n"
        "events: {log: log.csv, start: 2026-01-01, end: 2026-01-01}\n"
        "offpolicy: {propensity: {table: [1, 1], measured: true}}\n"
    )
    assert verdicts(gate(tmp_path / "ranklens.yaml")) == {"new": "block"}
