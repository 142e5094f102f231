"""`--algo auto`: which learner, and how much it learns from each step.

docs/training.md gives the reason for each choice.
"""

from collections.abc import Collection
from typing import Any

from natac.online.defaults import Situation
from natac.online.settings import Nac, NacReplay

AUTO, LEARNERS = "auto", ("nac", "nac-replay")
FEW_STEPS = 40_000
"""Twenty of nac's batches."""
UPDATES_FOR_BOXES, UPDATES_FOR_CHOICES = 80_000, 20_000
"""What a long run's updates come to. One of choices costs more, and weighs every action at once."""
FEWEST_PER_STEP, MOST_PER_STEP = 0.04, 3.0
STEPS_FOR_A_LARGER_BATCH, LARGEST_GROWTH = 100_000, 4


def named_by(given: Collection[str], start: str | None, has_modules: bool) -> str | None:
    """The learner that the given settings or networks, or the start's own algorithm, ask for."""
    given = set(given) - {"eval_every"}  # Watching a run never changes its policy.
    foreign_to_nac, foreign_to_replay = (given - x.flags().keys() for x in (Nac, NacReplay))
    if bool(foreign_to_nac) != bool(foreign_to_replay):
        return "nac-replay" if foreign_to_nac else "nac"
    if start in LEARNERS:
        return start
    return "nac" if given or has_modules else None


def learner_for(situation: Situation) -> str:
    if situation.steps_are_cheap or situation.sees_pictures:
        return "nac"  # Replay would spend far longer on a step than the simulator does.
    replays = situation.has_box_actions or situation.has_finite_states
    return "nac-replay" if replays or situation.steps < FEW_STEPS else "nac"


def replay_pace(situation: Situation) -> dict[str, Any]:
    """A longer run learns less from each step, and so samples in larger batches. A log's steps
    pay for updates as the run's own do."""
    updates = UPDATES_FOR_BOXES if situation.has_box_actions else UPDATES_FOR_CHOICES
    steps = situation.steps + situation.logged_steps
    per_step = min(
        max(updates / (updates + steps) * steps / situation.steps, FEWEST_PER_STEP), MOST_PER_STEP
    )
    growth = min(max(situation.steps // STEPS_FOR_A_LARGER_BATCH, 1), LARGEST_GROWTH)
    return {
        "updates_per_step": "auto" if situation.ends_on_time else round(per_step, 3),
        "envs": situation.envs or growth * NacReplay.envs,
        "batch_size": growth * NacReplay.batch_size,
    }
