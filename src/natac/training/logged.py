"""`train --log`: a log's steps, as the policy of a simulator would have recorded them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from natac.episodes import Rows
from natac.errors import NatacError
from natac.logs.amounts import Grid
from natac.logs.columns import Columns
from natac.logs.labels import Labels
from natac.logs.observations import ObservationColumns, action_columns
from natac.logs.read import open_log, spare_columns
from natac.logs.schema import Schema
from natac.logs.tables import find_column
from natac.online.sources.buffer_size import AUTO_STEPS, step_of
from natac.policies.actions import discrete_actions
from natac.policies.neural.network import Inputs
from natac.policies.neural.policy import NeuralPolicy
from natac.policies.tables.simulated import match_columns
from natac.seeds import Stream, generator
from natac.simulators.batch import Batch, mapped

MOST_CELLS, STRETCH = 50_000_000, 200
"""Of a larger log, random stretches of steps are kept."""


def logged_steps(
    source: Any,
    options: dict[str, Any],
    policy: NeuralPolicy,
    signals: Sequence[str],
    priced: Sequence[str],
    seed: int,
) -> Batch:
    """As (step, 1). The `priced` signals are columns of the same names."""
    for cause, holds in {
        "--memory": policy.network.core.size,
        "pictures": policy.observations.pictures,
        "a team": policy.agents,
    }.items():
        if holds:
            raise NatacError(f"--log does not go with {cause}: leave it out, and give --start.")
    columns = Columns(**options)
    layout, space = ObservationColumns(policy.observations.space), policy.actions.space
    names, is_choice = action_columns(space), isinstance(space, spaces.Discrete)
    action = columns.action or (None if names[0] in ("action", "action_0") else ",".join(names))
    columns = replace(columns, action=action, amount=not is_choice, outcomes=priced)
    state, places = _state_columns(source, columns, layout.names)
    schema = Schema(
        state,
        {},
        Labels(discrete_actions(space, "A log") if is_choice else ()),
        policy.masked,
        grid=None if is_choice or names[1:] else Grid(),
        amounts={name: [] for name in names if names[1:]},
    )
    with open_log(source, columns, seed, schema, is_judged=False) as opened:
        for label in opened.schema.actions.labels[len(schema.actions) :] if is_choice else ():
            raise NatacError(f"The log takes action {label!r}, which is not in {space}: mend it.")
        share = min(AUTO_STEPS, MOST_CELLS // policy.observations.size) / opened.log.rows
        parts = []
        for rows, kept in _kept(opened.log.shards, share, seed):
            seen = _observations(policy, layout, state, rows.quantities, places)
            values = dict(zip(opened.columns.outcomes, rows.outcomes.T, strict=True))
            own = {
                x: values.get(str(find_column([*values], x)), np.nan * rows.reward) for x in signals
            }
            parts.append(_batch(policy, rows, kept, seen, own))
    step = step_of(policy, signals)
    return mapped(lambda kind, *x: np.concatenate(x).astype(kind.dtype)[:, None], step, *parts)


def _state_columns(source: Any, columns: Columns, wanted: list[str]) -> tuple[list[str], list[int]]:
    """The log's columns, and each one's place in an observation."""
    spare = spare_columns(source, columns)
    if columns.state is None and all(find_column(spare, name) for name in wanted):
        return wanted, list(range(len(wanted)))
    if len(spare) != len(wanted):
        raise NatacError(
            f"An observation is {', '.join(wanted[:30])}, and the log has {', '.join(spare[:30])}: "
            "name its columns for those with --state, in that order."
        )
    return spare, match_columns(spare, wanted)


def _kept(shards: Sequence[Rows], share: float, seed: int) -> Iterator[tuple[Rows, np.ndarray]]:
    rng = generator(seed, Stream.IMITATION, 0)
    for rows in shards:
        stretch = np.cumsum(rows.step % STRETCH == 0) - 1
        yield rows, np.flatnonzero(rows.complete & (rng.random(stretch[-1] + 1) < share)[stretch])


def _observations(
    policy: NeuralPolicy,
    layout: ObservationColumns,
    state: list[str],
    table: np.ndarray,
    places: list[int],
) -> np.ndarray:
    for column in np.flatnonzero(np.isnan(table).any(axis=0))[:1]:
        raise NatacError(
            f"Column {state[column]!r} has empty cells, which no observation has: fill them in."
        )
    named = {layout.names[place]: x for place, x in zip(places, table.T, strict=True)}
    return policy.observations.encode(layout.observations(named))


def _batch(
    policy: NeuralPolicy, rows: Rows, kept: np.ndarray, seen: np.ndarray, signals: dict[str, Any]
) -> Batch:
    is_masked = policy.masked and rows.allowed.size
    masks = (
        rows.allowed if is_masked else np.ones((len(rows), policy.actions.logits * policy.masked))
    )
    before, after = (
        Inputs(seen[x], seen[x, :0], masks[x]) for x in (kept, kept + rows.linked[kept])
    )
    samples = (
        policy.actions.samples_of(rows.amount[kept])
        if rows.amount.size
        else rows.action[kept, None]
    )
    is_cut = (np.diff(kept, append=-1) != 1) & ~rows.terminal[kept]
    values = {name: x[kept] for name, x in signals.items()}
    ends = rows.terminal[kept], np.zeros_like(is_cut), is_cut
    return Batch(before, samples, rows.reward[kept], values, after, *ends)
