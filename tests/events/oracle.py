"""The join, one row at a time and with no SQL, and random streams that exercise every rule."""

import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import pyarrow as pa

REWARDS = {"click": 1.0, "cart": 3.0, "purchase": 10.0}
# The clocks of Berlin go back on 25 October 2026, so that day has 25 hours.
START = datetime(2026, 10, 21, tzinfo=UTC)
N_DAYS = 8
TIME = pa.timestamp("us", "UTC")
SHOWS = pa.schema(
    {
        "request_id": pa.string(),
        "query_id": pa.string(),
        "ts": TIME,
        "items": pa.list_(pa.string()),
        "device": pa.string(),
        "ranker": pa.string(),
    }
)
FEEDBACK = pa.schema(
    {"request_id": pa.string(), "doc_id": pa.string(), "event": pa.string(), "ts": TIME}
)
LOG_COLUMNS = (
    "impression_id",
    "query_id",
    "doc_id",
    "position",
    "reward",
    "shown_at",
    "ranker",
    "device",
)


def random_events(seed, n_requests=150):
    """Times crowd around midnights and the edges of a 5-minute window and a 48-hour horizon."""
    rng = random.Random(seed)
    tick, window, horizon = timedelta(microseconds=1), timedelta(minutes=5), timedelta(hours=48)
    gaps = [tick, window, timedelta(hours=3), horizon, horizon + tick, timedelta(hours=70)]
    delays = [-horizon - tick, -horizon, -tick, 0 * tick, window + tick, *gaps, *[window / 2] * 9]

    def items():
        return [rng.choice([*"abcdefgé", "007", "7", None]) for _ in range(rng.randrange(6))]

    def sometimes(value):
        return None if rng.random() < 0.02 else value

    shows, feedback = [], []
    for number in range(n_requests):
        hour = rng.choice([0, 22, 23, rng.uniform(0, 24)])
        ts = START + timedelta(days=rng.randrange(N_DAYS), hours=hour, seconds=rng.randint(-99, 99))
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            show = {
                "request_id": sometimes(f"r{number}"),
                "query_id": sometimes(rng.choice(["tv", "it's", "NA"])),
                "ts": sometimes(ts),
                "items": sometimes(items()),
                "device": sometimes(rng.choice(["phone", "desk"])),
                "ranker": rng.choice(["old", "new", None]),
            }
            shows.append(show)
            for _ in range(rng.randrange(5)):
                event = {
                    "request_id": sometimes(f"r{number}" if rng.random() < 0.95 else "unknown"),
                    "doc_id": rng.choice([*(show["items"] or []) * 3, "z"]),
                    "event": sometimes(rng.choice(["click", "click", "cart", "purchase", "hover"])),
                    "ts": sometimes(ts + rng.choice(delays)),
                }
                feedback.append(event)
            ts += rng.choice([0 * tick, *gaps])
    rng.shuffle(shows)
    rng.shuffle(feedback)
    return shows, feedback


def as_tables(shows, feedback):
    return pa.Table.from_pylist(shows, SHOWS), pa.Table.from_pylist(feedback, FEEDBACK)


def log_rows(table):
    """A log in a form that compares whatever the order of its rows."""
    return Counter(tuple(row[name] for name in LOG_COLUMNS) for row in table.to_pylist())


