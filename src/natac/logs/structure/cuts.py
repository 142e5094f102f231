"""Episodes that end only because the export does."""

from dataclasses import replace

import numpy as np

from natac.episodes import Log, Rows
from natac.logs.structure.amend import Finding, amended

PERIOD = 0.9
"""Of the median time between steps. A little less than 1, so that February is a period too."""
EARLIER_PERIODS = 3
PILE = 1.5


def cut_by_export(log: Log, name: str) -> Finding | None:
    """If endings pile up in the last period of this time column, at any age, they are truncations.
    Episodes that all end at one age have run out of steps, whatever the date."""
    column = log.names.quantities.index(name)

    def times(rows: Rows) -> np.ndarray:
        return rows.covariates.quantities[:, column]

    gaps = np.diff(times(log.shards[-1]))[log.shards[-1].linked[:-1]]
    if not (gaps > 0).any():
        return None
    period = PERIOD * np.median(gaps[gaps > 0])
    ended, steps = np.hstack([[times(x)[x.terminal], x.step[x.terminal]] for x in log.shards])
    since = np.fmax.reduce(ended, initial=-np.inf) - period
    earlier = (
        np.sum((ended <= since) & (ended > since - EARLIER_PERIODS * period / PERIOD))
        / EARLIER_PERIODS
    )
    is_late = ended > since
    is_horizon = np.any(~is_late & (steps == steps.max(initial=0)))
    horizon = steps.max() if is_horizon else np.inf
    ages = steps[is_late & (steps < horizon)]
    if len(ages) <= PILE * earlier + 3 * np.sqrt(earlier + 1) or np.ptp(ages) == 0:
        return None

    def change(rows: Rows) -> Rows:
        is_cut = (times(rows) > since) & (rows.step < horizon)
        return replace(rows, terminal=rows.terminal & ~is_cut)

    note = (
        f"{len(ages):,} episodes end at the log's last {name!r}, so they are taken as cut short by "
        "the export. If they really ended there, add a `terminated` column."
    )
    return Finding(amended(log, change), "cut episodes", note)
