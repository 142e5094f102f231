"""`--start`: the first policy is a stored one, or imitates that or the user's controller."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from natac.errors import warn
from natac.online.settings import ALGORITHMS
from natac.policies.mlp import weight_count
from natac.policies.neural.policy import NeuralPolicy
from natac.simulators.batch import Batch, mapped
from natac.simulators.demonstrations import Demonstrations, demonstrate
from natac.simulators.simulator import Simulator

FORM = ("shapes", "clip", "squash", "memory", "pictures", "own")
SHOWN_FRACTION, FEWEST_SHOWN, MOST_SHOWN = 0.1, 500, 20_000
IMITATOR_NOISE = 0.3


def inherited(run: Any, algo: str) -> Mapping[str, Any]:
    """The settings that give a new run the same network."""
    if run.config["kind"] != "train" or algo not in ALGORITHMS:
        return {}
    details = run.policy.details() | {"observation_clip": run.policy.clip}
    names = {"memory", "pictures", "observation_clip"} & ALGORITHMS[algo].flags().keys()
    return {name: details[name] for name in names} | {"hidden": run.config["settings"]["hidden"]}


def cloned(fresh: NeuralPolicy, logged: Batch, seed: int) -> NeuralPolicy:
    """A first policy that does as the log does."""
    from natac.online.imitation import imitate  # It loads JAX.

    logged = mapped(lambda array: array[:, 0], logged).with_observations(lambda x: x.astype("f"))
    inputs = logged.inputs
    policy = imitate(fresh, Demonstrations(inputs, inputs.memory, logged.actions), seed)
    log_std = np.full(policy.actions.continuous, np.log(IMITATOR_NOISE), np.float32)
    return replace(
        policy, weights=np.concatenate([policy.weights[: weight_count(policy.network)], log_std])
    )


class Start:
    """Building one checks that the stored policy suits the simulator, and the new one's form."""

    def __init__(self, run: Any, fresh: NeuralPolicy, simulator: Simulator) -> None:
        self.run, self.fresh, self.simulator = run, fresh, simulator
        with run.policy.in_simulator(simulator.sample):
            is_neural, ours = isinstance(run.policy, NeuralPolicy), fresh.details()
            theirs = run.policy.details() if is_neural else {}
        self.is_same_form = all(theirs.get(key) == ours[key] for key in FORM)

    def policy(self, steps: int, seed: int, noise_is_given: bool) -> tuple[int, NeuralPolicy]:
        """The simulator's steps that it took, and the policy."""
        count = weight_count(self.fresh.network)
        if self.is_same_form:
            used, policy = 0, self.fresh.with_arrays(self.run.policy.arrays())
            # What noise a finished run has left is too little to find a changed task's answer.
            theirs, fresh = policy.weights[count:], self.fresh.weights[count:]
            log_std = np.maximum(theirs, (theirs + fresh) / 2)
        else:
            used = int(np.clip(SHOWN_FRACTION * steps, FEWEST_SHOWN, MOST_SHOWN))
            policy = self._imitator(used, seed)
            log_std = np.full(policy.actions.continuous, np.log(IMITATOR_NOISE), np.float32)
        log_std = self.fresh.weights[count:] if noise_is_given else log_std
        return used, replace(policy, weights=np.concatenate([policy.weights[:count], log_std]))

    def _imitator(self, steps: int, seed: int) -> NeuralPolicy:
        from natac.online.imitation import imitate  # It loads JAX.

        if self.run.config["kind"] == "train":
            warn(f"{self.run.path} has another network, so the new policy starts by imitating it.")
        with self.simulator.recipe.open() as env, self.run.policy.in_simulator(env) as teacher:
            shown = demonstrate(env, teacher, self.fresh, steps, seed)
        return imitate(self.fresh, shown, seed)
