"""For replay.py: the steps and the seconds until natac's greedy policy solves Pendulum.

It is scored as the peers are, on the plain task with the clock stopped.
"""

import math
import sys
import tempfile
from functools import partial

from peers.scoring import Stopwatch, mean_return

import natac
from natac.api import training

TARGET, EPISODES = -200, 20


class Solved(Exception):
    """Ends the run without its final scoring, which would take minutes."""


def check(run, clock, every, seed, row):
    if row["steps"] % every == 0:
        with clock.paused() as seconds:
            if mean_return("Pendulum-v1", natac.load(run).policy.act, EPISODES, seed) >= TARGET:
                raise Solved(row["steps"], seconds)


if __name__ == "__main__":
    task, algo, steps, every, seed, launched = sys.argv[1:]
    training.CHECKPOINT_SECONDS = 0  # So that the folder always has the latest policy.
    with tempfile.TemporaryDirectory() as run:
        callback = partial(check, run, Stopwatch(float(launched)), int(every), int(seed))
        options = {"algo": algo, "steps": steps, "seed": seed, "out": run, "callback": callback}
        try:
            natac.train(task, **options)
            print(math.inf, math.inf)
        except Solved as solved:
            print(*solved.args)
