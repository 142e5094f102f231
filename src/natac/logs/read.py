"""From a user's table to a `Log`."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from math import isqrt
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from natac import progress
from natac.episodes import MAX_GROUPS, NO_ACTION, Log, assign_groups
from natac.errors import NatacError, typed, warn
from natac.logs.amounts import MOST_LEVELS, Grid
from natac.logs.cells import Numbers
from natac.logs.columns import Columns, Layout, find_layout
from natac.logs.fingerprint import Fingerprints
from natac.logs.joint import part_codes
from natac.logs.labels import Label, Labels, label_key
from natac.logs.link import link
from natac.logs.parse import Parser
from natac.logs.propensities import as_randomised, disagreement
from natac.logs.readers import minari
from natac.logs.readers.batches import UnlikeParts
from natac.logs.schema import Schema
from natac.logs.several import LABEL
from natac.logs.source import Source
from natac.logs.spill import Shards, Sorter, check_order
from natac.logs.state import with_state
from natac.logs.structure.find import Told, with_structure
from natac.logs.tables import PLACE, find_column, require
from natac.logs.times import holds_times
from natac.logs.weights import are_perhaps_means, without_idle_rows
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
    """Why no verdict can rest on the log's propensities, or on the rewards that it has."""
    segments: list[Label]
    """With --by, each group's label."""
    adjusted_labels: dict[str, Labels]
    """Of the categories in the context."""


@contextmanager
def open_log(
    source: Any,
    columns: Columns,
    seed: int,
    known: Schema | None = None,
    check: Check = None,
    earlier: Mapping[str, Any] | None = None,
    rival: Schema | None = None,
    is_judged: bool = True,
) -> Iterator[OpenLog]:
    """Read a log. With a policy's `known` schema, its state columns and codes are kept.

    `check` sees the first rows' quantities and the count of actions, and may refuse the log early.
    `earlier` has a run's flags, which hold for the columns that this log has.
    The columns of a `rival` policy that are not state join the context. A log that is not
    judged is not searched for what would bias a verdict.
    """
    if (known and (known.grid or known.amounts)) or minari.has_amounts(source):
        columns = replace(columns, amount=True)
    with tempfile.TemporaryDirectory(prefix="natac-") as folder:
        source = Source(source, columns, earlier or {})

        def parse() -> tuple[Sorter, Parser, Schema]:
            sorter = Sorter(Path(folder), in_file_order=columns.continuing or columns.one_step)
            found = _parse_all(source, columns, known, sorter, seed, check, earlier or {}, rival)
            return sorter, *found

        try:
            try:
                sorter, parser, schema = parse()
            except UnlikeParts:
                if not source.align_rounds():
                    raise
                sorter, parser, schema = parse()
            opened = _link_all(sorter, Shards(Path(folder)), parser, schema, seed, is_judged)
        except OSError as error:
            raise NatacError(
                f"Can't keep the log's shards in {folder} ({error}): "
                "set TMPDIR to a folder with more room."
            ) from error
        yield opened


def spare_columns(given: Any, columns: Columns) -> list[str]:
    """Those in --state; or else those that have no other part, and might be state."""
    source = Source(given, columns, {})
    first = next(source.batches())
    columns, amounts = columns.among(first, {}), source.action.names if columns.amount else []
    spare = find_layout(first, columns, Numbers(first, columns.decimal), amounts).spare
    return list(columns.state or (x for x in spare if not holds_times(first.frame[x])))


