"""The policy that `fit` makes: a linear softmax on the features of a table's states."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from natac.episodes import States
from natac.errors import NatacError, warn
from natac.logs.labels import Labels
from natac.logs.schema import Schema
from natac.policies.arrays import prefixed, under
from natac.policies.onnx_graph import Graph
from natac.policies.sampling import Categorical
from natac.policies.tables.features import KINDS
from natac.policies.tables.features.base import HEAD_TYPES, Heads
from natac.policies.tables.gains import expected_gains
from natac.policies.tables.linear_softmax import LinearSoftmax
from natac.policies.tables.policy import Note, TablePolicy


@dataclass(eq=False, repr=False)
class FittedPolicy(TablePolicy):
    """Stochastic, and its verdict is about that distribution, so it samples unless told not to."""

    model: LinearSoftmax
    schema: Schema
    must_sample: str | None = field(default=None, kw_only=True)
    """Why its likeliest action can't stand in for it, if it can't."""

    def is_greedy(self, asked: bool | None) -> bool:
        if asked and self.must_sample:
            raise NatacError(
                f"This policy has to sample, since {self.must_sample}: leave out --greedy, and "
                "give --seed if the draws must repeat."
            )
        return super().is_greedy(asked)

    def step(self, memory: Any, states: States, mask: np.ndarray) -> tuple[Categorical, None]:
        return Categorical(self.model(states, mask)), None

    def gains_in(self, states: States, mask: np.ndarray) -> np.ndarray:
        return expected_gains(self.model, states, mask)

    @contextmanager
    def noting(self) -> Iterator[Note]:
        cells, beyond = np.zeros((2, len(self.state_columns)), int)
        features = self.model.features
        rows: Counter[str] = Counter()

        def note(states: States, mask: np.ndarray) -> None:
            rows.update(all=len(mask), masked=mask.size)
            beyond[: len(self.schema.quantities)] += features.beyond(states).sum(axis=0)
            states = features.nearest(states)
            strange = states.take(~features.familiar(states))
            if len(strange.quantities):
                cells[:] += features.unknown(strange).sum(axis=0)
                rows["logged"] += int(np.isnan(self.model.logits_with_gaps(strange)[:, 0]).sum())

        yield note
        fate = ", which is treated as missing" if self.model.heads.gaps else ""
        for column in np.flatnonzero(cells):
            warn(
                f"In {cells[column]:,} of {rows['all']:,} rows, column "
                f"{self.state_columns[column]!r} has a value, or an empty cell, that the log "
                f"never had{fate}."
            )
        for column in np.flatnonzero(beyond):
            warn(
                f"In {beyond[column]:,} of {rows['all']:,} rows, column "
                f"{self.state_columns[column]!r} has a number that the log never had, which is "
                "treated as the nearest that it had."
            )
        if rows["logged"]:
            warn(
                f"{rows['logged']:,} of {rows['all']:,} rows have a state that the log never had; "
                "they get the logged policy's choice."
            )
        if self.schema.masked and not rows["masked"]:
            warn("The log had allowed_ columns and these rows have none, so every action is open.")

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = prefixed("features", self.model.features.arrays())
        for name, part in self.model.heads._asdict().items():
            arrays |= prefixed(name, part._asdict() if part else {})
        return arrays

    def details(self) -> dict[str, Any]:
        return {
            "features": self.model.features.kind,
            "schema": self.schema.to_json(),
            "must_sample": self.must_sample,
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], details: Any, own: Any = None) -> "FittedPolicy":
        """`own` is the user's feature function, if the policy has one."""
        schema, kind = Schema.from_json(details["schema"]), KINDS[details["features"]]
        features = kind.from_arrays(under("features", arrays), own and schema.feeding(own))
        stored = {name: under(name, arrays) for name in Heads._fields}
        heads = Heads(**{name: HEAD_TYPES[name](**own) for name, own in stored.items() if own})
        return cls(LinearSoftmax(features, heads), schema, must_sample=details["must_sample"])

    def add_outputs(self, graph: Graph) -> tuple[str, str | None]:
        """The inputs, and from them the model's outputs. Also gives the mask."""
        schema, quantities = self.schema, None
        if schema.quantities or not schema.categories:
            quantities = graph.input("observation", np.float32, (len(schema.quantities),))
        codes = [_add_codes(graph, name, known) for name, known in schema.categories.items()]
        mask = graph.input("action_mask", bool, (len(schema.actions),)) if schema.masked else None
        return self.model.features.onnx_logits(
            graph, self.model.heads, quantities, codes, mask
        ), mask

    def to_onnx(self) -> bytes:
        graph, schema = Graph(), self.schema
        logits, mask = self.add_outputs(graph)
        if mask:
            logits = graph.op("Where", mask, logits, -np.inf)

        labels = np.array(self.actions)
        if labels.dtype.kind not in "bif":
            labels = labels.astype(str).astype(object)
        scores = graph.with_gumbel_noise(logits, float) if self.must_sample else logits
        best = graph.op("ArgMax", scores, axis=1, keepdims=0)
        graph.output("action", graph.op("Gather", labels, best), labels.dtype)
        probabilities = graph.cast(graph.op("Softmax", logits, axis=1), np.float32)
        graph.output("probabilities", probabilities, np.float32, labels.shape)
        names = {"observation": schema.quantities, "actions": self.actions}
        return graph.serialised({key: json.dumps(value) for key, value in names.items()})


def _add_codes(graph: Graph, column: str, known: Labels) -> str:
    """An input named after the column: int64 for whole numbers, else text. Gives (batch, 1)."""
    reserved = column in ("observation", "action", "action_mask", "probabilities")
    name = f"column_{column}" if reserved or column.startswith("/") else column
    table: dict[Any, int] = {}
    whole = all(type(label) is int for label in known.labels)
    for key, code in () if whole else known.keys.items():
        table |= dict.fromkeys([key, key.upper(), key.title(), key.capitalize()], code)
    for code, label in enumerate(known.labels):
        table[label if whole else "" if label is None else str(label)] = code
    keys = {"keys_int64s" if whole else "keys_strings": list(table)}
    codes = graph.op(
        "LabelEncoder",
        graph.input(name, np.int64 if whole else object),
        domain="ai.onnx.ml",
        values_int64s=list(table.values()),
        default_int64=len(known),
        **keys,
    )
    return graph.reshape(codes, 1)
