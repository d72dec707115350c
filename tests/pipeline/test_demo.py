import json

import dagster as dg
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ranklens_pipeline as rl
from ranklens_pipeline.pipeline import Pipeline
from ranklens_pipeline.storage.decisions import read_decisions
from ranklens_pipeline.storage.store import Store
from tests.pipeline.projects import copy_project, edit_config, reasons, verdicts


@pytest.fixture
def shop(demo, tmp_path):
    return copy_project(demo / "ranklens.yaml", tmp_path / "shop")


def feedback_days(config):
    return sorted((config.parent / "events" / "feedback").iterdir())


def break_request_ids(path):
    table = pq.read_table(path)
    ids = [f"lost-{i}" if i % 3 == 0 else v for i, v in enumerate(table["request_id"].to_pylist())]
    index = table.column_names.index("request_id")
    pq.write_table(table.set_column(index, "request_id", pa.array(ids)), path)


def run_alone(config, tables, candidate="better"):
    """Materialise some assets and nothing upstream, as a user can in the UI."""
    definitions = rl.build_definitions(config)
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("ranklens_candidates", [candidate])
        return definitions.resolve_job_def("ranklens_gate").execute_in_process(
            asset_selection=[dg.AssetKey(table) for table in tables],
            partition_key=candidate,
            instance=instance,
            raise_on_error=False,
        )


def failed_checks(config):
    with dg.DagsterInstance.from_config(str(config.parent / ".ranklens" / "dagster")) as instance:
        evaluations = [
            entry.dagster_event.event_specific_data
            for run in instance.get_runs()
            for entry in instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        ]
    return {(e.asset_key.path[-1], e.check_name): e for e in evaluations if not e.passed}


def test_the_demo_ships_blocks_and_cannot_tell(ranklens, demo):
    printed = ranklens("demo", demo, "--format", "json")
    assert printed.code == 0
    assert verdicts(printed) == {
        "better": "ship",
        "lookalike": "inconclusive",
        "mobile_regression": "block",
    }
    assert "device=mobile" in printed.json["rows"][-1]["reasons"][0]
    assert "review_score" in printed.json["rows"][-1]["next_steps"][-1]


def test_a_block_outranks_an_inconclusive_in_the_exit_code(gate, demo):
    assert gate(demo / "ranklens.yaml").code == 4
    assert gate(demo / "ranklens.yaml", "--candidate", "lookalike").code == 5
    assert gate(demo / "ranklens.yaml", "--candidate", "better").code == 0


def test_the_asset_and_the_notebook_give_the_same_numbers(demo):
    with Pipeline(demo) as pipeline:
        stored = pipeline.read("segment_comparison", "mobile_regression")
        config = pipeline.config
    direct = rl.compare(
        demo / "runs" / "production.trec",
        demo / "runs" / "candidate.trec",
        demo / "labels",
        config.metrics,
        by=config.cuts,
        queries=demo / "queries.csv",
    )
    assert stored.rows == direct.rows


def test_the_catalog_answers_sql(demo):
    with duckdb.connect(demo / ".ranklens" / "catalog.duckdb", read_only=True) as catalog:
        days = catalog.sql('SELECT count(DISTINCT "partition") FROM impression_log').fetchall()
        compared = catalog.sql('SELECT DISTINCT "partition" FROM segment_comparison').fetchall()
    assert days == [(14,)]
    assert sorted(compared) == [("better",), ("lookalike",), ("mobile_regression",)]


def test_broken_request_ids_on_the_newest_day_make_the_verdict_invalid(gate, shop):
    break_request_ids(feedback_days(shop)[-1])
    printed = gate(shop, "--candidate", "better")
    assert (printed.code, verdicts(printed)) == (3, {"better": "invalid"})
    assert "2025-09-14" in reasons(printed)
    check = failed_checks(shop)["impression_log", "drop_counts"]
    assert {"remedy", "evidence", "sample_rows"} <= check.metadata.keys()

    # The good version of that day is still in the store, and must not stand in.
    for tables in (["offpolicy_estimates", "release_decision"], ["release_decision"]):
        assert not run_alone(shop, tables).success
    records, _ = read_decisions(Store(shop.parent / ".ranklens"))
    assert [r.verdict for r in records if r.candidate == "better"] == ["ship", "invalid"]


def test_an_older_failed_day_is_left_out_and_named(gate, shop):
    break_request_ids(feedback_days(shop)[6])
    printed = gate(shop, "--candidate", "better")
    assert verdicts(printed) == {"better": "ship"}
    with Pipeline(shop) as pipeline:
        history = pipeline.read("click_history")
    assert len(history.days) == 13
    assert "2025-09-07 is left out" in history.notes[0]


def test_more_than_a_fifth_of_the_days_failing_is_invalid(gate, shop):
    edit_config(shop, events={"lookback": 4})
    break_request_ids(feedback_days(shop)[-3])
    printed = gate(shop, "--candidate", "better")
    assert printed.code == 3
    assert "1 of 4 days failed (2025-09-12)" in reasons(printed)


def test_events_that_stopped_arriving_are_invalid(gate, shop):
    edit_config(shop, events={"end": "2025-09-16"})
    printed = gate(shop, "--candidate", "better")
    assert printed.code == 3
    assert "2025-09-16" in reasons(printed)


