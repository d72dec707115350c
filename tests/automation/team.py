"""A very small project with a Dagster instance, and a stand-in for the daemon's loop."""

import datetime as dt

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import ranklens_pipeline as rl

QUERIES = [f"q{number}" for number in range(60)]
BASELINE, BETTER, WORSE = "bca", "abc", "cba"
"""Orders of the documents a, b and c, whose grades are 3, 1 and 0."""
SHOWS_PER_DAY = 40
FIRST_DAY = dt.date(2026, 3, 1)
EVENTS = {
    "shows": "shows/*.parquet",
    "feedback": "feedback/*.parquet",
    "start": FIRST_DAY,
    "window": "5min",
}


def day(number):
    return (FIRST_DAY + dt.timedelta(days=number)).isoformat()


class Team:
    def __init__(self, folder, instance):
        self.folder, self.instance = folder, instance
        self.config = folder / "ranklens.yaml"
        self._cursors = {}
        for part in ("next", "labels", "shows", "feedback"):
            (folder / part).mkdir()
        self.write_labels("first", QUERIES)
        self.write_run("production", BASELINE)
        self.configure()

    def configure(self, **settings):
        standard = {
            "qrels": "labels/*.csv",
            "baseline": {"run": "production.trec"},
            "candidates": {"run": "next/*"},
            "alerts": [{"webhook": {"url_env": "HOOK"}}],
            "triggers": {"settle": "0s"},
        }
        self.config.write_text(yaml.safe_dump(standard | settings))
        self.definitions = rl.build_definitions(self.config)

    def write_labels(self, name, queries):
        rows = (
            f"{q},{doc},{grade}" for q in queries for doc, grade in zip("abc", "310", strict=True)
        )
        (self.folder / f"labels/{name}.csv").write_text(
            "\n".join(["query_id,doc_id,relevance", *rows])
        )

    def write_run(self, name, order):
        rows = (f"{q} Q0 {doc} {n} {-n} x\n" for q in QUERIES for n, doc in enumerate(order, 1))
        (self.folder / f"{name}.trec").write_text("".join(rows))

    def write_day(self, number, click_rate=0.7):
        noon = dt.datetime.fromisoformat(f"{day(number)}T12:00Z")
        requests = [f"{number}-{n}" for n in range(SHOWS_PER_DAY)]
        shows = [
            {"request_id": r, "query_id": "q0", "items": list("bca"), "ts": noon} for r in requests
        ]
        clicked = requests[: round(click_rate * SHOWS_PER_DAY)]
        clicks = [{"request_id": r, "doc_id": "b", "event": "click", "ts": noon} for r in clicked]
        for stream, rows in (("shows", shows), ("feedback", clicks)):
            pq.write_table(
                pa.Table.from_pylist(rows), self.folder / f"{stream}/{day(number)}.parquet"
            )

    def sense(self, name):
        """Call a sensor once, and return the runs that it asks for."""
        context = dg.build_sensor_context(self.instance, self._cursors.get(name))
        answer = self.definitions.resolve_sensor_def(f"ranklens_{name}")(context)
        self._cursors[name] = context.cursor
        if isinstance(answer, dg.SkipReason):
            return []
        return answer if isinstance(answer, list) else [answer]

    def schedule(self, name, instance_on_disk):
        """Evaluate a schedule once, and return the runs that it asks for."""
        repository = self.definitions.get_repository_def()
        now = dt.datetime.now(dt.UTC)
        with dg.build_schedule_context(instance_on_disk, now, repository_def=repository) as context:
            schedule = repository.get_schedule_def(f"ranklens_{name}_schedule")
            return schedule.evaluate_tick(context).run_requests

    def run(self, job, partition=None, tags=None):
        """Execute a job, and show it to the failure sensor if it fails."""
        if job == "gate":
            self.instance.add_dynamic_partitions("ranklens_candidates", [partition])
        result = self.definitions.resolve_job_def(f"ranklens_{job}").execute_in_process(
            partition_key=partition, instance=self.instance, tags=tags, raise_on_error=False
        )
        if not result.success:
            self.sense_failure(result)
        return result

    def sense_failure(self, result):
        context = dg.build_run_status_sensor_context(
            "failures", result.get_run_failure_event(), self.instance, result.dagster_run
        )
        self.definitions.resolve_sensor_def("ranklens_failures")(context.for_run_failure())


def partitions(requests):
    return [request.partition_key for request in requests]
