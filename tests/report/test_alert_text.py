"""Queries that look like markup reach each channel of an alert as they were typed."""

import html

import numpy as np
import pandas as pd
import pytest

import ranklens_pipeline as rl
from ranklens_pipeline.alerts import Alert, Outbox
from ranklens_pipeline.config.alerts import AlertSettings
from tests.alerts.conftest import http, smtp  # noqa: F401
from tests.report import scenes


@pytest.mark.parametrize("query", ["<script>", "a|b", "=1+1", "молоко 3,2%"])
def test_a_blocked_query_stays_text_in_every_channel(query, http, smtp, tmp_path):  # noqa: F811
    ids = np.arange(200)
    queries = pd.DataFrame({"query_id": ids, "typed": np.where(ids < 30, query, "other")})
    runs = scenes.two_document_runs(ids, ids < 30)
    reasons = rl.decide(rl.compare(*runs, ["mrr@10"], by="typed", queries=queries)).reasons
    assert any(f"typed={query} " in reason for reason in reasons)

    hook = {"url_env": "HOOK"}
    channels = map(AlertSettings.parse, [{"slack": hook}, {"webhook": hook}, smtp.settings()])
    outbox = Outbox(tmp_path, list(channels))
    outbox.post(Alert(kind="block", title=query, lines=reasons))
    assert outbox.deliver() == []

    slack, webhook = sorted(http.received, key=lambda message: "title" in message)
    words = [query, "\n".join(reasons)]
    assert [webhook["title"], webhook["message"]] == words
    assert [(block["text"]["type"], block["text"]["text"]) for block in slack["blocks"]] == [
        ("plain_text", html.escape(text, quote=False)) for text in words
    ]
    (mail,) = smtp.received
    assert (mail["Subject"], mail.get_content_type()) == (f"[ranklens] {query}", "text/plain")
    assert mail.get_content().splitlines() == [query, "", *reasons]
