"""The steps in their order, and which of them each kind of log takes."""

from typing import NamedTuple

import numpy as np

from natac.episodes import Log
from natac.errors import warn
from natac.logs.structure import ids
from natac.logs.structure.amend import Finding, with_covariates
from natac.logs.structure.carry_over import carry_over
from natac.logs.structure.copies import copies
from natac.logs.structure.cuts import cut_by_export
from natac.logs.structure.drift import row_order, without_idle_time
from natac.logs.structure.probe import Probe


class Told(NamedTuple):
    """What the user's flags and columns have settled, which no step overrules."""

    times: list[str]
    adjust: list[str]
    typed: list[str]
    """By --categorical or --quantity."""
    endings: bool
    incomplete: str | None
    """The reward's name, if it or an outcome is missing in some rows."""


def with_structure(
    log: Log, told: Told, rng: np.random.Generator
) -> tuple[Log, list[str], str | None]:
    """The amended log, the kinds of thing that were found, and any objection to a verdict."""
    found: list[str] = []
    objection = None

    def take(finding: Finding | None) -> Log:
        if finding and finding.note:
            warn(finding.note)
            found.append(finding.kind)
        return finding.log if finding else log

    if told.times and not (told.endings or log.one_step or log.continuing):
        log = take(cut_by_export(log, told.times[0]))
    if not (log.names.unit or log.continuing or log.pieces):
        log = take(copies(log, rng))
    if log.shards[-1].partial_propensity.size:
        log = with_covariates(log, ["having a propensity"], lambda x: x.is_explored[:, None])
    if told.incomplete:
        from natac.logs.structure.missing import completed  # It loads LightGBM.

        log, objection = completed(log, told.incomplete, rng)
    if log.shards[-1].count.size:  # A table of counts has no order, and no ids.
        return log, found, objection

    probe = Probe(log)
    estimated = not probe.rows.propensity.size
    columns = (
        {}
        if log.continuing or not probe.has_whole_episodes
        else dict(ids.repeating_columns(log, probe))
    )
    known = [*log.names.quantities, *log.names.categories]
    # Each step leaves the columns that the next ones look at where they were.
    if not log.one_step:
        for name in (x for x in reversed(told.times) if x not in told.adjust):
            log = without_idle_time(log, probe, name)
        log = take(carry_over(log, probe))
    if estimated and not told.times:
        log = take(row_order(log, probe))
    if estimated and probe.has_whole_episodes:
        unit = {log.names.unit: lambda rows: rows.unit[:, 0]} if log.names.unit else {}
        for name, column in (columns | unit).items():
            log = take(ids.unit_means(log, probe, name, column, known))
    if not log.names.unit:
        free = {x: own for x, own in columns.items() if x not in (*told.adjust, *told.typed)}
        log = take(ids.clusters(log, probe, free))
    return log, list(dict.fromkeys(found)), objection
