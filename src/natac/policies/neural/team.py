"""A policy that a team shares. It acts on PettingZoo's dicts, with an entry for each agent."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from natac.errors import NatacError
from natac.policies import masks
from natac.policies.neural.policy import NeuralPolicy

AGENT, OBSERVATION = "agent", "observation"
"""The keys of what the network sees: an agent's place in `possible_agents`, and its own view."""


def observed_mask(observation: Any) -> Any:
    return observation.get(masks.KEY) if isinstance(observation, Mapping) else None


def as_used(policy: NeuralPolicy) -> NeuralPolicy:
    kind = TeamPolicy if policy.agents else NeuralPolicy
    return kind(**{field.name: getattr(policy, field.name) for field in fields(policy)})


class TeamPolicy(NeuralPolicy):
    """`mask` is a dict by agent too, of masks or of the infos that hold them. Each agent has its
    own memory, which is cleared when it is absent from a call."""

    def act(
        self,
        observation: Any,
        *,
        mask: Any = None,
        greedy: bool | None = None,
        rng: np.random.Generator | None = None,
        episode_start: Any = None,
    ) -> Any:
        if _is_one_agents(observation):
            return super().act(
                observation, mask=mask, greedy=greedy, rng=rng, episode_start=episode_start
            )
        decided = self._decided(observation, mask, self._kept_memory, episode_start)
        if self.network.core.size:
            self._keep({name: x[1] for name, x in decided.items()}, episode_start)
        return self._chosen(decided, greedy, rng)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool | None = None,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        if _is_one_agents(observation):
            return super().predict(observation, state, episode_start, deterministic, action_masks)
        decided = self._decided(observation, action_masks, state, episode_start)
        memory = {name: x[1] for name, x in decided.items()} if self.network.core.size else None
        return self._chosen(decided, deterministic, None), memory

    def probabilities(
        self, observation: Any, *, mask: Any = None, episode_start: Any = None
    ) -> Any:
        if _is_one_agents(observation):
            return super().probabilities(observation, mask=mask, episode_start=episode_start)
        decided = self._decided(observation, mask, self._kept_memory, episode_start)
        return {name: x[0].probabilities()[0] for name, x in decided.items()}

    def _decided(self, given: Any, mask: Any, memory: Any, episode_start: Any) -> dict[Any, Any]:
        if not isinstance(given, Mapping) or not set(map(str, given)) <= set(self.agents):
            raise NatacError(
                "A team's policy takes a dict of observations, as its simulator gives: by agent, "
                f"among {', '.join(self.agents[:10])}."
            )
        decided, memory = {}, {} if episode_start or not isinstance(memory, dict) else memory
        for name, own in given.items():
            flags = (mask or {}).get(name)
            flags = flags.get(masks.KEY) if isinstance(flags, Mapping) else flags
            flags = observed_mask(own) if flags is None else flags
            if flags is not None and not np.any(flags):  # One that has just left may have none.
                flags = np.ones(self.actions.logits, bool)
            seen = {AGENT: self.agents.index(str(name)), OBSERVATION: own}
            decided[name] = self.decide(
                seen, flags if self.actions.logits else None, memory.get(name)
            )
        return decided

    def _chosen(self, decided: dict[Any, Any], greedy: bool | None, rng: Any) -> dict[Any, Any]:
        rng, greedy = rng or np.random.default_rng(), self.is_greedy(greedy)
        return {name: self.decode(x[0].sample(rng, greedy), True) for name, x in decided.items()}


def _is_one_agents(given: Any) -> bool:
    return isinstance(given, Mapping) and given.keys() == {AGENT, OBSERVATION}
