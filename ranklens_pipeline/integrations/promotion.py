"""The last question that a step asks before it puts a ranker into production."""

from ranklens_pipeline.config.project import ConfigSource
from ranklens_pipeline.errors import DataError
from ranklens_pipeline.pipeline import Pipeline
from ranklens_pipeline.pipeline.decision import find_decision


def approved_files(config: ConfigSource, candidate: str) -> tuple[str, ...]:
    """Return a candidate's files if the verdict on exactly the present inputs is `ship`.

    An orchestrator holds a step back only within one run. This also stops a step that was started
    by hand, or after the candidate or the baseline was replaced, by raising `DataError`.
    """
    with Pipeline(config) as pipeline:
        files = pipeline.files.ranker(candidate).files
        record = find_decision(pipeline, candidate)
    if record is None:
        raise DataError(f"{candidate} has no verdict on the present inputs. Run the gate.")
    if record.verdict != "ship":
        raise DataError(f"The verdict on {candidate} is {record.verdict}. See {record.report}.")
    return files
