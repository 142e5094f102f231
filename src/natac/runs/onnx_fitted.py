"""A policy from `fit` as an ONNX graph. It mirrors `offline.features`, in float64 inside."""

import json
from typing import Any

import numpy as np

from natac.logs.labels import Labels, label_key
from natac.logs.policy import FittedPolicy
from natac.offline.features import OneHot, Radial, state_cells
from natac.offline.policy import SoftmaxPolicy
from natac.policies.onnx_graph import Graph


def export_fitted(policy: FittedPolicy) -> bytes:
    graph, schema, softmax = Graph(), policy.schema, policy.softmax
    quantities = None
    if schema.quantities or not schema.categories:
        quantities = graph.input("observation", np.float32, (len(schema.quantities),))
    codes = [_codes(graph, name, known) for name, known in schema.categories.items()]
    if isinstance(softmax.features, OneHot):
        logits = _looked_up(graph, softmax, softmax.features, quantities, codes)
    else:
        assert isinstance(softmax.features, Radial)
        logits = _from_basis(graph, softmax, softmax.features, quantities, codes)
    if schema.masked:
        mask = graph.input("action_mask", bool, (len(schema.actions),))
        logits = graph.op("Where", mask, logits, -np.inf)

    labels = np.array(policy.actions)
    if labels.dtype.kind not in "bif":
        labels = labels.astype(str).astype(object)
    best = graph.op("ArgMax", logits, axis=1, keepdims=0)
    graph.output("action", graph.op("Gather", labels, best), labels.dtype)
    shares = graph.cast(graph.op("Softmax", logits, axis=1), np.float32)
    graph.output("probabilities", shares, np.float32, labels.shape)
    names = {"observation": schema.quantities, "actions": policy.actions}
    return graph.serialised({key: json.dumps(value) for key, value in names.items()})


def _codes(graph: Graph, column: str, known: Labels) -> str:
    """An input named after the column: int64 for whole numbers, else text. Gives (batch, 1)."""
    reserved = column in ("observation", "action", "action_mask", "probabilities")
    name = f"column_{column}" if reserved or column.startswith("/") else column
    table: dict[Any, int] = {}
    whole = all(type(label) is int for label in known.labels)
    for code, label in enumerate(known.labels):
        key = label_key(label)
        spellings = [key, key.upper(), key.title(), key.capitalize(), str(label or key)]
        table |= dict.fromkeys([label] if whole else spellings, code)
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


def _looked_up(
    graph: Graph, policy: SoftmaxPolicy, table: OneHot, quantities: str | None, codes: list[str]
) -> str:
    # The last row is for a state that the log never had.
    logits = np.vstack([policy.learned.bias + policy.learned.weights, policy.logger.bias])
    if quantities is None and len(codes) == 1:
        rows = np.full(table.categories.max() + 2, table.size)
        rows[table.categories[:, 0]] = np.arange(table.size)
        index = graph.op("Gather", rows, graph.op("Min", graph.reshape(codes[0]), len(rows) - 1))
        return graph.op("Gather", logits, index)

    columns = [graph.cast(code, np.float32) for code in codes]
    if quantities:
        missing = graph.op("IsNaN", quantities)
        columns.insert(0, graph.op("Where", missing, np.float32(np.inf), quantities))
    # A column of zeros in front, so that a policy with no state still has something to match.
    state = graph.op("Unsqueeze", graph.op("Pad", graph.join(columns), [0, 1, 0, 0]), [1])
    stored = np.pad(state_cells(table.states), [(0, 0), (1, 0)])
    equal = graph.op("Equal", state, stored)
    weights = _every_cell(graph, equal)
    if policy.gaps:
        blank = np.array(
            [0, *[np.inf] * table.quantities.shape[1], *policy.gaps.missing_codes], "f4"
        )
        seen = graph.cast(graph.op("ReduceMax", graph.cast(equal, np.int32), [1]), bool)
        state = graph.op("Where", seen, state, blank)
        equal, gaps = graph.op("Equal", state, stored), graph.op("Equal", state, blank)
        alike = _every_cell(graph, graph.op("Or", equal, gaps))
        alike = graph.op("Mul", alike, policy.gaps.frequencies)
        partial = _unless_empty(graph, _every_cell(graph, equal), alike)
        partial = graph.op("Mul", partial, graph.op("Sub", 1.0, _every_cell(graph, gaps)))
        weights = _unless_empty(graph, weights, partial)
    weights = graph.op("Pad", weights, [0, 0, 0, 1])
    weights = _unless_empty(graph, weights, np.eye(1, len(logits), table.size))
    return graph.op("Div", graph.op("MatMul", weights, logits), graph.op("ReduceSum", weights, [1]))


