import base64
import os
import re
import subprocess
import sys
from dataclasses import fields, replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import ranklens_pipeline as rl
from ranklens_pipeline import events, offpolicy, report
from ranklens_pipeline.checks import Check
from ranklens_pipeline.config.offpolicy import OffPolicySettings
from ranklens_pipeline.report import Findings, OverviewEntry
from tests.report import scenes

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Page(HTMLParser):
    """The text that a reader sees, and the elements around it."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.pieces = [], [], []
        self.feed(source)
        self.text = " ".join(piece.strip() for piece in self.pieces if piece.strip())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if tag == "a" and name == "href"]

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self.pieces.append(data)


def read(path):
    source = path.read_text(encoding="utf-8")
    return Page(MARKDOWN.render(source) if path.suffix == ".md" else source)


@pytest.fixture(params=["report.html", "report.md"])
def path(request, tmp_path):
    return tmp_path / request.param


@pytest.fixture
def written(path):
    def write(findings):
        report.write_report(path, findings)
        return read(path)

    return write


def test_the_opening_gives_verdict_reason_and_next_step(findings, written):
    opening, _, rest = written(findings).text.partition("Where did it change?")
    assert "Do not ship “mobile_regression”" in opening
    assert "better than production on average, but clearly worse for device=mobile" in opening
    assert findings.decision.reasons[0] in opening
    assert findings.decision.next_steps[0] in opening
    assert "review_score" in opening
    assert all(reason in rest for reason in findings.decision.reasons[1:])


def test_the_evidence_is_that_of_the_results(findings, written):
    text = written(findings).text
    mobile = next(row for row in findings.comparison.rows if row["segment"] == {"device": "mobile"})
    assert (
        f"device=mobile blocks the release 288 {mobile['baseline']:.3f} {mobile['candidate']:.3f} "
        f"−{-mobile['delta']:.3f}"
    ) in text
    lost = findings.diagnosis.rows[0]
    assert all(lost[column] in text for column in ("text", "title", "explanation"))
    assert f"Matched to a shown result {findings.funnel['2025-09-01']['matched']:,}" in text
    assert f"{findings.label_review.rows[0]['kappa']:.2f}" in text
    assert all(check.message in text for check in findings.checks["impression_log 2025-09-01"])
    assert findings.fingerprints["qrels"] in text


def test_any_one_result_makes_a_report(findings, written):
    bare = Findings(candidate="new", baseline="old")
    nothing = written(bare)
    assert "h2" not in nothing.tags
    for field in fields(Findings):
        value = getattr(findings, field.name)
        if value and field.name not in ("candidate", "baseline", "queries", "documents"):
            page = written(replace(bare, **{field.name: value}))
            assert len(page.text) > len(nothing.text) + 40, field.name
            assert not re.search(r"\b(None|nan)\b", page.text), field.name
            assert ("Do not ship" in page.text) == (field.name == "decision")


def test_an_invalid_verdict_leads_with_the_failure_and_no_figures(findings, written):
    check = Check(
        name="drops",
        observed=0.3,
        high=0.05,
        message="30% have no show.",
        remedy="Check the keys.",
        samples=({"request_id": "r-17"},),
    )
    decision = rl.decide(problems=["It broke.\nBadly."])
    text = written(replace(findings, decision=decision, checks={"log": [check]})).text
    opening = text.partition("What failed?")[0]
    assert "No verdict on “mobile_regression”" in opening
    assert "It broke. Badly." in opening
    assert "Ranking quality" not in opening
    assert "30% have no show. Check the keys. request_id r-17" in text


def test_a_block_on_busy_queries_shows_the_weighted_loss_and_not_the_plain_gain(written):
    ids = np.arange(1000)
    _, old, qrels = scenes.two_document_runs(ids, ids >= 500)
    _, new, _ = scenes.two_document_runs(ids, ids < 200)
    queries = pd.DataFrame({"query_id": ids, "weight": np.where(ids < 200, 100, 1)})
    comparison = rl.compare(old, new, qrels, ["mrr@10"], queries=queries)
    findings = Findings(candidate="new", comparison=comparison, decision=rl.decide(comparison))
    opening = written(findings).text.partition("Where did it change?")[0]
    assert f"−{(200 * 100 - 500) / 2 / (200 * 100 + 800):.3f}" in opening
    assert "+0.150" not in opening


@pytest.mark.parametrize(
    ("n_mended", "improve", "gist"),
    [
        (100, [], "It ranks better than old"),
        (0, [], "It is within the allowed loss of old"),
        (0, ["mrr@10"], "neither clears it to replace old nor rules it out"),
    ],
)
def test_the_gist_claims_a_gain_only_where_there_is_one(written, n_mended, improve, gist):
    ids = np.arange(600)
    _, old, qrels = scenes.two_document_runs(ids, ids < n_mended)
    comparison = rl.compare(old, scenes.two_document_runs(ids, ids < 0)[1], qrels, ["mrr@10"])
    decision = rl.decide(comparison, settings={"improve": improve})
    findings = Findings(candidate="new", baseline="old", comparison=comparison, decision=decision)
    assert gist in written(findings).text


def test_a_ship_blames_no_feature_and_points_to_failed_checks(findings, written):
    shipped = replace(findings, decision=replace(findings.decision, verdict="ship", next_steps=()))
    text = written(shipped).text
    assert not re.search(r"First suspect|Suspect features|Features behind|First read", text)
    assert text.index("ranking rests on") < text.index("How queries lost")

    warning = Check(name="named", observed=0, low=1, message="No names.", blocking=False)
    text = written(replace(shipped, checks={"baseline_run": [warning]})).text
    assert "First read the 1 failed data check below. Release it" in text


def test_a_result_that_fell_out_of_the_top_10_is_listed_where_it_landed(written):
    others = {f"other{number}": float(number) for number in range(14)}
    old, new = ({"q": others | {"good": score}} for score in (99.0, -1.0))
    diagnosis = rl.diagnose(old, new, {"q": {"good": 3}})
    text = written(Findings(candidate="new", diagnosis=diagnosis)).text
    assert "15 good 3 1" in text.partition("After: new")[2]


@pytest.mark.parametrize("jitter", [3, 0], ids=["shuffled", "unidentifiable"])
def test_a_gate_on_clicks_alone(shop, written, jitter):
    good = shop.truth.rename_columns({"attractiveness": "score"})
    bad = good.set_column(2, "score", pc.negate(good["score"]))
    log = rl.simulate(shop.truth, good, n_impressions=20_000, jitter=jitter, explore=jitter / 6)
    statistics, settings = events.click_statistics(log), OffPolicySettings()
    propensity = offpolicy.fit_propensity(statistics, settings)
    estimates = offpolicy.estimate_for_gate(
        statistics, [rl.run(good)], [rl.run(bad)], propensity, settings
    )
    decision = rl.decide(rewards=estimates.evidence)
    text = written(Findings(candidate="new", decision=decision, estimates=estimates)).text
    assert "labels" not in text
    if jitter:
        tile = re.search(r"Do not ship .* Reward, all queries:? −(\S+)\W+blocks the release", text)
        assert float(tile[1]) == pytest.approx(-decision.rows[0]["delta"], abs=0.001)
    else:
        assert "Not enough evidence" in text
        assert propensity.refusal in text


def test_coverage_is_never_called_better_or_worse(written):
    ids = np.arange(50)
    old, new, qrels = scenes.two_document_runs(ids, ids >= 0)
    comparison = rl.compare(old, new, qrels.query("relevance > 0"), ["judged@1", "mrr"])
    text = written(Findings(candidate="new", baseline="old", comparison=comparison)).text
    assert "First good result (mrr) is worse" in text
    assert "judged@1 lower 50 1.000 0.000" in text


def test_users_text_stays_text(awkward, written):
    page = written(awkward)
    assert all(text in page.text for text in scenes.AWKWARD)
    assert not {"img", "code", "em"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)


def test_users_text_stays_text_in_summaries_and_previews(awkward):
    for source in (report.markdown_summary(awkward), report.preview_markdown(awkward.comparison)):
        page = Page(MARKDOWN.render(re.sub(r"^!.*", "", source)))
        assert sum(f"kind={text}" in page.text for text in scenes.AWKWARD) >= 7
        assert not {"script", "img", "a"} & set(page.tags)


@given(st.text("\\`*_[]()<>|~&#!+-=.:;$ 1aю", min_size=1, max_size=12).map(str.strip).filter(bool))
def test_escaped_markdown_renders_as_the_text(text):
    escaped = report.escape_markdown(text)
    for source, tags in (
        (escaped, ["p"]),
        (f"- {escaped}", ["ul", "li"]),
        (f"| {escaped} |\n|-|", ["table", "thead", "tr", "th"]),
    ):
        page = Page(MARKDOWN.render(source))
        assert (page.text, page.tags) == (text, tags)


def test_markdown_notifies_nobody_and_keeps_names_readable():
    assert "@team" not in report.escape_markdown("@team")
    assert report.escape_markdown("ndcg@10 of my_model") == "ndcg@10 of my_model"


def test_one_broken_segment_among_thousands_leads_a_small_report(path, written):
    crowded = scenes.crowded_findings(2000, 30)
    text = written(crowded).text
    assert path.stat().st_size < 8e6
    assert "shelf=needle" in text.partition("Where did it change?")[0]
    assert re.search(r"all queries .{0,120}shelf=needle blocks the release", text)
    assert "1,851 more not shown" in text
    assert len(report.markdown_summary(crowded)) < 10_000


def test_an_enormous_text_does_not_swell_the_report(path):
    report.write_report(path, Findings(candidate="x" * 10**7, provenance={"a": "y" * 10**7}))
    assert path.stat().st_size < 50_000


def test_an_interrupted_write_leaves_the_earlier_report(path, findings, monkeypatch):
    report.write_report(path, Findings(candidate="earlier"))
    earlier = path.read_bytes()

    def interrupted(self, text, **_):
        self.write_bytes(text.encode()[:1000])
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_text", interrupted)
    with pytest.raises(KeyboardInterrupt):
        report.write_report(path, findings)
    assert path.read_bytes() == earlier
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_a_process_killed_while_writing_leaves_the_earlier_report(path):
    report.write_report(path, Findings(candidate="earlier"))
    earlier = path.read_bytes()
    script = """
