"""How two rankers differ, and how sure that is."""

from ranklens_pipeline.stats.comparing import compare, compare_evaluations, with_coverage
from ranklens_pipeline.stats.comparison import Comparison, Method

__all__ = ["Comparison", "Method", "compare", "compare_evaluations", "with_coverage"]
