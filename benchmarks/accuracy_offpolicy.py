"""Bias, coverage and verdicts of the off-policy estimates, on simulated and public logs.

python -m benchmarks.accuracy_offpolicy [PART...]
"""

import sys
from collections import Counter

import numpy as np

import ranklens_pipeline as rl
from benchmarks.harness import public_data, report
from ranklens_pipeline.events import click_statistics
from ranklens_pipeline.offpolicy import estimate_logged
from tests.offpolicy.worlds import (
    World,
    errors,
    for_gate,
    hiding_the_best,
    misleading_pair,
    row,
    top,
    yandex_log,
)

N_LOGS, N_IMPRESSIONS = 1000, 1500
TRUE_CURVE = rl.Propensity.power(1)


def report_errors(found, biased=()):
    for (name, column), (error, covered, truth) in found.items():
        noise = error.std() / np.sqrt(len(error))
        report(
            f"  {name} {column}: bias / Monte Carlo error",
            abs(error.mean()) / noise,
            at_most=None if name in biased else 3,
            detail=f"bias {error.mean():+.4f} +- {noise:.4f} of {truth.mean():.3f}",
        )
        bounds = {} if name in biased else {"at_least": 0.93, "at_most": 0.97}
        report(f"  {name} {column}: coverage", covered.mean(), **bounds)


def report_gap(found, world, new):
    _, _, shown = next(rows for (name, _), rows in found.items() if name != "snips")
    report("  shown value / full value", shown.mean() / world.log(new, 1).true_value(new))


def shop(n_queries=30):
    world = World(n_queries)
    return world, world.ranker(0.5, "new"), world.ranker(1.0, "old"), world.ranker(1.5, "other")


def one_logger():
    """One logging ranker, which always shows the same 12 of 15 documents."""
    world, new, old, _ = shop()
    logs = world.logs(top(old, 12), N_LOGS, N_IMPRESSIONS, depth=12)
    found = errors(logs, new, old, TRUE_CURVE, ["ips", "snips", "policy_aware", "dr"])
    report_errors(found)
    report_gap(found, world, new)


def two_loggers():
    """Two logging rankers, split 80 to 20, which show their own top 10."""
    world, new, old, other = shop()
    logs = world.logs([old, other], N_LOGS, N_IMPRESSIONS, shares=[0.8, 0.2])
    found = errors(logs, new, old, TRUE_CURVE, ["ips", "policy_aware", "dr"])
    report_errors(found, biased=["ips"])
    report_gap(found, world, new)


def estimated_curve():
    """The same, with the propensities harvested from each log."""
    world, new, old, other = shop()
    logs = world.logs([old, other], N_LOGS, N_IMPRESSIONS, shares=[0.8, 0.2])
    report_errors(errors(logs, new, old, None, ["policy_aware"]))


def cascade():
    """Users read downwards, and 30% go on after a click. Half of the lists are shuffled."""
    world, new, old, _ = shop()
    logs = world.logs(
        old, N_LOGS, N_IMPRESSIONS, click_model="cascade", continuation=0.3, explore=0.5
    )
    found = errors(logs, new, old, rl.Propensity.cascade(), ["cascade"])
    report_errors(found)
    report_gap(found, world, new)


def reward_model(n_logs=300):
    """Small logs that show all 30 documents of 300 queries, and features that tell."""
    world = World(300, 30, skew=0.5)
    new, old = world.ranker(0.5), world.ranker(1.5)
    for eta in (1.5, 1.0):
        print(f" eta {eta}, {n_logs} logs")
        logs = world.logs(old, n_logs, 1000, depth=30, jitter=3, eta=eta)
        names = ["ips", "policy_aware", "dr"]
        found = errors(logs, new, old, rl.Propensity.power(eta), names, world.features)
        report_errors({key: rows for key, rows in found.items() if key[0] == "dr"})
        for name, column in [key for key in found if key[0] != "ips"]:
            share = np.mean(found[name, column][0] ** 2) / np.mean(found["ips", column][0] ** 2)
            target = 0.5 if name == "dr" else None
            report(f"  {name} {column}: squared error / that of ips", share, at_most=target)


def propensities():
    """The curve 1 / r from a million impressions of 1,000 queries."""
    world, _, old, other = shop(1000)
    statistics = click_statistics(world.log([old, other], 1_000_000, shares=[0.8, 0.2]))
    for method in ("harvest", "em", "regression_em"):
        curve = rl.Propensity.estimate(statistics, method=method, features=world.features)
        worst = np.abs(curve.curves()[0] * np.arange(1, 11) - 1).max()
        report(f"  {method}: largest relative error", worst, at_most=0.05)
    world, _, old, other = shop()
    curves = [
        rl.Propensity.estimate(own) for own, _ in world.logs([old, other], 200, N_IMPRESSIONS)
    ]
    low, high = (np.array([own.curves(end)[0] for own in curves]) for end in ("ci_low", "ci_high"))
    truth = 1 / np.arange(1, 11)
    report("  coverage in 200 small logs", ((low <= truth) & (truth <= high))[:, 1:].mean())


def verdicts(n_logs=40):
    """The clicks-only gate on logs of 10,000 impressions."""

    def count(name, world, old, new, logging, **settings):
        logs = world.logs(logging.pop("rankers", old), n_logs, 10_000, **logging)
        evidence = (for_gate(own, old, new, **settings).evidence for own, _ in logs)
        found = Counter(str(rl.decide(rewards=own).verdict) for own in evidence)
        truth = world.log(old, 1)
        print(f"  {name} ({truth.true_value(new) / truth.true_value(old) - 1:+.1%}): {dict(found)}")

    world = World(40)
    old, varied = world.ranker(1), {"jitter": 2, "explore": 0.1}
    count("better", world, old, world.ranker(0), {**varied})
    count("worse", world, old, world.ranker(3), {**varied})
    for measured in (False, True):
        name, curve = f"worse, eta 1 for 0.7, {measured=}", {"eta": 1, "measured": measured}
        count(name, *misleading_pair(), {"eta": 0.7, "jitter": 0}, propensity=curve)
    world, old, new = hiding_the_best()
    count("better, best never shown", world, old, new, {"rankers": top(old, 10)})


def public_logs():
    """The Yandex sample and the Open Bandit logs."""
    statistics = click_statistics(yandex_log(public_data()), cascade=True)
    print(rl.Propensity.estimate(statistics), rl.compare_click_models(statistics), sep="\n")
    for name in ("all", "women"):
        log = public_data() / "open-bandit" / "bts" / name / f"{name}.csv.gz"
        result = estimate_logged(log, "uniform", allow_degenerate=True)
        ips, snips = row(result, "ips"), row(result, "snips")
        passed = all(check.passed for check in result.checks)
        print(
            f"  {name}: {ips['value']:.7f}, {snips['value']:.7f}, ESS {ips['ess']:.2f}, {passed=}"
        )


PARTS = [
    one_logger,
    two_loggers,
    estimated_curve,
    cascade,
    reward_model,
    propensities,
    verdicts,
    public_logs,
]

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"{part.__name__}: {part.__doc__}")
            part()
