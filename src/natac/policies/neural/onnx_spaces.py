"""Gymnasium spaces as the inputs and outputs of an ONNX graph."""

import numpy as np
from gymnasium import spaces

from natac.policies import masks
from natac.policies.actions import MAX_WIDENING, Actions, BoxPart
from natac.policies.neural.observations import Observations, is_one_hot
from natac.policies.onnx_graph import Graph
from natac.spaces import Leaf


def add_observation(graph: Graph, observations: Observations) -> str:
    """An input for each leaf. It mirrors `Observations.encode`, and then `as_numbers`."""
    pictures = [picture.graph(graph) for picture in observations.pictures]
    return graph.join(pictures + [_encoded(graph, leaf) for leaf in observations.leaves])


def add_action(
    graph: Graph, actions: Actions, outputs: str, mask: str | None, std: np.ndarray | None
) -> None:
    """The action and the probabilities. It mirrors `Factored` and `Actions.stacked`. The action is
    greedy without a `std`, and otherwise a sample."""
    blocks = []
    if actions.logits:
        logits = graph.columns(outputs, slice(actions.continuous, actions.outputs))
        if mask:
            logits = graph.op("Where", mask, logits, np.float32(-np.inf))
        blocks = [graph.columns(logits, block) for block in actions.logit_blocks]
    box = graph.columns(outputs, slice(0, actions.continuous))
    scores = blocks if std is None else [graph.with_gumbel_noise(x, np.float32) for x in blocks]
    if std is not None and actions.continuous:
        noise = graph.op("Mul", graph.op("RandomNormalLike", box), std)
        if actions.squash:
            rest = graph.columns(outputs, slice(actions.outputs, actions.network_outputs))
            widening = graph.op("Mul", graph.op("Tanh", rest), np.float32(MAX_WIDENING))
            noise = graph.op("Mul", noise, graph.op("Exp", widening))
        box = graph.op("Add", box, noise)

    for leaf, part in zip(actions.leaves, actions.parts, strict=True):
        if isinstance(part, BoxPart):
            action = _box_action(graph, graph.columns(box, part.columns), part)
        else:
            own = scores[part.columns.start - actions.continuous :][: leaf.size]
            indices = graph.join([graph.op("ArgMax", block, axis=1) for block in own])
            action = graph.op("Add", indices, part.first.astype(np.int64))
        action = graph.reshape(graph.cast(action, leaf.space.dtype), *leaf.space.shape)
        graph.output(leaf.name("action"), action, leaf.space.dtype, leaf.space.shape)
    if blocks:
        probabilities = graph.join([graph.op("Softmax", block, axis=1) for block in blocks])
        graph.output("probabilities", probabilities, np.float32, (actions.logits,))


def observed_mask(graph: Graph, observations: Observations, actions: Actions) -> str:
    observed = [leaf for leaf in observations.leaves if leaf.path[0] == masks.KEY]
    if isinstance(actions.space, spaces.Dict) and all(x.path[1:] for x in observed):
        order = list(actions.space.spaces)
        observed.sort(key=lambda leaf: order.index(str(leaf.path[1])))
    flags = [graph.cast(graph.reshape(x.name("observation"), x.size), bool) for x in observed]
    return graph.join(flags)


def _encoded(graph: Graph, leaf: Leaf) -> str:
    dtype = np.float32 if isinstance(leaf.space, spaces.Box) else np.int64
    values = graph.reshape(
        graph.input(leaf.name("observation"), dtype, leaf.space.shape), leaf.size
    )
    if is_one_hot(leaf):
        counts, first = leaf.choices()
        options = np.concatenate(
            [start + np.arange(n) for start, n in zip(first, counts, strict=True)]
        )
        values = graph.op(
            "Equal", graph.columns(values, np.repeat(range(leaf.size), counts)), options
        )
    return graph.cast(values, np.float32)


def _box_action(graph: Graph, means: str, part: BoxPart) -> str:
    if part.squashed is not None:
        means = graph.op("Where", part.squashed, graph.op("Tanh", means), means)
    values = graph.op("Add", graph.op("Mul", means, part.half_range), part.centre)
    if part.low.dtype.kind != "f":
        values = graph.op("Round", values)
    return graph.clip(graph.cast(values, float), part.low.astype(float), part.high.astype(float))
