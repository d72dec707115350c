"""Every table of the pipeline, each after those that it needs."""

from collections.abc import Callable, Mapping

from ranklens_pipeline.config.project import Config
from ranklens_pipeline.errors import ConfigError, did_you_mean
from ranklens_pipeline.inputs.grouping import PAIR
from ranklens_pipeline.pipeline import sources
from ranklens_pipeline.pipeline.step import Scope, Step, Suite

EVENT_STREAMS = {
    "show_events": "What each search showed, as the team's systems log it.",
    "feedback_events": "Clicks and other feedback, as the team's systems log them.",
}
_RANKERS = ("baseline_run", "candidate_run")
_MODEL_CHECK = Suite(
    "model_inputs",
    "No feature that a model uses has turned constant or null, and an export ranks as its source.",
)


def _has(*keys: str) -> Callable[[Config], bool]:
    return lambda config: all(getattr(config, key) for key in keys)


REGRESSIONS = Step(
    name="regressions",
    group="monitoring",
    description="Falls in the online metrics beyond weekday, traffic mix and chance.",
    build="events:regressions",
    needs=("online_metrics",),
    applies=_has("events"),
    sources=sources.regressions,
)
RELEASE_DECISION = Step(
    name="release_decision",
    group="decision",
    description="Whether the candidate may ship, with the reasons and a report.",
    build="",
    scope=Scope.CANDIDATE,
    needs=(
        "label_agreement",
        "segment_comparison",
        "offpolicy_estimates",
        "explanations",
        "judging_queue",
    ),
    sources=sources.settings("gate", "metrics"),
)
STEPS = (
    Step(
        name="queries",
        group="inputs",
        description="Each query's text, traffic weight and segments.",
        build="labels:queries",
        applies=_has("queries"),
        sources=sources.input_table("queries"),
        required=("query_id",),
    ),
    Step(
        name="documents",
        group="inputs",
        description="Document titles, for the report and the judging queue.",
        build="labels:documents",
        applies=_has("documents"),
        sources=sources.input_table("documents"),
        required=("doc_id",),
    ),
    Step(
        name="features",
        group="inputs",
        description="The features that models score, for each query and document.",
        build="rankers:features",
        applies=_has("features"),
        sources=sources.input_table("features"),
        required=PAIR,
    ),
    Step(
        name="impression_log",
        group="events",
        description="A row for each document shown, with its reward. Every event is counted.",
        build="events:impression_log",
        scope=Scope.DAY,
        kind=lambda config: config.engine.name,
        needs=tuple(EVENT_STREAMS),
        applies=_has("events"),
        sources=sources.impression_log,
        check=Suite("drop_counts", "The day has shows, and few events are dropped or repeated."),
    ),
    Step(
        name="click_statistics",
        group="events",
        description="The day's shows and rewards, summed by query, document and position.",
        build="events:click_statistics",
        scope=Scope.DAY,
        kind=lambda config: config.engine.name,
        needs=("impression_log",),
        applies=_has("events"),
    ),
    Step(
        name="online_metrics",
        group="monitoring",
        description="The day's click rate, reward and failed searches, by segment.",
        build="events:online_metrics",
        scope=Scope.DAY,
        needs=("impression_log", "queries"),
        applies=_has("events"),
        sources=sources.settings("cuts"),
    ),
    REGRESSIONS,
    Step(
        name="click_history",
        group="events",
        description="The click statistics of the days that the gate reads, less those that failed.",
        build="events:click_history",
        needs=("click_statistics",),
        reads_days=True,
        applies=_has("events"),
        sources=sources.click_history,
        check=Suite("usable_days", "The newest day passed its checks, and so did most others."),
    ),
    Step(
        name="propensities",
        group="events",
        description="How likely a user is to look at each position.",
        build="clicks:propensities",
        needs=("click_history", "queries", "features"),
        applies=_has("events"),
        sources=sources.settings("offpolicy", "seed"),
    ),
    Step(
        name="label_batches",
        group="labels",
        description="The relevance labels as they were delivered, one batch for each file.",
        build="labels:label_batches",
        applies=_has("qrels"),
        sources=sources.input_table("qrels"),
        required=(*PAIR, "relevance"),
    ),
    Step(
        name="label_agreement",
        group="labels",
        description="How far the batches agree on the pairs that they share.",
        build="labels:label_agreement",
        needs=("label_batches",),
        applies=_has("qrels"),
        check=Suite("batch_scales", "No batch is more lenient than the rest, or on another scale."),
    ),
    Step(
        name="qrels",
        group="labels",
        description="The merged labels: the mean grade of each pair.",
        build="labels:qrels",
        needs=("label_batches",),
        applies=_has("qrels"),
    ),
    Step(
        name="gold_labels",
        group="labels",
        description="Trusted labels on a random sample of queries, which correct the cheap ones.",
        build="labels:gold_labels",
        applies=_has("gold"),
        sources=sources.input_table("gold", columns="qrels"),
        required=(*PAIR, "relevance"),
    ),
    Step(
        name="baseline_run",
        group="rankers",
        description="The baseline's lists, from its run files or by scoring its model.",
        build="rankers:ranker_run",
        needs=("features", "queries"),
        sources=sources.ranker,
        required=(*PAIR, "score"),
        check=_MODEL_CHECK,
    ),
    Step(
        name="baseline_metrics",
        group="rankers",
        description="The baseline's metrics on each judged query.",
        build="rankers:ranker_metrics",
        needs=("baseline_run", "qrels"),
        applies=_has("qrels"),
        sources=sources.scoring(),
    ),
    Step(
        name="candidate_run",
        group="rankers",
        description="A candidate's lists, from its run files or by scoring its model.",
        build="rankers:ranker_run",
        scope=Scope.CANDIDATE,
        needs=("features", "queries"),
        sources=sources.ranker,
        required=(*PAIR, "score"),
        check=_MODEL_CHECK,
    ),
    Step(
        name="candidate_metrics",
        group="rankers",
        description="A candidate's metrics on each judged query.",
        build="rankers:ranker_metrics",
        scope=Scope.CANDIDATE,
        needs=("candidate_run", "qrels"),
        applies=_has("qrels"),
        sources=sources.scoring(),
    ),
    Step(
        name="segment_comparison",
        group="decision",
        description="The change in each metric, overall and by segment, with its uncertainty.",
        build="comparing:segment_comparison",
        scope=Scope.CANDIDATE,
        needs=("baseline_metrics", "candidate_metrics", "queries", "gold_labels"),
        applies=_has("qrels"),
        sources=sources.scoring("cuts", "gate", "seed"),
        check=Suite("comparable", "The two rankers can be compared on these labels."),
    ),
    Step(
        name="offpolicy_estimates",
        group="decision",
        description="The reward that the candidate would have earned on the logged traffic.",
        build="clicks:offpolicy_estimates",
        scope=Scope.CANDIDATE,
        needs=("propensities", *_RANKERS),
        applies=_has("events"),
        sources=sources.settings("offpolicy", "cuts", "seed"),
        check=Suite("weights", "No handful of clicks carries the estimate."),
    ),
    Step(
        name="explanations",
        group="decision",
        description="The queries that lost most, the cause of each, and the features behind it.",
        build="comparing:explanations",
        scope=Scope.CANDIDATE,
        needs=("segment_comparison", "offpolicy_estimates", "documents"),
        applies=_has("qrels"),
        sources=sources.explanations,
    ),
    Step(
        name="judging_queue",
        group="decision",
        description="The unjudged pairs that can move the decision most, as a file to fill in.",
        build="comparing:judging_queue",
        scope=Scope.CANDIDATE,
        needs=("segment_comparison", "offpolicy_estimates", "documents"),
        applies=_has("qrels"),
    ),
    RELEASE_DECISION,
)


def steps_for(config: Config) -> dict[str, Step]:
    """Return the tables that a configuration has inputs for, after checking what it names."""
    steps = {step.name: step for step in STEPS if step.applies(config)}
    known = steps.keys() - {RELEASE_DECISION.name}
    for table in config.suites.keys() - known:
        raise ConfigError(f"suites: this gate has no table {table!r}.{did_you_mean(table, known)}")
    if "impression_log" in config.suites and config.engine.name != "duckdb":
        raise ConfigError(
            f"suites: the impression log stays in {config.engine.name}, where no suite reaches "
            "it. Put the suite on click_statistics."
        )
    return steps


def daily_tables(steps: Mapping[str, Step]) -> list[str]:
    """Return the tables that one day's run builds. Its segments may come from `queries`."""
    days = [name for name, step in steps.items() if step.scope is Scope.DAY]
    return [*days[:-1], *({"queries"} & steps.keys()), *days[-1:]] if days else []


def gate_tables(steps: Mapping[str, Step]) -> list[str]:
    """Return the tables that one candidate's run builds."""
    return [
        n for n, step in steps.items() if step.scope is not Scope.DAY and step is not REGRESSIONS
    ]
