"""Plays rounds with consecutive seeds on a few rigs at once, and reports what struck."""

import argparse
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from faults import FAULTS
from netlab.machine import build_library
from plan import draw_plan
from rig import SHIM, Rig
from round import Round

PROGRESS_EVERY = 50


class Campaign:
    def __init__(self, seeds, shim):
        self.seeds, self.shim = list(reversed(seeds)), shim
        self.passed, self.failed = [], []

    def _play(self, rig, plan):
        counts = Round(rig, plan).play()
        rig.clear()
        self.passed.append(counts)
        if len(self.passed) % PROGRESS_EVERY == 0:
            print(f"{len(self.passed)} rounds passed", flush=True)

    def _work_on(self, rig):
        """Returns at the first failure, after which the rig is in no known state."""
        plan = None
        try:
            for seed in iter(self._next_seed, None):
                plan = draw_plan(seed)
                self._play(rig, plan)
            rig.stop()
        except Exception:
            if not plan:
                raise
            self.failed.append(plan.seed)
            print(f"\nFAILED seed {plan.seed}: {plan}\n{traceback.format_exc()}{rig.logs()}\n"
                  f"Replay it with: make chaos SEED={plan.seed} ROUNDS=1", flush=True)

    def _next_seed(self):
        try:
            return self.seeds.pop()
        except IndexError:
            return None

    def work(self):
        while self.seeds:
            with Rig(lambda _: {"LD_PRELOAD": str(self.shim)}) as rig:
                self._work_on(rig)

    def report(self):
        counts = sum(self.passed, Counter())
        print(f"{'fault':24} drawn struck")
        for name in FAULTS:
            if counts["drawn", name]:
                print(f"{name:24} {counts['drawn', name]:5} {counts['struck', name]:6}")
        print("runs:", "; ".join(f"{count} {what}" for (kind, what), count in sorted(counts.items())
                                 if kind == "runs"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("seed", "rounds", "workers"):
        parser.add_argument(name, type=int)
    options = parser.parse_args()
    began, workers = time.monotonic(), max(1, min(options.workers, options.rounds))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(workers) as pool:
        campaign = Campaign(range(options.seed, options.seed + options.rounds),
                            build_library(SHIM, Path(folder)))
        try:
            for worker in [pool.submit(campaign.work) for _ in range(workers)]:
                worker.result()
        finally:
            campaign.seeds.clear()
    campaign.report()
    print(f"chaos: {len(campaign.passed)} of {options.rounds} rounds passed from seed "
          f"{options.seed}, in {time.monotonic() - began:.0f} s")
    if campaign.failed:
        sys.exit(f"chaos: these seeds failed: {sorted(campaign.failed)}")


if __name__ == "__main__":
    main()