def _parse_all(
    source: Source,
    columns: Columns,
    known: Schema | None,
    sorter: Sorter,
    seed: int,
    check: Check,
    before: Mapping[str, Any],
    rival: Schema | None,
) -> tuple[Parser, Schema]:
    tables = source.batches()
    first = next(tables)
    numbers = Numbers(first, columns.decimal, known.spelling if known else None)
    known_state = (known.quantities, list(known.categories)) if known else None
    columns = columns.among(first, before)
    layout = find_layout(first, columns, numbers, source.action.names if columns.amount else [])
    layout = with_state(first, columns, layout, numbers, known_state)
    for schema in filter(None, [known, rival]):
        _check_amounts(schema, layout)
    asked = columns
    if rival:
        needed = [require(first, x, "the run in --against acts on it") for x in rival.state_columns]
        labelled = [x for x in needed[len(rival.quantities) :] if x not in layout.quantities]
        adjust, categorical = [*columns.adjust, *needed], [*columns.categorical, *labelled]
        columns = replace(columns, adjust=adjust, categorical=categorical)
    parser = Parser(first, columns, layout, numbers, seed)
    parser.columns = asked
    from_text = first.frame[PLACE][0].endswith("line")
    parsed = parser.parse(first)
    del first
    if check and layout.quantities:
        count = min(len(parser.amounts.values), MOST_LEVELS)
        count = count or len(set(map(label_key, parsed["action"].drop_nulls().unique())))
        check(parsed.head(CHECKED_ROWS).select(r"^q\d+$").to_numpy(), count)
    for frame in chain([parsed], map(parser.parse, tables)):
        sorter.add(frame)
        progress.report("reading rows", parser.rows)
    parser.check_unexplored()

    def labels(column: str, earlier: Labels | None) -> Labels:
        counts, apart = parser.label_counts[column], parser.told_apart(column)
        return (earlier or Labels()).extended(counts, column, from_text, apart)

    clocks = [parser.times, *parser.context.clocks.values()]
    earlier = known.categories if known else dict.fromkeys(layout.categories)
    pairs = zip(layout.categories, earlier.items(), strict=True)
    grid, amounts = None, {}
    if parser.several:
        policy = known or rival
        actions, amounts = Labels([LABEL]), parser.several.ranges(policy.amounts if policy else {})
    elif columns.amount:
        grid = _grid(parser, known or (rival if rival and rival.grid else None))
        actions = Labels(grid.labels)
    else:
        actions = labels(layout.roles["action"], known.actions if known else None)
    return parser, Schema(
        known.quantities if known else layout.quantities,
        {name: labels(column, vocabulary) for column, (name, vocabulary) in pairs},
        actions,
        masked=bool(layout.allowed),
        spelling=numbers.spelling(next((x.order for x in clocks if x.order), None)),
        grid=grid,
        parts=source.action.parts_of(actions, known.parts if known else {}),
        amounts=amounts,
    )


