"""`make simulate`: many schedules, and how often each fault and state was reached."""

import argparse
import logging
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from simulation.world import simulate

FAILURES_SHOWN = 10


def without_trace(seed):
    return replace(simulate(seed), trace=[])


def main():
    parser = argparse.ArgumentParser(prog="simulation")
    parser.add_argument("--schedules", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first schedule")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--trace", action="store_true", help="print every step, and no table")
    options = parser.parse_args()
    logging.getLogger("steadrun").setLevel(logging.ERROR)
    seeds, began = range(options.seed, options.seed + options.schedules), time.monotonic()
    times, schedules, failures = Counter(), Counter(), 0
    with ProcessPoolExecutor(options.processes) as pool:
        for report in pool.map(simulate if options.trace else without_trace, seeds, chunksize=20):
            times.update(report.reached)
            schedules.update(report.reached.keys())
            failures += bool(report.broken)
            for line in report.trace:
                print(line)
            if report.broken and failures <= FAILURES_SHOWN:
                print(report, flush=True)
    if not options.trace:
        print(f"{'':50}{'times':>10}{'schedules':>10}")
        for name in sorted(times):
            print(f"{name:50}{times[name]:10,}{schedules[name]:10,}")
        print(f"{failures} of {len(seeds):,} schedules failed, in {time.monotonic() - began:.0f} s")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
