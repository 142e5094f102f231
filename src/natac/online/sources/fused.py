"""In a JAX simulator, each rollout and its update are one compiled program.

The batch never leaves the device. The host gets a turn between updates, for the metrics, the
callback, checkpoints and Ctrl-C.
"""

from typing import Any

import jax
import numpy as np

from natac.neural import QUICK_TO_COMPILE
from natac.online.cache import mending_cache
from natac.online.compiling import CompiledUpdate, is_finite
from natac.online.sources.source import Request, Round, Steps
from natac.simulators.batch import absent_signals
from natac.simulators.compiled.collector import Compiled
from natac.simulators.environment import blame_simulator


class Fused:
    def __init__(self, collector: Compiled) -> None:
        self._collector = collector
        self._program: Any = None

    def round(self, request: Request, update: CompiledUpdate, *arguments: Any) -> Round:
        collector, (policy, sampling, number) = self._collector, request

        def program(start: Any, scalings: Any, state: Any, *rest: Any) -> Any:
            with blame_simulator():
                rolled = collector.roll(sampling.signals, start, state.actor, scalings)
            carried, whole, episodes, finite = rolled
            batch = whole.thinned(sampling.send_every)
            learned, metrics = update.function(Steps(batch, scalings), state, *rest)
            # A simulator in float64 would otherwise turn the weights into that.
            state = jax.tree.map(lambda new, old: new.astype(old.dtype), learned, state)
            rows = policy.unscaled(batch.inputs, batch.next_inputs.memory)
            summary = batch.rewards.mean(), len(rows), rows.mean(0), rows.var(0)
            # The summary covers the observations that steps began from.
            is_sound = is_finite((state, summary)) & (finite[1] & finite[2]).all()
            return carried, episodes, summary, (state, metrics, is_sound)

        inputs = collector.start_of(sampling, number), policy.scalings, *arguments
        if not self._program:
            with mending_cache():
                self._program = jax.jit(program).lower(*inputs).compile(QUICK_TO_COMPILE)
        carried, episodes, summary, outcome = self._program(*inputs)
        if not outcome[-1]:  # If the simulator is to blame, this says how.
            collector.collect(*request)
        collector.carried = carried
        reward, count, mean, variance = map(np.asarray, summary)
        normaliser = policy.normaliser.merged(int(count), mean, variance, policy.is_quantity)
        absent = absent_signals(dict(zip(sampling.signals, episodes[4:], strict=True)))
        finished = collector.finished_episodes(episodes)
        return Round(outcome, normaliser, finished, float(reward), np.nan, absent)
