"""`natac act`: a table of states in, the same table with actions out."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from natac.api.run import Run
from natac.errors import NatacError, warn
from natac.logs.cells import FLAGS, Numbers, Spelling
from natac.logs.columns import Columns, allowed_columns
from natac.logs.labels import Labels, label_key
from natac.logs.policy import choose
from natac.logs.readers import read_tables
from natac.logs.schema import open_actions
from natac.logs.tables import Table, require, same_name
from natac.seeds import Stream, generator
from natac.settings import SEED


def label_rows(
    run: Run,
    source: Any,
    probabilities: bool = False,
    greedy: bool | None = None,
    seed: int = 0,
    **spelling: Any,
) -> Iterator[pl.DataFrame]:
    trained, columns = run.config["kind"] == "train", Columns(**spelling)
    chooser = _TrainedChooser(run) if trained else _FittedChooser(run)
    greedy = trained if greedy is None else greedy
    rng = None if greedy else generator(SEED.parse("seed", seed), Stream.ACT)
    labels = chooser.actions.labels
    wanted, numbers = dict.fromkeys(chooser.columns, "the policy acts on it"), None
    for table in read_tables(source, wanted, columns.encoding, keep_empty=True):
        if total := table.total_row():
            warn(f"{total}, but gets an action like any row.")
        numbers = numbers or Numbers(table, columns.decimal, chooser.spelling)
        shares = chooser.shares(table, numbers)
        added = {"action": pl.Series(labels, strict=False).gather(choose(shares, rng))}
        if probabilities:
            added |= {f"p_{label}": pl.Series(x) for label, x in zip(labels, shares.T, strict=True)}
        yield _beside(table, added)
    chooser.finish()


def _beside(table: Table, added: dict[str, pl.Series]) -> pl.DataFrame:
    """The user's own columns all stay. One whose name is needed becomes `logged_…`."""
    taken, kept = set(map(same_name, added)), {}
    for name in table.names:
        new = name
        while same_name(new) in taken or (new != name and new in table.names):
            new = f"logged_{new}"
        kept[new] = table.frame[name]
    if renamed := [name for name in kept if name not in table.names]:
        warn(f"The table's own columns of the same names are kept as {', '.join(renamed[:5])}.")
    return pl.DataFrame(kept | added)


class _FittedChooser:
    def __init__(self, run: Run) -> None:
        self.policy = run.policy
        self.columns, self.actions = run.policy.state_columns, run.policy.schema.actions
        self.spelling = run.policy.schema.spelling
        self.rows = self.masks = 0
        self.unfamiliar: Counter[str | None] = Counter()

    def shares(self, table: Table, numbers: Numbers) -> np.ndarray:
        states, allowed = self.policy.read_table(table, numbers)
        self.rows, self.masks = self.rows + len(allowed), allowed.shape[1]
        self.unfamiliar += self.policy.count_unfamiliar(states)
        return self.policy.softmax(states, allowed)

    def finish(self) -> None:
        self.policy.warn_of(self.unfamiliar, self.rows, self.masks > 0)


class _TrainedChooser:
    def __init__(self, run: Run) -> None:
        from gymnasium.spaces import Discrete

        from natac.logs.observations import ObservationColumns

        self.policy, space = run.policy, run.policy.actions.space
        if not isinstance(space, Discrete):
            raise NatacError(f"A table holds one Discrete action, not {space}: use run.policy.act.")
        self.layout = ObservationColumns(run.policy.observations.space)
        self.columns, self.spelling = self.layout.names, Spelling("point", ",")
        self.actions = Labels(range(int(space.start), int(space.start + space.n)))

    def shares(self, table: Table, numbers: Numbers) -> np.ndarray:
        values = {}
        for wanted in self.columns:
            name = require(table, wanted, "the policy acts on it")
            values[wanted] = numbers.read(table, name, words=FLAGS)
            table.refuse(np.isnan(values[wanted]), name, "{} is no observation; fill it in")
        masks = allowed_columns(table.names, set(map(label_key, self.actions.labels)))
        allowed = open_actions(table, masks, self.actions, numbers) if masks else None
        return self.policy.probabilities(self.layout.observations(values), mask=allowed)

    def finish(self) -> None:
        """Nothing to report."""
