"""Either kind of stored policy, acting in a given simulator."""

from collections import Counter
from typing import Any

import gymnasium as gym
import numpy as np

from natac.api.run import Run
from natac.errors import NatacError, warn
from natac.policies.actions import Actions
from natac.policies.observations import Observations


def player_for(run: Run, env: gym.Env, greedy: bool | None) -> "TrainedPlayer | FittedPlayer":
    if run.config["kind"] == "train":
        return TrainedPlayer(run, env, greedy is None or greedy)
    return FittedPlayer(run, env, bool(greedy))


def discrete_actions(space: gym.Space, purpose: str) -> range:
    if not isinstance(space, gym.spaces.Discrete):
        raise NatacError(f"{purpose} needs one Discrete action, not {space}: use natac train.")
    return range(int(space.start), int(space.start + space.n))


def mode(shares: np.ndarray) -> np.ndarray:
    """All the probability on the likeliest action."""
    return (np.arange(shares.shape[-1]) == shares.argmax(axis=-1)[..., None]).astype(float)


class TrainedPlayer:
    def __init__(self, run: Run, env: gym.Env, greedy: bool) -> None:
        self.policy, self.greedy = run.policy, greedy
        self.observes_mask = self.policy.observes_mask
        own_observations, own_actions = self.policy.observations, self.policy.actions
        fits = Observations(env.observation_space).shape == own_observations.shape
        if not fits or env.action_space != own_actions.space:
            raise NatacError(
                f"{run.path} maps {own_observations.space} to {own_actions.space}, which this "
                "environment does not: give the one it was trained on."
            )

    def act(self, observation: Any, mask: Any, rng: np.random.Generator) -> Any:
        return self.policy.act(observation, mask=mask, greedy=self.greedy, rng=rng)

    def shares(self, observation: Any, mask: Any) -> np.ndarray:
        shares = self.policy.probabilities(observation, mask=mask)
        return mode(shares) if self.greedy else shares

    def finish(self) -> None:
        """Nothing to report."""


class FittedPlayer:
    observes_mask = True

    def __init__(self, run: Run, env: gym.Env, greedy: bool) -> None:
        from natac.logs.labels import Labels
        from natac.logs.observations import ObservationColumns

        self.policy, self.greedy = run.policy, greedy
        self.choices = discrete_actions(env.action_space, "A policy from fit")
        self.actions = Actions(env.action_space)
        self.places = np.array([Labels(self.choices).code(x) for x in self.policy.actions])
        if self.places.max() == len(self.choices):
            raise NatacError(
                f"The policy's actions {self.policy.actions[:10]} are not this environment's "
                f"{env.action_space}: give the environment that the log came from."
            )
        self.layout = ObservationColumns(env.observation_space)
        self.columns = _match_columns(self.policy.state_columns, self.layout.names)
        self.steps = 0
        self.unfamiliar: Counter[str | None] = Counter()
        self.masks_given = False

    def shares(self, observation: Any, mask: Any) -> np.ndarray:
        """Over the environment's actions, of which the log may have had only some."""
        values = np.concatenate(self.layout.flatten(observation))[None, self.columns]
        states = self.policy.states_of(values)
        self.steps += 1
        self.unfamiliar += self.policy.count_unfamiliar(states)
        allowed = np.zeros((1, 0), bool)
        if mask is not None:
            self.masks_given, flags = True, self.actions.read_mask(mask)
            allowed = flags[:, self.places]
            if not allowed.any():
                return flags[0] / flags.sum()
        shares = np.zeros(len(self.choices))
        shares[self.places] = self.policy.softmax(states, allowed)[0]
        return mode(shares) if self.greedy else shares

    def act(self, observation: Any, mask: Any, rng: np.random.Generator) -> int:
        return self.choices[rng.choice(len(self.choices), p=self.shares(observation, mask))]

    def finish(self) -> None:
        self.policy.warn_of(self.unfamiliar, self.steps, self.masks_given)


def _match_columns(wanted: list[str], offered: list[str]) -> list[int]:
    from natac.logs.tables import find_column

    found = [find_column(offered, name) for name in wanted]
    if all(found):
        return [offered.index(str(name)) for name in found]
    if len(wanted) != len(offered) or any(found):
        raise NatacError(
            f"The policy acts on {', '.join(wanted)}, but the environment gives "
            f"{', '.join(offered)}: fit on columns with those names."
        )
    if len(wanted) > 1:
        warn(f"The observation's entries are taken to be {', '.join(wanted)}, in that order.")
    return list(range(len(wanted)))
