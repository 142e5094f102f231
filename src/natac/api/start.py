"""`--start`: the first policy is a stored one, or imitates it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from natac.api.run import Run
from natac.errors import NatacError, warn
from natac.online.settings import ALGORITHMS, as_trained
from natac.policies.networks import weight_count
from natac.policies.trained import TrainedPolicy
from natac.simulators.demonstrations import demonstrate
from natac.simulators.simulator import Simulator

NETWORK_SETTINGS = ("hidden", "memory", "pictures", "observation_clip")
FORM = ("shapes", "clip", "squash", "memory", "pictures")
SHOWN_SHARE, FEWEST_SHOWN, MOST_SHOWN = 0.1, 500, 20_000
IMITATOR_NOISE = 0.3


def inherited(run: Run, algo: str) -> Mapping[str, Any]:
    """The settings that give a new run the same network."""
    if run.config["kind"] != "train" or algo not in ALGORITHMS:
        return {}
    stored, known = as_trained(run.config["algo"], run.config["settings"]), ALGORITHMS[algo].flags()
    return {name: stored[name] for name in NETWORK_SETTINGS if name in stored and name in known}


class Start:
    """Building one checks that the stored policy suits the simulator, and the new one's form."""

    def __init__(self, run: Run, fresh: TrainedPolicy, simulator: Simulator) -> None:
        self.run, self.fresh, self.simulator = run, fresh, simulator
        with run.policy.in_simulator(simulator.sample):
            theirs, ours = run.policy.details(), fresh.details()
        self.is_same_form = all(theirs.get(key) == ours[key] for key in FORM)
        if not self.is_same_form and type(fresh) is not TrainedPolicy:
            raise NatacError(
                f"{run.path} has another network, and a policy with memory or pictures can't "
                "imitate one: leave out --memory and --hidden, or add --pictures no."
            )

    def policy(self, steps: int, seed: int, noise_is_given: bool) -> tuple[int, TrainedPolicy]:
        """The simulator's steps that it took, and the policy."""
        count = weight_count(self.fresh.network)
        if self.is_same_form:
            used, policy = 0, self.fresh.with_arrays(self.run.policy.arrays())
            # What noise a finished run has left is too little to find a changed task's answer.
            theirs, fresh = policy.weights[count:], self.fresh.weights[count:]
            log_std = np.maximum(theirs, (theirs + fresh) / 2)
        else:
            used = int(np.clip(SHOWN_SHARE * steps, FEWEST_SHOWN, MOST_SHOWN))
            policy = self._imitator(used, seed)
            log_std = np.full(policy.actions.continuous, np.log(IMITATOR_NOISE), np.float32)
        log_std = self.fresh.weights[count:] if noise_is_given else log_std
        return used, replace(policy, weights=np.concatenate([policy.weights[:count], log_std]))

    def _imitator(self, steps: int, seed: int) -> TrainedPolicy:
        from natac.online.imitation import imitate  # It loads JAX.

        if self.run.config["kind"] == "train":
            warn(f"{self.run.path} has another network, so the new policy starts by imitating it.")
        with self.simulator.recipe.open() as env, self.run.policy.in_simulator(env) as teacher:
            shown = demonstrate(env, teacher, self.fresh, steps, seed)
        return imitate(self.fresh, shown, seed)
