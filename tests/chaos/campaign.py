"""Plays rounds with consecutive seeds on many rigs at once, and reports what struck."""

import argparse
import multiprocessing
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from faults import FAULTS
from plan import draw_action, draw_plan
from recorded import EVERY_CUT, RecordedRound
from rig import NatRig, Rig, build_preloads
from round import Round

PROGRESS_EVERY = 500
WORKERS_A_NAT_RIG = 8


class Seeds:
    """Each goes to one of the workers."""

    def __init__(self, seeds, rig):
        self.seeds, self.rig, self._taken = seeds, rig, multiprocessing.Value("l")

    def take(self):
        with self._taken.get_lock():
            self._taken.value += 1
            taken = self._taken.value
        return self.seeds[taken - 1] if taken <= len(self.seeds) else None


def _play(rig, plan):
    counts = (RecordedRound if plan.action == "recorded" else Round)(rig, plan).play()
    rig.clear()
    was_hit = any(count for (group, _), count in counts.items() if group == "struck")
    for kind in (f"action: {plan.action}", f"mode: {plan.mode}", f"manner: {plan.manner}", "all"):
        counts.update({("rounds", kind): 1, ("hit", kind): int(was_hit)})
    return counts


def _work_on(rig, seed, seeds, results):
    """Returns at the first failure, after which the rig is in no known state."""
    try:
        while seed is not None:
            plan = draw_plan(seed)
            counts = _play(rig, plan)
            following = None if seeds.rig is NatRig and rig.is_spent() else seeds.take()
            if following is None:
                rig.stop()
            results.put((seed, counts))
            seed = following
    except Exception:
        results.put((seed, f"\nFAILED seed {seed}: {plan}\n{traceback.format_exc()}{rig.logs()}\n"
                           f"Replay it with: make chaos SEED={seed} ROUNDS=1"))


def _work(queues, preload, results):
    try:
        for seeds in queues:
            for seed in iter(seeds.take, None):
                with seeds.rig(lambda _: {"LD_PRELOAD": preload}) as rig:
                    _work_on(rig, seed, seeds, results)
    finally:
        results.put(None)


def play(seeds, workers, preload):
    """Yields each seed, with its counts or the story of its failure."""
    nat = {seed for seed in seeds if draw_action(seed) == "nat"}
    queues = Seeds(sorted(nat), NatRig), Seeds([seed for seed in seeds if seed not in nat], Rig)
    results, context = multiprocessing.SimpleQueue(), multiprocessing.get_context("fork")
    for n in range(workers):
        context.Process(target=_work, args=(queues[n % WORKERS_A_NAT_RIG != 0:], preload, results),
                        daemon=True).start()
    for _ in range(workers):
        yield from iter(results.get, None)


def report(counts):
    def group(wanted):
        return [(name, count) for (each, name), count in sorted(counts.items()) if each == wanted]
    print(f"{'kind':26} rounds    hit")
    for kind, count in group("rounds"):
        print(f"{kind:26} {count:6} {counts['hit', kind]:6}")
    print(f"\n{'fault':26}  drawn struck")
    for name in (*FAULTS, EVERY_CUT):
        if counts["drawn", name]:
            print(f"{name:26} {counts['drawn', name]:6} {counts['struck', name]:6}")
    drawn, struck = (sum(count for _, count in group(each)) for each in ("drawn", "struck"))
    print(f"{'all':26} {drawn:6} {struck:6}\n")
    for title, each in (("rounds with", "seen"), ("runs", "runs")):
        print(f"{title}:", "; ".join(f"{count} {what}" for what, count in group(each)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("seed", "rounds", "workers"):
        parser.add_argument(name, type=int)
    parser.add_argument("--only", help="plays those of the seeds whose plan has this text")
    options = parser.parse_args()
    seeds = [seed for seed in range(options.seed, options.seed + options.rounds)
             if not options.only or options.only in str(draw_plan(seed))]
    began, counts, failed = time.monotonic(), Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        for seed, result in play(seeds, max(1, min(options.workers, len(seeds))),
                                 build_preloads(Path(folder))):
            if isinstance(result, str):
                failed.append(seed)
                print(result, flush=True)
                continue
            counts.update(result)
            if counts["rounds", "all"] % PROGRESS_EVERY == 0:
                print(f"{counts['rounds', 'all']} passed in {time.monotonic() - began:.0f} s",
                      flush=True)
    report(counts)
    print(f"chaos: {counts['rounds', 'all']} of {len(seeds)} rounds passed from seed "
          f"{options.seed}, in {time.monotonic() - began:.0f} s")
    if failed:
        sys.exit(f"chaos: these seeds failed: {sorted(failed)}")
    if counts["rounds", "all"] < len(seeds):
        sys.exit("chaos: some rounds were not played")


if __name__ == "__main__":
    main()