def expected_join(shows, feedback, window, horizon=timedelta(hours=48)):
    """Return the log, as `log_rows` gives it, and the counts."""
    usable = [
        {
            **show,
            "query_id": show["query_id"] or "(none)",
            "device": show["device"] or "(none)",
            "items": show["items"] or [],
            "rewards": {},
        }
        for show in shows
        if show["request_id"] and show["ts"]
    ]
    kept, last_delivery = defaultdict(list), {}
    for show in sorted(usable, key=_delivery_order):
        previous = last_delivery.get(show["request_id"])
        if previous is None or show["ts"] - previous > horizon:
            kept[show["request_id"]].append(show)
        last_delivery[show["request_id"]] = show["ts"]
    impressions = [show for same_request in kept.values() for show in same_request]

    counts = dict.fromkeys(["matched", "no_show", "not_shown", "outside_window", "malformed"], 0)
    ignored = Counter()
    for event in feedback:
        if None in event.values():
            counts["malformed"] += 1
            continue
        near = [s for s in kept[event["request_id"]] if abs(event["ts"] - s["ts"]) <= horizon]
        if event["event"] not in REWARDS:
            ignored[event["event"]] += 1
        elif not near:
            counts["no_show"] += 1
        elif event["doc_id"] not in near[0]["items"]:
            counts["not_shown"] += 1
        elif window is not None and not timedelta(0) <= event["ts"] - near[0]["ts"] <= window:
            counts["outside_window"] += 1
        else:
            counts["matched"] += 1
            earned = near[0]["rewards"]
            earned[event["doc_id"]] = max(earned.get(event["doc_id"], 0), REWARDS[event["event"]])

    log = Counter()
    for show in impressions:
        first = {doc: show["items"].index(doc) + 1 for doc in show["items"] if doc}
        for doc, position in first.items() or [(None, None)]:
            reward = show["rewards"].get(doc, 0.0)
            labels = (show["ts"], show["ranker"], show["device"])
            log[show["request_id"], show["query_id"], doc, position, reward, *labels] += 1
    return log, {
        "impressions": len(impressions),
        "duplicate_shows": len(usable) - len(impressions),
        "malformed_shows": len(shows) - len(usable),
        **counts,
        "ignored": dict(ignored),
    }


def _delivery_order(show):
    """Of two deliveries at one time, the longer list wins, and then the one that sorts first."""
    text = " ".join(doc or "" for doc in show["items"])
    ranker = (show["ranker"] is None, show["ranker"])
    return show["ts"], -len(show["items"]), text, show["query_id"], ranker, show["device"]


def expected_aggregates(log, day_of):
    """Return the click statistics and the traffic of a log, each as {key: sums}."""
    impressions = defaultdict(list)
    for impression, query, doc, position, reward, ts, ranker, device in log:
        impressions[impression, ts, (day_of(ts), ranker, device, query)].append(
            (position, doc, reward)
        )
    statistics, traffic = defaultdict(Counter), defaultdict(Counter)
    for (_, _, key), rows in impressions.items():
        clicks = [position for position, _, reward in rows if reward > 0]
        total, first = sum(reward for *_, reward in rows), min(clicks, default=float("inf"))
        traffic[key].update(
            n_impressions=1,
            n_empty=int(rows[0][1] is None),
            n_clicked=int(bool(clicks)),
            n_clicks=len(clicks),
            click_square_sum=len(clicks) ** 2,
            reward_sum=total,
            reward_square_sum=total**2,
            reciprocal_rank_sum=1 / first,
            reciprocal_rank_square_sum=1 / first**2,
        )
        for position, doc, reward in rows:
            if doc is not None:
                statistics[*key, doc, position].update(
                    n_shown=1,
                    n_rewarded=int(reward > 0),
                    reward_sum=reward,
                    reward_square_sum=reward**2,
                    n_reached=int(position <= first),
                    n_first=int(position == first),
                    first_reward_sum=reward * (position == first),
                    first_reward_square_sum=reward**2 * (position == first),
                )
    return _rounded(statistics), _rounded(traffic)


def aggregates_of(result):
    """Return a `ClickStatistics` in the form of `expected_aggregates`."""
    keys = ("day", "ranker", *result.segments, "query_id", "doc_id", "position")

    def keyed(table):
        rows = table.to_pylist()
        sums = {tuple(row.pop(key) for key in keys if key in row): row for row in rows}
        assert len(sums) == len(rows)
        return _rounded(sums)

    return keyed(result.table), keyed(result.traffic)


def _rounded(groups):
    return {key: {name: round(x, 9) for name, x in sums.items()} for key, sums in groups.items()}
