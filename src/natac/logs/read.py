"""From a user's table to a `Log`."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from math import isqrt
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from natac import progress
from natac.episodes import MAX_GROUPS, NO_ACTION, Log, assign_groups
from natac.errors import NatacError, typed
from natac.logs.amounts import MOST_LEVELS, Grid
from natac.logs.cells import Numbers
from natac.logs.columns import Columns, Layout, find_layout
from natac.logs.fingerprint import Fingerprints
from natac.logs.labels import Labels, label_key
from natac.logs.link import link
from natac.logs.parse import Parser
from natac.logs.propensities import disagreement
from natac.logs.readers import read_tables
from natac.logs.schema import Schema
from natac.logs.spill import Shards, Sorter, check_order
from natac.logs.state import with_state
from natac.logs.structure.find import Told, with_structure
from natac.logs.tables import PLACE, find_column
from natac.seeds import Stream, generator

Check = Callable[[np.ndarray, int], None] | None
CHECKED_ROWS = 10_000


class OpenLog(NamedTuple):
    log: Log
    schema: Schema
    columns: Columns
    layout: Layout
    fingerprint: Fingerprints
    counts: dict[str, Any]
    """What the output owes the user: rows read, and those that could not be used whole."""
    unused: list[str]
    """Columns that might be causes, and are neither state nor context."""
    objection: str | None
    """Why no verdict can rest on the log's propensities."""


@contextmanager
def open_log(
    source: Any,
    columns: Columns,
    seed: int,
    known: Schema | None = None,
    check: Check = None,
    ignored_before: Sequence[str] = (),
) -> Iterator[OpenLog]:
    """Read a log. With a policy's `known` schema, its state columns and codes are kept.

    `check` sees the first rows' quantities and the count of actions, and may refuse the log early.
    """
    if known and known.grid:
        columns = replace(columns, amount=True)
    with tempfile.TemporaryDirectory(prefix="natac-") as folder:
        sorter = Sorter(Path(folder), in_file_order=columns.continuing or columns.one_step)
        try:
            parser, schema = _parse_all(source, columns, known, sorter, seed, check, ignored_before)
            opened = _link_all(sorter, Shards(Path(folder)), parser, schema, seed)
        except OSError as error:
            raise NatacError(
                f"Can't keep the log's shards in {folder} ({error}): "
                "set TMPDIR to a folder with more room."
            ) from error
        yield opened


def _parse_all(
    source: Any,
    columns: Columns,
    known: Schema | None,
    sorter: Sorter,
    seed: int,
    check: Check,
    ignored_before: Sequence[str],
) -> tuple[Parser, Schema]:
    tables = read_tables(source, columns.wanted(), columns.encoding)
    first = next(tables)
    numbers = Numbers(first, columns.decimal, known.spelling if known else None)
    known_state = (known.quantities, list(known.categories)) if known else None
    columns = columns.among(first, ignored_before)
    layout = with_state(first, columns, find_layout(first, columns, numbers), numbers, known_state)
    parser = Parser(first, columns, layout, numbers, seed)
    from_text = first.frame[PLACE][0].endswith("line")
    parsed = parser.parse(first)
    del first
    if check and layout.quantities:
        actions = min(len(parser.amounts.values), MOST_LEVELS)
        actions = actions or len(set(map(label_key, parsed["action"].drop_nulls().unique())))
        check(parsed.head(CHECKED_ROWS).select(r"^q\d+$").to_numpy(), actions)
    for frame in chain([parsed], map(parser.parse, tables)):
        sorter.add(frame)
        progress.report("reading rows", parser.rows)

    def labels(column: str, earlier: Labels | None) -> Labels:
        counts, apart = parser.label_counts[column], parser.told_apart(column)
        return (earlier or Labels()).extended(counts, column, from_text, apart)

    clocks = [parser.times, *parser.context.clocks.values()]
    earlier = known.categories if known else dict.fromkeys(layout.categories)
    pairs = zip(layout.categories, earlier.items(), strict=True)
    grid, action = _grid(parser, known) if columns.amount else None, layout.roles["action"]
    return parser, Schema(
        known.quantities if known else layout.quantities,
        {name: labels(column, vocabulary) for column, (name, vocabulary) in pairs},
        Labels(grid.labels) if grid else labels(action, known.actions if known else None),
        masked=bool(layout.allowed),
        spelling=numbers.spelling(next((x.order for x in clocks if x.order), None)),
        grid=grid,
    )


