"""Play many random scenarios under seeded faults, on every core.

python ops/chaos.py --seeds 10000
python ops/chaos.py --scenario 4711 > failing.yaml && tephra simulate failing.yaml --chaos 4711
"""

import argparse
import asyncio
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tephra.daemon.chaos import Fault, play_seed, random_scenario


def play(seed: int) -> tuple[dict[str, int], list[str]]:
    try:
        result = asyncio.run(play_seed(seed))
    except Exception as error:
        return {}, [f"the run raised {error!r}"]
    return result.faults, result.violations


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=1000, help="how many")
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--processes", type=int, help="one a core by default")
    parser.add_argument("--scenario", type=int, metavar="SEED", help="only print this seed's scenario")
    options = parser.parse_args()
    if options.scenario is not None:
        sys.stdout.write(random_scenario(options.scenario))
        return 0

    seeds = range(options.first, options.first + options.seeds)
    fired: Counter[str] = Counter()
    failed, started = 0, time.monotonic()
    with ProcessPoolExecutor(options.processes) as pool:
        for seed, (faults, violations) in zip(seeds, pool.map(play, seeds, chunksize=10), strict=True):
            fired.update(faults)
            if violations:
                failed += 1
                print(f"seed {seed}: {violations[0]}", flush=True)
    for fault in Fault:
        print(f"{fault:<22}{fired[fault]:>10,}")
    print(f"{failed} of {len(seeds):,} seeds failed, in {time.monotonic() - started:.0f} s")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
