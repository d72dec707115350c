"""Kill the demo's gate 50 times at random points. Each next run must decide as if nothing happened.

A store is killed up to five times on its way, so that later runs resume from earlier wreckage.
"""

import random
import shutil
import tempfile
from pathlib import Path

from benchmarks.harness import report
from ranklens_pipeline.demo import write_shop
from tests.pipeline.faults import assert_nothing_partial, decisions_of, kill_gate, start_gate

KILLS, KILLS_PER_STORE = 50, 5


def main() -> None:
    rng, n_killed, n_stores = random.Random(0), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        write_shop(folder, days=3)
        config, store = Path(folder, "ranklens.yaml"), Path(folder, ".ranklens")
        expected = decisions_of(start_gate(config))
        n_tables = len(list(store.glob("tables/*/*/*/")))
        while n_killed < KILLS:
            shutil.rmtree(store)
            for point in sorted(
                rng.sample(range(n_tables + 1), min(KILLS_PER_STORE, KILLS - n_killed))
            ):
                n_killed += kill_gate(config, after_tables=point, delay=rng.uniform(0, 0.3))
                assert_nothing_partial(config)
            assert decisions_of(start_gate(config)) == expected
            n_stores += 1
    report("kills that left nothing partial", n_killed, at_least=KILLS)
    report("stores that then reached the same decisions", n_stores)


if __name__ == "__main__":
    main()
