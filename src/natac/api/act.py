"""`natac act`: a table of states in, the same table with actions out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from natac.api.arguments import DecimalMark
from natac.api.run import Run, as_run
from natac.errors import NatacError, warn
from natac.logs.cells import Numbers
from natac.logs.columns import Columns
from natac.logs.readers import read_tables
from natac.logs.tables import Table, same_name
from natac.policies.sampling import Categorical
from natac.policies.tables.policy import NEEDED, TablePolicy
from natac.runs.folder import PathLike
from natac.seeds import Stream, generator
from natac.settings import SEED, SHARE


def act(
    run: Run | PathLike,
    table: Any,
    *,
    probabilities: bool = False,
    gains: bool = False,
    explore: float | str | None = None,
    greedy: bool | None = None,
    seed: int | None = None,
    encoding: str = "utf-8",
    decimal: DecimalMark | None = None,
) -> pl.DataFrame:
    """The table with an `action` for each row, as a Polars frame.

    Args:
        table: A file, or a pandas or Polars frame.
        probabilities, gains: Add a column for each action's probability; for each row's gain.
        explore: The share of the probability to spread over the open actions, as in 0.1 or "10%".
            It adds `propensity`.
        greedy: Take the likeliest action, or with False sample. By default, as it was scored.
        seed: Without one, the draws are fresh.
        encoding, decimal: How a file is spelled.
    """
    frames = label_rows(
        as_run(run),
        table,
        probabilities=probabilities,
        gains=gains,
        explore=explore,
        greedy=greedy,
        seed=seed,
        encoding=encoding,
        decimal=decimal,
    )
    return pl.concat(frames)


def label_rows(
    run: Run,
    source: Any,
    probabilities: bool = False,
    greedy: bool | None = None,
    seed: int | None = None,
    gains: bool = False,
    explore: float | str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> Iterator[pl.DataFrame]:
    policy: TablePolicy = run.policy.on_tables()
    columns, rng = Columns(encoding=encoding, decimal=decimal), np.random.default_rng()
    share = None if explore is None else SHARE.parse("explore", explore)
    if share and (run.result.get("limits") or run.result.get("bounds")):
        warn(f"The {100 * share:.6g}% that is explored keeps to no limit or bound.")
    # The next fit reads `action` as the log's own column, so a stale one must not stand beside it.
    stale = [run.config.get("columns", {}).get("action") or "action"] * (share is not None)
    if seed is not None:
        rng = generator(SEED.parse("seed", seed), Stream.ACT)
    wanted = dict.fromkeys(policy.state_columns if gains else policy.needed_columns, NEEDED)
    labels, numbers, counts = policy.actions, None, np.zeros(len(policy.actions))
    memory, amounts = None, policy.exact_amounts(greedy, rng)
    if amounts and (probabilities or gains or share is not None):
        raise NatacError(
            "This policy's amounts vary freely, so they have no probabilities, gains or "
            "propensities: leave that flag out, and to explore say --sample."
        )
    with policy.noting() as note:
        for table in read_tables(source, wanted, columns.encoding, keep_empty=True):
            if total := table.total_row():
                warn(f"{total}, but gets an action like any row.")
            numbers = numbers or Numbers(table, columns.decimal, policy.schema.spelling)
            states, mask = policy.read_table(table, numbers)
            note(states, mask)
            if amounts:
                names = policy.schema.amounts or ["action"]
                columns_of = amounts(states).reshape(len(mask), -1).T
                yield _beside(table, dict(zip(names, map(pl.Series, columns_of), strict=True)), [])
                continue
            distribution, memory = policy.step_table(memory, table, states, mask)
            is_greedy = policy.is_greedy(greedy)
            codes = distribution.sample(rng, is_greedy)
            counts += np.bincount(codes, minlength=len(labels))
            if share is not None:
                distribution = _exploring(distribution.probabilities(is_greedy), mask, share)
                codes = distribution.sample(rng)
            added = {
                name: pl.Series(cells, strict=False).gather(codes)
                for name, cells in (policy.schema.parts | {"action": labels}).items()
            }
            if share is not None:
                added["propensity"] = pl.Series(distribution.table[np.arange(len(codes)), codes])
            if gains:
                added["gain"] = pl.Series(
                    policy.gains_in(states, mask)[np.arange(len(codes)), codes]
                )
            if probabilities:
                pairs = zip(labels, distribution.table.T, strict=True)
                added |= {f"p_{label}": pl.Series(column) for label, column in pairs}
            yield _beside(table, added, stale)
    for limit in run.result.get("limits", []):
        _check_limit(limit, counts[labels.index(limit["action"])], counts.sum())


def _exploring(own: np.ndarray, mask: np.ndarray, share: float) -> Categorical:
    is_open = mask if mask.shape[1] else np.ones_like(own)
    mixed = (1 - share) * own + share * is_open / is_open.sum(axis=1, keepdims=True)
    return Categorical(mixed.round(12))


def _check_limit(limit: dict[str, Any], taken: float, rows: float) -> None:
    """Each row is decided by itself, so a limit is not a quota for this table."""
    cap = limit["limit"]
    if taken > (cap + 0.01) * rows + 2 * np.sqrt(cap * (1 - cap) * rows):
        warn(
            f"{limit['action']!r} went to {taken / rows:.1%} of the rows, above its limit of "
            f"{100 * cap:.6g}%, since these rows differ from the log's: for a hard cap, keep its "
            "rows of highest --gains."
        )


def _beside(table: Table, added: dict[str, pl.Series], stale: list[str]) -> pl.DataFrame:
    """The user's own columns all stay. One whose name is needed becomes `logged_…`."""
    taken, kept = set(map(same_name, [*added, *stale])), {}
    for name in table.names:
        new = name
        while same_name(new) in taken or (new != name and new in table.names):
            new = f"logged_{new}"
        kept[new] = table.frame[name]
    if renamed := [name for name in kept if name not in table.names]:
        warn(f"The table's own columns of the same names are kept as {', '.join(renamed[:5])}.")
    return pl.DataFrame(kept | added)
