"""Scoring a stored policy on a log that it never saw."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from natac.api.run import Run
from natac.api.verdict import on_rows, verdict_on
from natac.episodes import States
from natac.errors import NatacError, collecting_notes, warn
from natac.logs.columns import Columns
from natac.logs.fingerprint import Fingerprint
from natac.logs.labels import Labels
from natac.logs.read import open_log
from natac.logs.schema import Schema
from natac.settings import FRACTION, SEED

Policy = Callable[[States, np.ndarray], np.ndarray]
COLUMN_OPTIONS = tuple(
    x.name for x in fields(Columns) if x.name not in ("state", "categorical", "proposed")
)
OPTIONS = ("seed", "gamma", "greedy", *COLUMN_OPTIONS)


def evaluate_on_log(
    run: Run,
    log: Any,
    seed: int = 0,
    gamma: float | None = None,
    greedy: bool | None = None,
    **given: Any,
) -> dict[str, Any]:
    seed = SEED.parse("seed", seed)
    gamma = FRACTION.parse("gamma", run.config["settings"]["gamma"] if gamma is None else gamma)
    trained = run.config["kind"] == "train"
    known = _schema_of_trained(run) if trained else run.policy.schema

    with collecting_notes() as notes, open_log(log, _columns(run, given), seed, known) as opened:
        if trained:
            policy = _trained_policy(run, opened.schema)
        else:
            _refuse_training_log(run, opened.fingerprint)
            policy = run.policy.softmax
        policy = _on_log_actions(
            policy, len(known.actions), opened.log.actions, trained if greedy is None else greedy
        )
        verdict = verdict_on(opened, [on_rows(policy)], gamma, seed)
    return {"run": str(run.path), **verdict, "notes": notes}


def _columns(run: Run, given: dict[str, Any]) -> Columns:
    """The roles carry over from the run. Its spelling is only a fallback, in its schema."""
    dropped = {"state", "categorical", "quantity", "encoding", "decimal", "date_order"}
    if given.keys() & {"episode", "one_step", "continuing"}:
        dropped |= {"episode", "one_step", "continuing"}
    stored = {key: x for key, x in run.config.get("columns", {}).items() if key not in dropped}
    return Columns(**stored | given)


def _refuse_training_log(run: Run, fingerprint: Fingerprint) -> None:
    trained_on = Fingerprint.from_json(run.config["fingerprint"])
    overlap = trained_on.overlap(fingerprint)
    if overlap > 0.9:
        raise NatacError(
            f"{run.path} was fitted on these episodes, so they would flatter it: "
            "give a log that it has not seen (from collect, with another --seed)."
        )
    if overlap > 0.3:
        warn(
            f"About {overlap:.0%} of the episodes are also in the training log, which flatters it."
        )
    elif (seen := trained_on.rows_seen(fingerprint)) > 0.1:
        warn(f"About {seen:.0%} of the rows are also in the training log, which flatters it.")


def _on_log_actions(policy: Policy, known: int, total: int, greedy: bool) -> Policy:
    """The log may have actions that the policy never picks, except where it has nothing else."""

    def widened(states: States, allowed: np.ndarray) -> np.ndarray:
        stuck = ~allowed[:, :known].any(axis=1) & (allowed.shape[1] > 0)
        own = policy(states, allowed[:, :known] | stuck[:, None])
        shares = np.zeros((len(own), total))
        shares[:, :known] = np.arange(known) == own.argmax(axis=1)[:, None] if greedy else own
        if stuck.any():
            shares[stuck] = allowed[stuck] / allowed[stuck].sum(axis=1, keepdims=True)
        return shares

    return widened


def _schema_of_trained(run: Run) -> Schema:
    from gymnasium import spaces

    from natac.api.players import discrete_actions
    from natac.logs.observations import ObservationColumns

    actions = Labels(discrete_actions(run.policy.actions.space, "Scoring on a log"))
    space = run.policy.observations.space
    names = ObservationColumns(space).names
    if isinstance(space, spaces.Discrete):
        return Schema([], {names[0]: Labels(discrete_actions(space, ""))}, actions, False)
    return Schema(names, {}, actions, False)


def _trained_policy(run: Run, schema: Schema) -> Policy:
    from natac.logs.observations import ObservationColumns

    layout = ObservationColumns(run.policy.observations.space)

    def probabilities(states: States, allowed: np.ndarray) -> np.ndarray:
        observations = layout.observations(schema.by_name(states))
        return run.policy.probabilities(observations, mask=allowed if allowed.shape[1] else None)

    return probabilities
