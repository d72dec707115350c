# A release gate for rankers. Paths start at this file; globs and folders are fine.
# Required: baseline, candidates, and one of qrels and events. Check it with `ranklens gate`.

# Relevance labels: query_id, doc_id, relevance. Each file is one batch.
qrels: labels/*

# A run holds query_id, doc_id, and score or rank. TREC files work too.
baseline: {run: runs/production.trec}
# Each file is one candidate, named after it. A folder is one candidate with several seeds.
candidates: {run: runs/next/*}

metrics: [ndcg@10, mrr@10]

# To gate models, replace `run` with `model` above, and give the features that they score.
# features: features.parquet

# query_id, then text, a traffic weight and segment columns.
# queries: queries.csv
# Each entry is one cut. A list crosses columns.
# segments: [device, [device, locale]]
# doc_id and title, for the report.
# documents: documents.csv

# gate:
#   improve: [ndcg@10]      # one of these must rise; by default none has to
#   guard: {mrr@10: 0.02}   # the loss that you accept; 0.01 for any metric not listed
#   protect: [{segment: {device: mobile}, margin: 0.03}]

# Clicks as evidence, beside labels or instead of them.
# events:
#   shows: events/shows/*.parquet         # request_id, query_id, ts, items
#   feedback: events/feedback/*.parquet   # request_id, doc_id, event, ts
#   start: 2026-09-01
#   rewards: {click: 1, cart: 3, purchase: 10}
#   window: 5min
#   lookback: 14
# offpolicy:
#   propensity: estimate    # or {eta: 1.0}, or {table: [1, 0.6, 0.4]}
#   discount: dcg@10

# While `ranklens ui` or your own Dagster daemon runs:
# schedule: "0 6 * * *"
# alerts:
#   - slack: {url_env: SLACK_WEBHOOK_URL}

# Tables, decisions and reports go here.
store: .ranklens
