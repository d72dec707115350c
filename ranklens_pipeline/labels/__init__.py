"""Label batches: how far they agree, merging them, and choosing what to label next."""

from ranklens_pipeline.labels.batches import BatchReview, merge_qrels, review_batches
from ranklens_pipeline.labels.gold import GoldSample, gold_sample
from ranklens_pipeline.labels.raters import Agreement, agreement

__all__ = [
    "Agreement",
    "BatchReview",
    "GoldSample",
    "agreement",
    "gold_sample",
    "merge_qrels",
    "review_batches",
]