def _every_cell(graph: Graph, flags: str) -> str:
    """(batch, states, columns) of flags to (batch, states) of 0 and 1."""
    return graph.cast(graph.op("ReduceMin", graph.cast(flags, np.int32), [2], keepdims=0), float)


def _unless_empty(graph: Graph, weights: str, otherwise: Any) -> str:
    some = graph.op("Greater", graph.op("ReduceSum", weights, [1]), 0.0)
    return graph.op("Where", some, weights, otherwise)


def _from_basis(
    graph: Graph, policy: SoftmaxPolicy, basis: Radial, quantities: str | None, codes: list[str]
) -> str:
    known, present = [], []
    categories = graph.join(codes) if codes else None
    values = graph.cast(quantities, float) if quantities else None
    blanked, emptied = categories, values
    if categories:
        known.append(graph.op("Less", categories, basis.level_counts.astype(np.int64)))
        if policy.gaps:
            missing_codes = policy.gaps.missing_codes.astype(np.int64)
            blanked = graph.op("Where", known[-1], categories, missing_codes)
            present.append(graph.op("Not", graph.op("Equal", blanked, missing_codes)))
    if values:
        present.append(graph.op("Equal", graph.clip(values, *basis.familiar_range()), values))
        missing = graph.op("And", graph.op("IsNaN", values), basis.may_be_missing)
        known.append(graph.op("Or", present[-1], missing))
        emptied = graph.op("Where", present[-1], values, np.nan)

    usable = graph.all_columns(graph.join(known))
    features = partial = _basis(graph, basis, categories, values, None)
    if policy.gaps:
        partial = _basis(graph, basis, blanked, emptied, policy.gaps.frequencies)
        empty = graph.all_columns(graph.op("Not", graph.join(present)))
        usable = graph.op("Or", usable, graph.op("Not", empty))
    learned, logger = (
        graph.op("Add", graph.op("MatMul", encoded, basis.gains[:, None] * x.weights), x.bias)
        for encoded, x in ((partial, policy.learned), (features, policy.logger))
    )
    return graph.op("Where", usable, learned, logger)


def _basis(
    graph: Graph, basis: Radial, codes: str | None, values: str | None, shares: np.ndarray | None
) -> str:
    """With `shares`, they stand in for the flags of a category that the log never had."""
    atoms = []
    if codes:
        columns, levels = basis.levels.T
        own = graph.columns(codes, columns)
        atoms.append(graph.cast(graph.op("Equal", own, levels), float))
        if shares is not None:
            seen = graph.op("Less", own, basis.level_counts[columns].astype(np.int64))
            atoms[0] = graph.op("Where", seen, atoms[0], shares)
    if values:
        missing = graph.op("IsNaN", values)
        centred = graph.op("Sub", graph.clip(values, basis.low, basis.high), basis.mean)
        scaled = graph.op("Where", missing, 0.0, graph.op("Div", centred, basis.spread))
        atoms += [graph.cast(missing, float), scaled]
        if len(basis.centres):
            offsets = graph.op("Sub", graph.op("Unsqueeze", scaled, [1]), basis.centres)
            distances = graph.op("ReduceSumSquare", offsets, [2], keepdims=0)
            atoms.append(
                graph.op("Softmax", graph.op("Div", distances, -2 * basis.widths**2), axis=1)
            )
    joined = graph.op("Pad", graph.join(atoms), [0, 1, 0, 0], 1.0)
    return graph.op("Mul", *(graph.columns(joined, side) for side in basis.pairs.T))