def _check_amounts(policy: Schema, layout: Layout) -> None:
    if len(policy.amounts) != len(layout.amounts):
        ours, theirs = (", ".join(x) or "one action" for x in (policy.amounts, layout.amounts))
        raise NatacError(
            f"The policy gives {ours}, and the log has {theirs}: name the same decisions with "
            "--action, and say --amount if they are numbers."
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


def _link_all(
    sorter: Sorter, shards: Shards, parser: Parser, schema: Schema, seed: int, is_judged: bool
) -> OpenLog:
    if len(schema.actions) < 2 and not schema.amounts:
        raise NatacError(
            f"Column {parser.layout.roles['action']!r} holds fewer than two actions, so there is "
            "no choice to learn: check --action, or log more."
        )
    rng, context, outcomes = generator(seed, Stream.FOLDS), parser.context, parser.outcomes
    has_propensities = not parser.columns.amount or parser.propensities_fit(schema.grid)
    layout = parser.layout if has_propensities else parser.layout.without_propensities()
    log, fingerprint, closing_rows = _linked(sorter, shards, parser, schema, has_propensities, rng)
    objection, before = disagreement(log, schema.actions), log.names.quantities
    if parser.columns.randomised:
        _check_can_be_randomised(parser, layout, schema)
        log = as_randomised(log)
    if parser.weights.count and are_perhaps_means(log):
        warn(
            "No two rows share a state and an action. If each reward is a mean over its count, the "
            "intervals are far too narrow: give each value of the reward a row and a count."
        )
    log, found, gaps = with_structure(log, _told(parser), rng) if is_judged else (log, [], None)
    cut = sum(
        int(np.sum(~x.complete & (x.action != NO_ACTION)))
        for x in (log.shards if "cut episodes" in found else shards)
    )
    adjusted = [x for x in context.adjusted if x in (*log.names.quantities, *log.names.categories)]
    counts = {
        "episodes": log.episodes,
        "rows": log.rows,
        "closing_rows": closing_rows,
        "rows_without_outcome": cut,
        "missing": {name: count for name, count in parser.missing.items() if count},
        "adjusted": adjusted + [x for x in dict.fromkeys(log.names.quantities) if x not in before],
        "found": found,
        "unit": context.unit,
        "reward": outcomes.reward,
        "minimize": bool(parser.columns.minimize),
        "units": outcomes.units,
        "incomplete": {name: count for name, count in outcomes.missing.items() if count},
        "rows_without_propensity": parser.unexplored * has_propensities,
        "weight": parser.weights.weight,
        "count": parser.weights.count,
        "by": parser.segments.name if parser.segments else None,
    }
    return OpenLog(
        log,
        schema,
        parser.columns,
        layout,
        fingerprint,
        counts,
        context.unused,
        objection or gaps,
        parser.segments.labels if parser.segments else [],
        {name: context.labels(name) for name in context.categories},
    )


def _linked(
    sorter: Sorter,
    shards: Shards,
    parser: Parser,
    schema: Schema,
    has_propensities: bool,
    rng: np.random.Generator,
) -> tuple[Log, Fingerprints, int]:
    """The log as it was written, its fingerprint, and how many closing rows it has."""
    continuing, context, weights = parser.columns.continuing, parser.context, parser.weights
    block = max(isqrt(parser.rows), parser.rows // 300, 1)
    fingerprint, reached, extremes = Fingerprints(), -np.inf, []
    sums: Counter[str] = Counter()
    for frame in filter(len, map(without_idle_rows, sorter.shards())):
        progress.report("sorting rows into episodes", sums["read"], parser.rows)
        if continuing:
            reached = check_order(reached, frame)
        rows = link(frame, schema, parser, has_propensities)
        fingerprint, decided = fingerprint.including(rows), rows.action != NO_ACTION
        # A closing row joins the block before it, which would otherwise be left with no decision.
        unit = (np.cumsum(decided) - 1) // block if continuing else np.cumsum(rows.step == 0) - 1
        if not context.unit:
            rows = replace(rows, group=assign_groups(unit, sums["units"], rng))
        shards.append(stored := weights.dealt(rows, rng) if weights.count else rows)
        results, counts = (
            np.column_stack([rows.reward, rows.outcomes])[decided],
            rows.count.prod(axis=1),
        )
        extremes += [np.fmin.reduce(results), np.fmax.reduce(results)]
        sums.update(
            read=len(rows),
            stored=len(stored),
            closing=int(np.sum(~decided)),
            units=int(unit[-1]) + 1,
            episodes=int(counts @ (rows.step == 0)),
            decisions=int(counts @ decided),
            complete=int(rows.complete.sum()),
            linked=int(rows.linked.sum()),
        )
    if idle := parser.rows - sums["read"]:
        warn(f"{idle:,} of {parser.rows:,} rows have a weight or a count of 0, and are skipped.")
    if (weights.weight or weights.count) and not sums["read"]:
        raise NatacError(
            f"Column {weights.weight or weights.count!r} leaves no row to count: mend it."
        )
    if not sums["complete"]:
        raise NatacError(
            "No row has a known outcome, since none is terminal or has a next row: "
            "say --one-step if each row stands alone, or mend the end flags."
        )
    reward, *outcomes = parser.outcomes.with_ranges(np.array(extremes))
    units = sums["decisions" if weights.count else "units"]
    log = Log(
        shards,
        actions=len(schema.actions),
        rows=sums["decisions"],
        episodes=1 if continuing else sums["episodes"],
        groups=len(context.units) if context.unit else min(units, MAX_GROUPS),
        continuing=continuing,
        one_step=not sums["linked"],
        reward_range=(reward.low, reward.high),
        proposed=bool(context.proposed),
        names=context.names(parser.layout),
        amounts=np.array(schema.grid.levels) if schema.grid else None,
        outcomes=outcomes,
        parts=part_codes(schema.parts),
        has_several_amounts=bool(schema.amounts),
        pieces=sums["stored"] if weights.count else None,
    )
    return log, fingerprint, sums["closing"]


def _check_can_be_randomised(parser: Parser, layout: Layout, schema: Schema) -> None:
    if (layout.probabilities or "propensity" in layout.roles) and not parser.unexplored:
        raise NatacError(
            "The log has propensities, and --randomised would put its shares in their place: "
            "leave out --randomised, or --ignore their columns."
        )
    if schema.amounts or (schema.grid and not schema.grid.holds(parser.amounts.values)):
        raise NatacError(
            f"--randomised needs one amount of at most {MOST_LEVELS} values, whose shares it "
            "takes: leave it out, and the logging policy is estimated."
        )


def _told(parser: Parser) -> Told:
    columns, layout, context = parser.columns, parser.layout, parser.context
    names = [*layout.quantities, *layout.categories, *context.adjusted, *context.ids]
    adjust, kinds = (
        [found for x in given if (found := find_column(names, x))]
        for given in (columns.adjust, [*columns.categorical, *columns.quantity])
    )
    adjust += filter(None, [context.proposed])
    endings, outcomes = bool(layout.roles.keys() & {"terminated", "truncated"}), parser.outcomes
    return Told(
        context.times, adjust, kinds, endings, outcomes.reward if outcomes.missing.total() else None
    )
