"""Unjudged documents: the second opinion, the queue, and the way back as a label batch."""

import csv
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import ranklens_pipeline as rl
from benchmarks.simulated_comparisons import hide_new_documents, labelled_decision, labels_to_ship
from ranklens_pipeline.gate import Verdict, impute_unjudged, judging_queue
from ranklens_pipeline.labels import review_batches
from ranklens_pipeline.metrics import ranked


def run_of(lists):
    return {query: {doc: -rank for rank, doc in enumerate(docs)} for query, docs in lists.items()}


def fill_in(path, grade_of):
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([header, *([*row[:-1], grade_of(row)] for row in rows)])
    return header, rows


def test_one_label_reverses_a_comparison():
    labels, old, new = {"q": {"a": 1, "b": 1, "c": 0}}, run_of({"q": "ab"}), run_of({"q": "xa"})
    (before,) = rl.compare(old, new, labels, ["ndcg@2"]).rows
    (after,) = rl.compare(old, new, rl.merge_qrels(labels, {"q": {"x": 3}}), ["ndcg@2"]).rows
    figures = [row[side] for row in (before, after) for side in ("baseline", "candidate")]
    assert figures == pytest.approx([1, 0.3869, 0.4492, 1], abs=5e-5)
    assert judging_queue(old, new, labels, ["ndcg@2"]).rows[0]["doc_id"] == "x"


class TestImputing:
    def test_grades_come_from_the_judged_documents_in_either_top(self):
        # The far-off zeros are no donors, so x is relevant two times in three.
        labels = {"q": {"a": 1, "b": 1, "c": 0, "far": 0, "off": 0}}
        imputed = impute_unjudged(
            run_of({"q": "ab"}), run_of({"q": "xc"}), labels, ["p@2", "judged@2"]
        )
        assert [row["candidate"] for row in imputed.rows] == pytest.approx([2 / 3 / 2, 0.5])

    def test_a_drawn_grade_enters_the_ideal_ranking(self):
        labels, old, new = {"q": {"a": 1, "z": 0}}, run_of({"q": "a"}), run_of({"q": "xa"})
        (row,) = impute_unjudged(old, new, labels, ["ndcg@2"]).rows
        assert (row["baseline"], row["candidate"]) == pytest.approx((1 / (1 + 1 / np.log2(3)), 1))

    def test_both_rankers_get_the_same_draw(self):
        run = run_of({"q": "xaybz"})
        (row,) = impute_unjudged(run, [run, run], {"q": {"a": 3, "b": 0}}, ["ndcg@10"]).rows
        assert (row["delta"], row["ties"]) == (0, 1)

    def test_row_order_changes_nothing(self):
        rng = np.random.default_rng(0)
        labels = {f"q{i}": {doc: int(rng.integers(4)) for doc in "abcde"} for i in range(30)}
        old, new = (
            run_of({query: rng.permutation(list("abcdexyz")).tolist() for query in labels})
            for _ in "on"
        )
        backwards = [
            {q: dict(reversed(docs.items())) for q, docs in reversed(given.items())}
            for given in (old, new, labels)
        ]
        metrics = ["ndcg@5", "map"]
        assert (
            impute_unjudged(*backwards, metrics).rows
            == impute_unjudged(old, new, labels, metrics).rows
        )
        assert (
            judging_queue(*backwards, metrics).rows == judging_queue(old, new, labels, metrics).rows
        )

    def test_gold_labels_are_redrawn_too(self):
        cheap = {query: {"a": 1, "x": 1, "z": 0} for query in "pqrs"}
        old, new = (run_of(dict.fromkeys(cheap, docs)) for docs in ("a", "xa"))
        gold = {query: {"a": 1, "z": 0} for query in "pq"}
        assert rl.compare(old, new, cheap, ["mrr"], gold=gold).rows[0]["delta"] == -0.5
        assert impute_unjudged(old, new, cheap, ["mrr"], gold=gold).rows[0]["delta"] == 0

    @pytest.mark.parametrize(
        ("labels", "settings"),
        [({"a": 1}, {}), ({"a": 1, "z": 0}, {"labels_complete": True}), ({"a": 1, "x": 0}, {})],
        ids=["only relevant", "declared complete", "all judged"],
    )
    def test_there_is_no_second_opinion(self, labels, settings):
        old, new = run_of({"q": "a"}), run_of({"q": "xa"})
        assert impute_unjudged(old, new, {"q": labels}, ["mrr"], settings=settings) is None

    def test_a_grade_below_the_metrics_rel_is_not_relevant(self):
        old, new, labels = run_of({"q": "ab"}), run_of({"q": "xab"}), {"q": {"a": 2, "b": 1}}
        assert impute_unjudged(old, new, labels, ["mrr"]) is None
        assert impute_unjudged(old, new, labels, ["mrr(rel=2)"]).rows[0]["candidate"] > 0.5