def test_a_tiny_propensity_fails_the_weights_check(gate, shop):
    edit_config(shop, offpolicy={"propensity": {"table": [1, 0.6, 0.4, 0.00001, *[0.2] * 6]}})
    printed = gate(shop, "--candidate", "better")
    assert (printed.code, verdicts(printed)) == (3, {"better": "invalid"})
    assert ("offpolicy_estimates", "weights") in failed_checks(shop)
    result = run_alone(shop, ["release_decision"])
    assert not result.success
    assert not result.get_asset_check_evaluations()[0].passed


def test_late_events_make_only_their_days_stale(shop):
    newest = feedback_days(shop)[-1]
    late = pq.read_table(feedback_days(shop)[2]).slice(100, 5)
    pq.write_table(late, newest.with_name("late.parquet"))
    with Pipeline(shop) as pipeline:
        stale = pipeline.stale_days()
    assert "2025-09-03" in stale
    assert len(stale) <= 3
    assert rl.automation.run_days(shop) == stale
    assert rl.automation.run_days(shop) == []


def test_clicks_alone_make_a_gate(gate, shop):
    edit_config(shop, qrels=None, gate=None)
    printed = gate(shop, "--candidate", "better")
    assert verdicts(printed) == {"better": "ship"}
    keys = {key.path[-1] for key in rl.build_definitions(shop).resolve_all_asset_keys()}
    assert "offpolicy_estimates" in keys
    assert keys.isdisjoint({"qrels", "segment_comparison", "explanations"})


def test_labels_and_clicks_are_guarded_together(gate, shop):
    edit_config(shop, gate={"guard": {"ndcg@10": 0.02, "mrr@10": 0.02, "reward": "1%"}})
    printed = gate(shop, "--candidate", "mobile_regression")
    assert verdicts(printed) == {"mobile_regression": "block"}
    record = read_decisions(Store(shop.parent / ".ranklens"))[0][-1]
    assert {guard["metric"] for guard in record.guards} == {"ndcg@10", "mrr@10", "reward"}


def test_a_model_against_a_run_file_is_restricted_to_the_features(gate, shop):
    run = shop.parent / "runs" / "production.trec"
    run.write_text(run.read_text() + "q000 Q0 elsewhere 0 1e9 production\n")
    edit_config(shop, baseline=None, events=None, gate=None)
    edit_config(shop, baseline={"run": "runs/production.trec"})
    printed = gate(shop, "--candidate", "better")
    assert verdicts(printed) == {"better": "ship"}
    with Pipeline(shop) as pipeline:
        assert "1 of the baseline's" in pipeline.read("segment_comparison", "better").notes[0]


@pytest.mark.parametrize("without", ["events", "qrels"])
def test_features_that_lack_the_baselines_best_documents_are_invalid(gate, shop, without):
    lines = (shop.parent / "runs" / "production.trec").read_text().splitlines()
    best = {(query, doc) for query, _, doc, rank, *_ in map(str.split, lines) if int(rank) <= 5}
    features = pq.read_table(shop.parent / "features.parquet")
    pairs = zip(features["query_id"].to_pylist(), features["doc_id"].to_pylist(), strict=True)
    kept = features.filter([pair not in best for pair in pairs])
    pq.write_table(kept, shop.parent / "features.parquet")
    edit_config(shop, baseline=None, gate=None, **{without: None})
    edit_config(shop, baseline={"run": "runs/production.trec"})
    printed = gate(shop, "--candidate", "lookalike")
    assert verdicts(printed) == {"lookalike": "invalid"}
    assert "Export features for the run's documents" in reasons(printed)


def test_a_feature_that_turned_null_is_invalid(gate, shop):
    path = shop.parent / "features.parquet"
    table = pq.read_table(path)
    index = table.column_names.index("review_score")
    pq.write_table(
        table.set_column(index, "review_score", pa.nulls(len(table), pa.float64())), path
    )
    printed = gate(edit_config(shop, events=None, gate=None), "--candidate", "better")
    assert printed.code == 3
    assert "review_score" in reasons(printed)


def test_every_asset_describes_itself_in_the_ui(demo):
    graph = rl.build_definitions(demo).resolve_asset_graph()
    with dg.DagsterInstance.from_config(str(demo / ".ranklens" / "dagster")) as instance:
        for node in graph.asset_nodes:
            assert node.description
            assert node.kinds
            assert node.group_name != "default"
            if node.is_materializable:
                metadata = instance.get_latest_materialization_event(
                    node.key
                ).asset_materialization.metadata
                assert {"dagster/row_count", "dagster/column_schema", "preview"} <= metadata.keys()
                if node.key.path[-1] in ("segment_comparison", "release_decision"):
                    assert "data:image/svg" in metadata["preview"].value


def test_a_decision_records_how_to_repeat_it(demo):
    (path,) = (demo / ".ranklens" / "decisions" / "better").glob("*/decision.json")
    record = json.loads(path.read_text())
    assert record["settings"]["seed"] == 0
    assert record["settings"]["gate"]["improve"]
    assert {"code", "evidence", "qrels", "candidate_run"} <= record["fingerprints"].keys()


def test_the_demo_does_not_write_into_a_folder_with_other_files(ranklens, tmp_path):
    (tmp_path / "ranklens.yaml").write_text("mine")
    printed = ranklens("demo", tmp_path)
    assert printed.code == 2
    assert (tmp_path / "ranklens.yaml").read_text() == "mine"
