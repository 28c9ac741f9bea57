"""`make simulate`: many schedules, and how often each fault and state was reached."""

import argparse
import gc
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
    parser.add_argument("--minutes", type=float, default=60, help="fail if they take longer")
    parser.add_argument("--trace", action="store_true", help="print every step, and no table")
    options = parser.parse_args()
    logging.getLogger("steadrun").setLevel(logging.ERROR)
    gc.freeze()  # Or every full collection walks all that was imported.
    seeds, began = range(options.seed, options.seed + options.schedules), time.monotonic()
    times, schedules, failures, done = Counter(), Counter(), 0, 0
    with ProcessPoolExecutor(options.processes) as pool:
        for report in pool.map(simulate if options.trace else without_trace, seeds, chunksize=10):
            times.update(report.reached)
            schedules.update(report.reached.keys())
            failures, done = failures + bool(report.broken), done + 1
            for line in report.trace:
                print(line)
            if report.broken and failures <= FAILURES_SHOWN:
                print(report, flush=True)
            if time.monotonic() - began > 60 * options.minutes:
                pool.shutdown(cancel_futures=True)
                break
    if not options.trace:
        print(f"{'':50}{'times':>10}{'schedules':>10}")
        for name in sorted(times):
            print(f"{name:50}{times[name]:10,}{schedules[name]:10,}")
        print(f"{failures} of {done:,} schedules failed, in {time.monotonic() - began:.0f} s")
    sys.exit("The time ran out." if done < len(seeds) else bool(failures))


if __name__ == "__main__":
    main()