class TestNotebookVerdict:
    """The candidate's lead rests on the baseline's first document, which nobody judged."""

    LABELS = {f"q{index}": {"a": 1, "z": 0} for index in range(40)}  # noqa: RUF012
    OLD, NEW = run_of(dict.fromkeys(LABELS, "xa")), run_of(dict.fromkeys(LABELS, "a"))

    def test_unjudged_documents_count_without_being_asked(self):
        comparison = rl.compare(self.OLD, self.NEW, self.LABELS, ["mrr"])
        decision = rl.decide(comparison)
        assert (decision.verdict, decision.needs_labels) == (Verdict.INCONCLUSIVE, True)
        assert rl.decide(comparison, settings={"labels_complete": True}).verdict is Verdict.SHIP

    def test_a_comparison_without_its_runs_is_refused(self):
        comparison = rl.compare(self.OLD, self.NEW, self.LABELS, ["mrr"])
        saved = pickle.loads(pickle.dumps(comparison))
        assert saved.rows == comparison.rows
        with pytest.raises(rl.UsageError, match="no longer holds its runs"):
            rl.decide(saved)

    def test_a_run_that_was_overwritten_is_refused(self, tmp_path):
        path = tmp_path / "old.trec"
        lines = "".join(f"{query} Q0 x 1 2 t\n{query} Q0 a 2 1 t\n" for query in self.LABELS)
        path.write_text(lines)
        comparison = rl.compare(path, self.NEW, self.LABELS, ["mrr"])
        path.write_text(lines.replace("x 1 2", "z 1 0"))
        with pytest.raises(rl.DataError, match="changed since it was compared"):
            rl.decide(comparison)

    @pytest.mark.parametrize(
        ("settings", "keyword"),
        [
            ({"baseline_complete": True}, "baseline_complete=True"),
            ({"gold_strata": "locale"}, r"strata=\['locale'\]"),
            ({"protect": {"segment": {"locale": "fi"}}}, "added to `by`"),
        ],
    )
    def test_settings_that_the_comparison_ignored_are_refused(self, settings, keyword):
        comparison = rl.compare(self.OLD, self.NEW, self.LABELS, ["mrr"], gold=self.LABELS)
        with pytest.raises(rl.UsageError, match=keyword):
            rl.decide(comparison, settings=settings)


