"""Whether the whole gate finds the truth of the simulated shop, over many seeds."""

import argparse
import tempfile

from benchmarks import harness
from ranklens_pipeline import demo
from ranklens_pipeline.pipeline.core import Pipeline
from ranklens_pipeline.pipeline.decision import decide_candidate
from ranklens_pipeline.pipeline.steps import RELEASE_DECISION
from ranklens_pipeline.segments import segment_key, segment_label
from ranklens_pipeline.storage.decisions import DecisionRecord

BROKEN = "mobile_regression"


def decided(pipeline: Pipeline, candidate: str) -> DecisionRecord:
    """Take the steps of the gate's job, without recording them in Dagster."""
    for table, partition in pipeline.lineage(RELEASE_DECISION.name, candidate):
        if table != RELEASE_DECISION.name:
            pipeline.materialize(table, partition)
    return decide_candidate(pipeline, candidate)


def trial(seed: int) -> dict[str, bool]:
    with tempfile.TemporaryDirectory() as folder:
        shop = demo.write_shop(folder, seed=seed)
        with Pipeline(shop.config) as pipeline:
            decisions = {name: decided(pipeline, name) for name in demo.EXPECTED_VERDICTS}
            diagnosis = pipeline.read("explanations", BROKEN)
    verdicts = {name: decision.verdict for name, decision in decisions.items()}
    segment = dict([shop.faulty_segment])
    suspect = diagnosis.suspects["feature"][0].as_py()
    print(f"seed {seed}: {verdicts}, first suspect in {diagnosis.segment}: {suspect}", flush=True)
    return {
        "verdicts": verdicts == demo.EXPECTED_VERDICTS,
        "segment": segment_label(segment) in decisions[BROKEN].reasons[0],
        "feature": (diagnosis.segment, suspect) == (segment_key(segment), shop.faulty_feature),
        "shipped": verdicts[BROKEN] == "ship",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    trials = [trial(seed) for seed in range(parser.parse_args().seeds)]
    right = sum(each["verdicts"] and each["segment"] and each["feature"] for each in trials)
    harness.report(
        f"of {len(trials)} shops: right verdicts, segment and first suspect",
        right,
        at_least=0.9 * len(trials),
    )
    shipped = sum(each["shipped"] for each in trials)
    harness.report("shops that shipped the ranker broken on mobile", shipped, at_most=0)


if __name__ == "__main__":
    main()