import resource, signal, sys
from ranklens_pipeline.report import Findings, page, write_report
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
write_report(sys.argv[1], Findings(candidate="later" * 200))
"""
    assert subprocess.run([sys.executable, "-B", "-c", script, path], check=False).returncode < 0
    assert path.read_bytes() == earlier
    assert [draft.stat().st_size for draft in path.parent.glob(".*")] == [500]


def test_another_kind_of_file_is_not_overwritten(tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("precious")
    with pytest.raises(rl.UsageError, match=r"\.html or \.md"):
        report.write_report(labels, Findings(candidate="new"))
    assert labels.read_text() == "precious"


def test_the_overview_ranks_by_verdict_then_gain_and_links_relatively(path):
    def entry(name, verdict, delta):
        change = {"metric": "map", "delta": delta, "ci_low": delta - 0.01, "ci_high": delta + 0.01}
        link = path.parent / name / "report.html" if verdict != "block" else None
        return OverviewEntry(candidate=name, verdict=verdict, changes=[change], report=link)

    entries = [
        OverviewEntry(candidate="broken", verdict="invalid", reasons=["No labels."]),
        entry("good", "ship", 0.02),
        entry("blocked", "block", 0.3),
        entry("same", "inconclusive", 0.1),
        entry("best #1", "ship", 0.05),
    ]
    report.write_overview(path, entries)
    page = read(path)
    assert "2 candidates may ship" in page.text
    assert re.findall(r"\b\d\. (\w+)", page.text) == ["best", "good", "same", "blocked", "broken"]
    assert page.links == ["best%20%231/report.html", "good/report.html", "same/report.html"]


@pytest.mark.parametrize("name", ["comparison", "decision"])
def test_previews_hold_a_small_chart_and_a_table(awkward, name):
    preview = report.preview_markdown(getattr(awkward, name))
    picture = ElementTree.fromstring(base64.b64decode(re.search(r"base64,(.*?)\)", preview)[1]))
    assert len(picture.findall("{*}circle")) == 1 + len(scenes.AWKWARD)
    assert any("kind=a|b" in text.text for text in picture.findall("{*}text"))
    assert Page(MARKDOWN.render(preview)).tags.count("tr") == 2 + len(scenes.AWKWARD)
    assert len(preview) < 20_000