class TestQueue:
    def test_impact_is_the_move_that_the_top_grade_would_make(self):
        labels = {"p": {"a": 2, "b": 0}, "q": {"a": 1, "b": 0}}
        old, new = run_of({"p": "bya", "q": "xba"}), run_of({"p": "xyab", "q": "abzx"})
        metrics = ["ndcg@4", "mrr@3"]

        def deltas(qrels):
            return np.array([row["delta"] for row in rl.compare(old, new, qrels, metrics).rows])

        queue = judging_queue(old, new, labels, metrics)
        for row in queue.rows:
            graded = rl.merge_qrels(labels, {row["query_id"]: {row["doc_id"]: 2}})
            assert row["impact"] == pytest.approx(2 * np.abs(deltas(graded) - deltas(labels)).sum())
        impacts = queue.table["impact"].to_pylist()
        assert (len(impacts), impacts) == (3, sorted(impacts, reverse=True))
        assert judging_queue(old, new, labels, metrics, budget=2).rows == queue.rows[:2]

    def test_a_pair_that_cannot_move_the_difference_is_left_out(self):
        queue = judging_queue(
            run_of({"q": "xab"}), run_of({"q": "xba"}), {"q": {"a": 1, "b": 0}}, ["p@2"]
        )
        assert queue.counts == {"unjudged": 1, "queued": 0}

    def test_it_lists_the_queries_that_are_compared(self):
        labels = {query: {"a": 1} for query in "pq"}
        given = run_of({"p": "a"}), run_of({"p": "a", "q": "xa"}), labels, ["mrr"]
        assert judging_queue(*given).counts["queued"] == 0
        assert judging_queue(*given, baseline_complete=True).counts["queued"] == 1

    def test_the_segment_in_question_comes_first(self):
        labels = {query: {"a": 1} for query in "pqr"}
        old, new = (run_of(dict.fromkeys(labels, docs)) for docs in ("a", "x"))
        queries = {"query_id": list("pqr"), "device": ["tv", "tv", "mobile"]}
        queue = judging_queue(
            old, new, labels, ["mrr"], queries=queries, segment={"device": "mobile"}
        )
        assert queue.table["query_id"].to_pylist() == ["r", "p", "q"]

    def test_the_file_does_not_tell_the_rankers_apart(self, tmp_path):
        labels, old, new = {"q": {"a": 1}}, run_of({"q": "wya"}), run_of({"q": "zxa"})
        for name, rankers in {"one.csv": (old, new), "other.csv": (new, old)}.items():
            judging_queue(*rankers, labels, ["ndcg@3"]).to_csv(tmp_path / name)
        text = (tmp_path / "one.csv").read_text(encoding="utf-8-sig")
        assert text == (tmp_path / "other.csv").read_text(encoding="utf-8-sig")
        assert text == "query_id,doc_id,relevance\nq,w,\nq,x,\nq,y,\nq,z,\n"

    @pytest.mark.parametrize("flags", [[], ["--quepid"]], ids=["spreadsheet", "quepid"])
    def test_odd_text_stays_text_and_still_joins(self, ranklens, tmp_path, flags):
        odd = [
            "<script>",
            "a|b",
            "=1+1",
            "молоко 3,2%",
            "-5",
            "@home",
            '"a"; b',
            "+x\ny",
            "007",
            "NA",
        ]
        tables = {
            "baseline": {"query_id": odd, "doc_id": ["a"] * len(odd)},
            "candidate": {"query_id": odd, "doc_id": ["=x"] * len(odd)},
            "qrels": {"query_id": odd, "doc_id": ["a"] * len(odd), "relevance": [1] * len(odd)},
            "queries": {"query_id": odd, "text": odd},
        }
        words, sheet = ["--metrics", "mrr"], tmp_path / "queue.csv"
        for name, columns in tables.items():
            pyarrow.csv.write_csv(pa.table(columns), tmp_path / f"{name}.csv")
            words += [f"--{name}", tmp_path / f"{name}.csv"]
        printed = ranklens("queue", *words, "--out", sheet, *flags)
        assert printed.code == 0

        _, rows = fill_in(sheet, lambda row: 1)
        assert len(rows) == len(odd)
        assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row)
        (row,) = ranklens("compare", *words, "--qrels", sheet, "--format", "json").json["rows"]
        assert (row["n_queries"], row["candidate"], row["judged_candidate"]) == (len(odd), 1, 1)

        filled = sheet.read_bytes()
        assert ranklens("queue", *words, "--out", sheet).code == 2
        assert sheet.read_bytes() == filled

    def test_ids_that_a_spreadsheet_would_rewrite_are_kept_as_text(self, tmp_path):
        fragile = ["007", "4006381333931", "1e5", "1.10", "3/4", "12:30", "50%", "MARCH1", "true"]
        plain = ["7", "12345678901", "B07X", "d-1", "market", "молоко 3"]
        labels, sheet = {"01": {"a": 1}}, tmp_path / "queue.csv"
        old, new = run_of({"01": "a"}), run_of({"01": fragile + plain})
        judging_queue(old, new, labels, ["p@20"]).to_csv(sheet)
        _, rows = fill_in(sheet, lambda row: 1)
        assert {row[0] for row in rows} == {"01\N{EN SPACE}"}
        assert {row[1] for row in rows} == {*plain, *(f"{doc}\N{EN SPACE}" for doc in fragile)}
        assert rl.evaluate(new, sheet, ["judged@20"]).rows[0]["value"] == 1

    def test_a_file_that_may_hold_labels_is_not_overwritten(self, tmp_path):
        queue = judging_queue(run_of({"q": "a"}), run_of({"q": "x"}), {"q": {"a": 1}}, ["mrr"])
        queue.to_csv(tmp_path / "queue.csv")
        with pytest.raises(rl.UsageError, match="may hold labels"):
            queue.to_csv(tmp_path / "queue.csv")

    def test_an_unfilled_queue_adds_nothing_to_other_labels(self, tmp_path):
        labels, sheet = tmp_path / "first.txt", tmp_path / "queue.csv"
        labels.write_text("q 0 a 1\n")
        judging_queue(run_of({"q": "a"}), run_of({"q": "xy"}), labels, ["mrr"]).to_csv(sheet)
        for merged in (rl.qrels(tmp_path), rl.merge_qrels(sheet, labels)):
            assert merged.counts == {"labels": 1, "skipped": {"blank_grade": 2}}
        (warning,) = review_batches([labels, sheet]).checks
        assert (warning.passed, warning.blocking) == (False, False)
        for alone in ([sheet], [sheet, sheet]):
            with pytest.raises(rl.DataError, match="no usable rows"):
                rl.merge_qrels(*alone)

    def test_a_half_filled_queue_is_a_batch(self, tmp_path):
        labels, old, new = {"q": {"a": 1}}, run_of({"q": "a"}), run_of({"q": "xy"})
        judging_queue(old, new, labels, ["mrr"]).to_csv(tmp_path / "queue.csv")
        fill_in(tmp_path / "queue.csv", lambda row: "0" if row[1] == "x" else "")
        merged = rl.merge_qrels(labels, tmp_path / "queue.csv")
        assert judging_queue(old, new, merged, ["mrr"]).table["doc_id"].to_pylist() == ["y"]


