"""A learner in a JAX simulator: each rollout and its update are one compiled program.

The batch never leaves the device. The host gets a turn between updates, for the metrics, the
callback, checkpoints and Ctrl-C.
"""

from typing import Any

import jax
import numpy as np

from natac.online.compiling import is_finite, mending_cache
from natac.online.learner import Learner
from natac.online.loop import Round
from natac.online.steps import Steps
from natac.policies.normaliser import Scaling
from natac.simulators.compiled.collector import Compiled, finished_episodes
from natac.simulators.environment import blame_simulator

QUICK_TO_COMPILE: Any = {"xla_backend_optimization_level": 1}
"""It runs no slower."""


class FusedLearner(Learner):
    _program: Any = None

    def advance(self, collector: Any, iteration: int, progress: float) -> Round:
        policy, place = self.policy, collector.place(iteration)
        inputs = self._inputs(policy.scaling, iteration, progress)
        if not self._program:
            self._program = self._compiled(collector, place, inputs)
        carried, episodes, summary, outcome = self._program(place, *inputs)
        if not outcome[-1]:  # If the simulator is to blame, this says how.
            collector.collect(policy, self.sampling, iteration)
        collector.carried = carried
        count = self.batch_steps // self.sampling.send_every
        reward, mean, variance = map(np.asarray, summary)
        normaliser = policy.normaliser.merged(count, mean, variance, policy.is_quantity)
        metrics = self._adopt(outcome, normaliser, iteration)
        return Round(None, finished_episodes(episodes), float(reward), metrics, np.nan)

    def _compiled(self, collector: Compiled, place: Any, inputs: tuple[Any, ...]) -> Any:
        def program(place: Any, state: Any, scaling: Scaling, entropy: Any, progress: Any) -> Any:
            with blame_simulator():
                carried, whole, episodes = collector.roll(
                    self.sampling, place, state.actor, scaling
                )
            batch = whole.thinned(self.sampling.send_every)
            steps, key = Steps(batch, scaling), jax.random.key(entropy)
            learned, metrics = self._learn(state, steps, key, progress)
            # A simulator in float64 would otherwise turn the weights into that.
            state = jax.tree.map(lambda new, old: new.astype(old.dtype), learned, state)
            rows = batch.observations.reshape(-1, batch.observations.shape[-1])
            summary = batch.rewards.mean(), rows.mean(0), rows.var(0)
            finite = is_finite((state, summary, whole.rewards, whole.next_observations))
            return carried, episodes, summary, (state, metrics, finite)

        with mending_cache():
            return jax.jit(program).lower(place, *inputs).compile(QUICK_TO_COMPILE)
