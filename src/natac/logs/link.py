"""Parsed rows in any order, to episodes end to end."""

import numpy as np
import polars as pl

from natac.episodes import NO_ACTION, Rows
from natac.errors import NatacError, typed, warn
from natac.logs.parse import Parser
from natac.logs.schema import Schema, by_action, side_by_side
from natac.logs.tables import Table, same_name
from natac.logs.times import DAY

STRAY_STEPS = 0.1
"""So many may run backwards because clocks differ. More mean that the rows are in another order."""


def link(frame: pl.DataFrame, schema: Schema, parser: Parser, has_propensities: bool) -> Rows:
    """Without a unit, the rows are in no group yet."""
    context, continuing = parser.context, parser.columns.continuing
    frame = frame.with_row_index("arrival").sort("episode", "order", maintain_order=True)
    table, count = Table(frame), len(frame)
    first = (frame["episode"] != frame["episode"].shift(1)).fill_null(True).to_numpy()
    last = np.roll(first, -1)
    if step := parser.layout.roles.get("step"):
        _check_steps(table, first, step, parser.times.clock_only)
    else:
        _check_file_order(table, first, context.times)

    closing = frame["action"].is_null().to_numpy()
    table.refuse(
        closing & (first | ~last),
        None,
        "the row has no action or reward, which only an episode's closing row may lack; "
        "fill them in, or delete it",
    )
    terminated, truncated = (
        frame[flag].to_numpy() if flag in frame.columns else None
        for flag in ("terminated", "truncated")
    )
    before_closing = np.roll(closing, -1)
    for flags in (terminated, truncated):
        if flags is not None:
            table.refuse(
                flags & ~last & ~before_closing,
                None,
                "the episode is flagged as ending here, but more of its rows follow; "
                "give those an episode of their own, or mend the flag",
            )
    if terminated is not None:
        terminal = terminated | (before_closing & np.roll(terminated, -1))
    else:
        terminal = last & (not continuing) & (True if truncated is None else ~truncated)
    terminal = terminal & ~closing

    amount = [frame["action"].to_numpy()] if schema.grid else []
    if schema.amounts:
        amount, codes = [frame[f"amount:{x}"].to_numpy() for x in schema.amounts], np.zeros(count)
    else:
        codes = schema.grid.codes(*amount) if schema.grid else schema.actions.codes(frame["action"])
    action = np.where(closing, NO_ACTION, codes).astype(np.int16)
    allowed = _allowed(table, schema, action)
    absent = [np.zeros((count, 0))] * 2
    is_partial = has_propensities and parser.unexplored > 0
    is_whole = has_propensities and not is_partial
    distribution, propensity = _probabilities(table, schema, action) if is_whole else absent
    partial = [frame["propensity"].fill_nan(None).to_numpy()] if is_partial else []
    partial = [np.where(closing, np.roll(x, 1), x) for x in partial]
    quantities = [frame[f"q{place}"].to_numpy() for place in range(len(schema.quantities))]
    categories = [frame[f"c{place}"] for place in range(len(schema.categories))]
    position = np.arange(count, dtype=np.int32)
    start = np.maximum.accumulate(position * first)
    segments = [parser.segments.codes(frame)[start]] if parser.segments else []
    return Rows(
        **schema.states(quantities, categories, count)._asdict(),
        allowed=allowed,
        action=action,
        amount=side_by_side(amount, count, float),
        propensity=propensity,
        partial_propensity=side_by_side(partial, count, float),
        distribution=distribution,
        step=position - start,
        terminal=terminal,
        linked=~last & ~terminal,
        position=frame["position"].to_numpy()[position if continuing else start],
        segment=side_by_side(segments, count, np.int32),
        **context.link(table, schema.actions, action, start),
        **parser.outcomes.link(frame, schema, action),
        **parser.weights.link(table, action, start),
    )


def _check_steps(table: Table, first: np.ndarray, name: str, clock_only: bool) -> None:
    frame = table.frame
    gaps = np.diff(frame["order"].to_numpy(), prepend=0)
    for row in np.flatnonzero(~first & (gaps == 0))[:1].tolist():
        cure = f"say {typed('--ignore', name)}" if same_name(name) == "step" else "leave out --step"
        raise NatacError(
            f"{table.where(row)}: step {frame['step'][row]} of episode {frame['episode'][row]} is "
            f"also at {table.where(row - 1)}; delete the copy, give each decision its own step, "
            f"or {cure} to take the rows in file order."
        )
    if clock_only:
        moved = np.diff(frame["arrival"].cast(int).to_numpy(), prepend=0) < 0
        problem = f"{name!r} has no date, and the episode may pass midnight; add the dates"
        table.refuse(~first & (moved | (gaps > DAY / 2)), None, problem)


def _check_file_order(table: Table, first: np.ndarray, times: list[str]) -> None:
    """Without a step, some time column should run forwards within episodes."""
    backwards = {}
    for name in times:
        moments = table.frame[f"cause:{name}"].to_numpy()
        gaps = np.nan_to_num(np.diff(moments, prepend=0)) * ~first
        if (moments < DAY).all():  # Times of day go round at midnight.
            gaps = (gaps + DAY / 2) % DAY - DAY / 2
        if gaps.any():
            backwards[name] = (gaps < 0).sum() / np.count_nonzero(gaps), int((gaps < 0).argmax())
    if backwards and min(backwards.values())[0] > 0:
        name = min(backwards, key=lambda name: backwards[name])
        share, row = backwards[name]
        message = (
            f"{table.where(row)}: the times in {name!r} run backwards within an episode; "
            f"say {typed('--step', name)} to follow them, or {typed('--ignore', name)} to keep "
            "the file's order."
        )
        if share > STRAY_STEPS:
            raise NatacError(message)
        warn(message)


def _prefixed(table: Table, prefix: str) -> dict[str, np.ndarray]:
    found = (column for column in table.frame if column.name.startswith(prefix))
    return {column.name.removeprefix(prefix): column.to_numpy() for column in found}


def _allowed(table: Table, schema: Schema, action: np.ndarray) -> np.ndarray:
    allowed = by_action(_prefixed(table, "allowed:"), schema.actions, np.ones(len(action), bool))
    if allowed.shape[1]:
        closed = (action != NO_ACTION) & ~allowed[np.arange(len(action)), action]
        problem = "the logged action is closed in its allowed_ column; mend one or the other"
        table.refuse(closed, None, problem)
    return allowed | ~allowed.any(axis=1, keepdims=True)


def _probabilities(
    table: Table, schema: Schema, action: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    frame, count, decided = table.frame, len(action), action != NO_ACTION
    propensity = [frame["propensity"].to_numpy()] if "propensity" in frame.columns else []
    given = _prefixed(table, "p:")
    probabilities = by_action(given, schema.actions, np.zeros(count))
    if not given:
        return probabilities, side_by_side(propensity, count, float)
    total = np.sum(list(given.values()), axis=0)
    problem = "the p_ columns do not sum to 1; give one for every action, or drop them"
    table.refuse(decided & (abs(total - 1) > 0.02), None, problem)
    own = np.where(decided, probabilities[np.arange(count), action], 1)
    if propensity:
        problem = "the propensity differs from the logged action's p_ column; mend or drop one"
        table.refuse(abs(own - propensity[0]) > 0.01, None, problem)
    else:
        table.refuse(own == 0, None, "the logged action's p_ column is 0; mend it")
    probabilities /= np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-300)
    return probabilities, side_by_side(propensity or [own], count, float)