def _grid(parser: Parser, known: Schema | None) -> Grid:
    if known and not known.grid:
        raise NatacError(
            "The policy's actions are labels: leave out --amount, or fit it with that."
        )
    grid = known.grid if known and known.grid and known.actions else Grid.for_log(parser.amounts)
    if parser.layout.allowed and not grid.holds(parser.amounts.values):
        names = ",".join(parser.layout.allowed.values())
        raise NatacError(
            f"allowed_ columns need a log of at most {MOST_LEVELS} amounts, all known to the "
            f"policy: round the amounts, or say {typed('--ignore', names)}."
        )
    return grid


def _link_all(sorter: Sorter, shards: Shards, parser: Parser, schema: Schema, seed: int) -> OpenLog:
    if len(schema.actions) < 2:
        raise NatacError(
            f"Column {parser.layout.roles['action']!r} holds fewer than two actions, so there is "
            "no choice to learn: check --action, or log more."
        )
    continuing, rng = parser.columns.continuing, generator(seed, Stream.FOLDS)
    block = max(isqrt(parser.rows), parser.rows // 300, 1)
    fingerprint, reached, rewards = Fingerprints(), -np.inf, []
    units = episodes = decisions = complete = linked = 0
    context = parser.context
    has_propensities = not schema.grid or parser.propensities_fit(schema.grid)
    for frame in sorter.shards():
        progress.report("sorting rows into episodes", decisions, parser.rows)
        if continuing:
            reached = check_order(reached, frame)
        rows = link(frame, schema, parser, has_propensities)
        decided = rows.action != NO_ACTION
        # A closing row joins the block before it, which would otherwise be left with no decision.
        unit = (np.cumsum(decided) - 1) // block if continuing else np.cumsum(rows.step == 0) - 1
        shards.append(
            rows if context.unit else replace(rows, group=assign_groups(unit, units, rng))
        )
        fingerprint = fingerprint.including(rows)
        rewards += [rows.reward[decided].min(), rows.reward[decided].max()]
        units += int(unit[-1]) + 1
        episodes += int((rows.step == 0).sum())
        decisions += int(decided.sum())
        complete += int(rows.complete.sum())
        linked += int(rows.linked.sum())
    if not complete:
        raise NatacError(
            "No row has a known outcome, since none is terminal or has a next row: "
            "say --one-step if each row stands alone, or mend the end flags."
        )
    log = Log(
        shards,
        actions=len(schema.actions),
        rows=decisions,
        episodes=1 if continuing else episodes,
        groups=len(context.units) if context.unit else min(units, MAX_GROUPS),
        continuing=continuing,
        one_step=not linked,
        reward_range=(float(min(rewards)), float(max(rewards))),
        proposed=bool(context.proposed),
        names=context.names(parser.layout),
        amounts=np.array(schema.grid.levels) if schema.grid else None,
    )
    told, before = _told(parser), log.names.quantities
    log, found = with_structure(log, told, rng)
    if "cut episodes" in found:
        complete = sum(int(shard.complete.sum()) for shard in log.shards)
    adjusted = [x for x in context.adjusted if x in (*log.names.quantities, *log.names.categories)]
    counts = {
        "episodes": log.episodes,
        "rows": decisions,
        "closing_rows": parser.rows - decisions,
        "rows_without_outcome": decisions - complete,
        "missing": {name: count for name, count in parser.missing.items() if count},
        "adjusted": adjusted + [x for x in dict.fromkeys(log.names.quantities) if x not in before],
        "found": found,
        "unit": context.unit,
    }
    layout = parser.layout if has_propensities else parser.layout.without_propensities()
    return OpenLog(
        log,
        schema,
        parser.columns,
        layout,
        fingerprint,
        counts,
        context.unused,
        disagreement(log, schema.actions),
    )


def _told(parser: Parser) -> Told:
    columns, layout, context = parser.columns, parser.layout, parser.context
    names = [*layout.quantities, *layout.categories, *context.adjusted, *context.ids]
    adjust, kinds = (
        [found for x in given if (found := find_column(names, x))]
        for given in (columns.adjust, [*columns.categorical, *columns.quantity])
    )
    adjust += filter(None, [context.proposed])
    return Told(
        context.times, adjust, kinds, bool(layout.roles.keys() & {"terminated", "truncated"})
    )
