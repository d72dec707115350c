import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import ranklens_pipeline as rl
from tests.offpolicy.worlds import World


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, world = tmp_path_factory.mktemp("offpolicy"), World(10, 6)
    old, new = world.ranker(1), world.ranker(0)
    log = world.log(old, 3000, jitter=2).table
    pyarrow.parquet.write_table(log, folder / "log.parquet")
    renamed = log.rename_columns({"doc_id": "sku", "reward": "clicked", "position": "slot"})
    for name, table in {
        "renamed": renamed,
        "still": world.log(old, 300, jitter=0).table,
        "old": old.table,
        "new": new.table,
        "features": world.features,
        "queries": pa.table({"query_id": range(10), "kind": ["a", "b"] * 5}),
    }.items():
        pyarrow.csv.write_csv(table, folder / f"{name}.csv")
    return folder


@pytest.fixture
def offpolicy(ranklens, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda line, log="log.parquet": ranklens("offpolicy", "--log", log, *line.split())


def test_the_command_gives_the_numbers_of_the_library(offpolicy):
    printed = offpolicy(
        "--run new.csv --baseline old.csv --eta 1 --clip 4 --discount top@3 --format json "
        "--queries queries.csv --segments kind --features features.csv"
    )
    expected = rl.estimate(
        "log.parquet", "new.csv", rl.Propensity.power(1), baseline="old.csv", clip=4,
        discount="top@3", queries="queries.csv", by="kind", features="features.csv",
    )  # fmt: skip
    assert printed.code == 0
    assert len(expected.rows) == 12
    for got, wanted in zip(printed.json["rows"], expected.rows, strict=True):
        assert got.pop("segment") == wanted.pop("segment")
        assert got == pytest.approx(wanted)
    assert printed.json["counts"]["propensity"] == "given as eta 1"


def test_a_run_with_a_list_per_device_is_not_averaged_over_devices(ranklens, tmp_path):
    log, run = tmp_path / "log.csv", tmp_path / "run.csv"
    log.write_text(
        "impression_id,query_id,doc_id,position,reward,device\n"
        "1,q,a,1,1,tv\n1,q,b,2,0,tv\n2,q,a,1,1,pc\n2,q,b,2,0,pc\n"
    )
    run.write_text("query_id,list_id,device,doc_id,rank\nq,1,tv,a,1\nq,2,pc,b,1\n")
    options = "--eta 1 --segments device --estimators ips --format json"
    rows = ranklens("offpolicy", "--log", log, "--run", run, *options.split()).json["rows"]
    assert {row["segment"].get("device"): row["value"] for row in rows} == {
        None: 0.5,
        "tv": 1,
        "pc": 0,
    }


def test_columns_can_be_renamed(offpolicy):
    line = "--run new.csv --format json"
    renames = "--doc-column sku --reward-column clicked --position-column slot"
    usual, renamed = offpolicy(line), offpolicy(f"{line} {renames}", log="renamed.csv")
    assert renamed.json["rows"][0]["value"] == pytest.approx(usual.json["rows"][0]["value"])
    assert "estimated by intervention harvesting" in usual.err


def test_degenerate_weights_exit_with_3(offpolicy):
    line = "--run new.csv --propensities 1 0.5 0.00001"
    refused, seen = offpolicy(line), offpolicy(f"{line} --allow-degenerate")
    assert (refused.code, refused.out, seen.code) == (3, "", 3)
    assert "position 3" in refused.err
    assert "policy_aware" in seen.out


def test_a_still_log_needs_a_given_curve(offpolicy):
    refused = offpolicy("--run new.csv", log="still.csv")
    assert refused.code == 3
    assert "unidentifiable" in refused.err
    assert offpolicy("--run new.csv --eta 1", log="still.csv").code == 0


@pytest.mark.parametrize(
    ("line", "column", "n_rows"),
    [
        ("--show propensities --method em", "propensity", 6),
        ("--show propensities --curve-by kind --queries queries.csv --depth 3", "propensity", 6),
        ("--show click-models", "log_likelihood", 2),
        ("--show sensitivity --run new.csv --click-model cascade", "ess", None),
        ("--show weights --run new.csv", "n_rows", None),
    ],
)
def test_other_tables(offpolicy, line, column, n_rows):
    rows = offpolicy(f"{line} --format json").json["rows"]
    assert column in rows[0]
    assert n_rows in (None, len(rows))


def test_printed_labels_are_qrels(offpolicy, ranklens, tmp_path):
    (tmp_path / "clicks.csv").write_text(offpolicy("--show labels --eta 1 --format csv").out)
    scores = rl.evaluate("new.csv", tmp_path / "clicks.csv", ["ndcg@5"])
    assert scores.rows[0]["value"] > 0.95


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--run new.csv --eta -1",
        "--run new.csv --eta nan",
        "--run new.csv --depth 0",
        "--run new.csv --seed -1",
        "--run new.csv --eta 0 --click-model cascade",
        "--run new.csv --method regression_em",
        "--run new.csv --policy uniform",
        "--run new.csv --show labels",
    ],
)
def test_senseless_flags_exit_with_2(offpolicy, line):
    assert offpolicy(line).code == 2


def test_open_bandit(offpolicy, public_data):
    logs = public_data / "open-bandit" / "bts"
    uniform = offpolicy("--policy uniform --format json", log=logs / "all" / "all.csv.gz")
    assert uniform.json["rows"][0]["value"] == pytest.approx(0.0023596, abs=5e-8)
    assert offpolicy("--policy uniform", log=logs / "women" / "women.csv.gz").code == 3
