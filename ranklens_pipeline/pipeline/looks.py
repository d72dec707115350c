"""Counting the looks at a candidate, which share one error budget."""

from collections.abc import Mapping, Sequence

from ranklens_pipeline.storage.decisions import DecisionRecord

Identity = Mapping[str, str]
"""A decision's `fingerprints`, of which `evidence`, `contents` and `pairing` matter here."""


def look_number(earlier: Sequence[DecisionRecord], present: Identity, n_damaged: int = 0) -> int:
    """Return 1 for the first evidence on two rankers, 2 for the next that differs, and so on.

    An earlier decision is about the same two rankers if their files' contents are the same. A run
    file changes whenever it is exported again, so it is also the same ranker while it keeps its
    name and has not shipped. A damaged record may have been a look, and counts as one.
    """
    looks = [record for record in earlier if record.verdict != "invalid"]
    for record in looks:
        if record.fingerprints["evidence"] == present["evidence"]:
            return record.look
    counted: dict[str, int] = {}
    for record in looks:
        past = record.fingerprints
        if present["contents"] == past["contents"]:
            counted[past["evidence"]] = record.look
    unshipped: dict[str, int] = {}
    for record in (r for r in looks if r.fingerprints["pairing"] == present["pairing"]):
        unshipped[record.fingerprints["evidence"]] = record.look
        if record.verdict == "ship":
            unshipped.clear()
    counted |= unshipped
    return 1 + max([len(counted) + n_damaged, *counted.values()])
