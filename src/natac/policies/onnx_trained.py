"""A policy from `train` as an ONNX graph. It mirrors `trained.Policy.sample`."""

import numpy as np
from gymnasium import spaces

from natac.policies import masks
from natac.policies.actions import BoxPart
from natac.policies.networks import Mlp, weight_count
from natac.policies.observations import is_one_hot
from natac.policies.onnx_graph import Graph
from natac.policies.spaces import Leaf
from natac.policies.trained import Policy


def export_trained(policy: Policy) -> bytes:
    graph, actions = Graph(), policy.actions
    outputs = _network(graph, policy)
    blocks = []
    if actions.logits:
        logits = graph.columns(outputs, slice(actions.continuous, actions.outputs))
        if policy.masked:
            logits = graph.op("Where", _mask(graph, policy), logits, np.float32(-np.inf))
        blocks = [graph.columns(logits, block) for block in actions.logit_blocks]

    for leaf, part in zip(actions.leaves, actions.parts, strict=True):
        if isinstance(part, BoxPart):
            action = _box_action(graph, graph.columns(outputs, part.columns), part)
        else:
            own = blocks[part.columns.start - actions.continuous :][: leaf.size]
            indices = graph.join([graph.op("ArgMax", block, axis=1) for block in own])
            action = graph.op("Add", indices, part.first.astype(np.int64))
        action = graph.reshape(graph.cast(action, leaf.space.dtype), *leaf.space.shape)
        graph.output(leaf.name("action"), action, leaf.space.dtype, leaf.space.shape)
    if blocks:
        shares = graph.join([graph.op("Softmax", block, axis=1) for block in blocks])
        graph.output("probabilities", shares, np.float32, (actions.logits,))
    return graph.serialised({})


def _mask(graph: Graph, policy: Policy) -> str:
    if not policy.observes_mask:
        return graph.input(masks.KEY, bool, (policy.actions.logits,))
    observed = [leaf for leaf in policy.observations.leaves if leaf.path[0] == masks.KEY]
    if isinstance(policy.actions.space, spaces.Dict) and all(x.path[1:] for x in observed):
        order = list(policy.actions.space.spaces)
        observed.sort(key=lambda leaf: order.index(str(leaf.path[1])))
    flags = [graph.cast(graph.reshape(x.name("observation"), x.size), bool) for x in observed]
    return graph.join(flags)


def _network(graph: Graph, policy: Policy) -> str:
    encoded = graph.join([_encoded(graph, leaf) for leaf in policy.observations.leaves])
    shift, scale = policy.normaliser.shift_and_scale()
    values = graph.op("Mul", graph.op("Sub", encoded, shift), scale)
    values = graph.clip(values, np.float32(-policy.clip), np.float32(policy.clip))
    network = policy.network
    assert isinstance(network, Mlp)
    for index, (matrix, bias) in enumerate(network.layers(policy.weights[: weight_count(network)])):
        values = graph.op("Gemm", graph.op("Tanh", values) if index else values, matrix, bias)
    return values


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
    values = graph.op("Add", graph.op("Mul", means, part.half_range), part.centre)
    if part.low.dtype.kind != "f":
        values = graph.op("Round", values)
    return graph.clip(graph.cast(values, float), part.low.astype(float), part.high.astype(float))