@pytest.fixture(scope="module")
def trec(public_data):
    folder = public_data / "trec-dl-2019"
    runs = (
        folder / "runs-official" / f"input.{name}.gz" for name in ("bm25base_p", "idst_bert_p1")
    )
    tops = (rl.run(ranked(run, depth=20).drop_columns("rank")) for run in runs)
    return *tops, rl.qrels(folder / "qrels.dl19-passage.txt")


class TestTrec:
    @pytest.mark.parametrize("metrics", [["ndcg@10"], ["ndcg@10", "mrr@10", "map", "p(rel=2)@10"]])
    def test_bert_ships_and_bm25_is_blocked(self, trec, metrics):
        bm25, bert, qrels = trec
        assert labelled_decision(bm25, bert, qrels, metrics).verdict is Verdict.SHIP
        assert labelled_decision(bert, bm25, qrels, metrics).verdict is Verdict.BLOCK

    def test_finding_unjudged_documents_is_not_blocked(self, trec):
        bm25, bert, qrels = trec
        hidden = hide_new_documents(bm25, bert, qrels)
        comparison = rl.compare(bm25, bert, hidden, ["ndcg@10"])
        assert rl.decide(comparison, settings={"labels_complete": True}).verdict is Verdict.BLOCK
        decision = rl.decide(comparison)
        assert (decision.verdict, decision.needs_labels) == (Verdict.INCONCLUSIVE, True)

    def test_the_queue_reaches_ship_sooner_than_a_random_order(self, trec):
        assert labels_to_ship(*trec, step=30) < labels_to_ship(*trec, step=30, seed=0)
