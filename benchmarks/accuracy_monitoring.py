"""False incidents and missed falls of production monitoring, on simulated traffic."""

import argparse

import numpy as np

from benchmarks.harness import report
from tests.monitoring.traffic import EVERY_CUT, days_to_report, false_incidents

FIRST_SEED = 1_000
"""Clear of the seeds that the tests use."""
HARDER = {
    "5% noise": {"noise": 0.05},
    "2% noise, 29 overlapping segments": {"by": EVERY_CUT},
    "2% noise, 80% of it shared by all segments": {"shared": 0.8},
    "2% noise, correlated 0.6 from day to day": {"correlation": 0.6},
    "2% noise with heavy tails (t, 5 degrees)": {"tails": 5},
}


def measure(name, options, years, falls, at_most=None, at_least=None):
    counts = [false_incidents(FIRST_SEED + n, **options) for n in range(years)]
    detail = f"mean of {years} years; the worst had {max(counts)}"
    report(f"{name}: false incidents a year", np.mean(counts), at_most=at_most, detail=detail)
    delays = np.array([days_to_report(FIRST_SEED + n, 7, **options) for n in range(falls)])
    detail = f"of {falls} falls; {np.mean(delays <= 7):.1%} within 7 days"
    report(
        f"{name}: 10% fall within 2 days", np.mean(delays <= 2), at_least=at_least, detail=detail
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="multiply the number of simulations")
    scale = parser.parse_args().scale
    measure("2% noise", {}, 20 * scale, 200 * scale, at_most=2, at_least=0.9)
    for name, options in HARDER.items():
        measure(name, options, 5 * scale, 50 * scale)


if __name__ == "__main__":
    main()
