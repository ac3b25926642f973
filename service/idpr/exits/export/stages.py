"""One graph for each checkpoint: the blocks since the one before, the readout and the head."""

import numpy as np
from torch import Tensor

from idpr.exits.backbone import Backbone
from idpr.exits.export import families
from idpr.exits.export.graph import Graph, Value
from idpr.exits.export.layers import Layers
from idpr.exits.export.layout import MASKED
from idpr.exits.heads import Familiarity, Matcher
from idpr.exits.records import Precision, Readout
from idpr.exits.rows import ABSENT
from idpr.exits.stored import FittedClassifier

EPSILON = float(np.finfo(np.float32).eps)  # that of the readouts' `rms_norm`


def stage_graph(
    fitted: FittedClassifier, backbone: Backbone, step: int, precision: Precision
) -> bytes:
    """Write a stage from a float32 backbone; docs/exits.md lists its inputs and outputs."""
    manifest, head, graph = fitted.manifest, fitted.heads[step], Graph()
    channels = backbone.network.config.hidden_size
    states = ["tokens", channels]
    scores: list[str | int] = ["rows", len(manifest.labels)]
    layers = Layers(graph, precision)
    index = graph.input("index", np.int64, ["rows", "parts"])
    if step == 0:
        tokens = graph.input("tokens", np.int64, ["tokens"])
        hidden, done = families.embeddings(layers, backbone, tokens), 0
    else:
        hidden, done = graph.input("states", np.float32, states), manifest.checkpoints[step - 1]
    hidden = families.blocks(layers, backbone, hidden, range(done, manifest.checkpoints[step]))

    width = len(head.linear) - 1
    known = graph.input("known_features", np.float32, ["known", width])
    units = graph("RMSNormalization", hidden, np.ones(channels), epsilon=EPSILON)
    features = graph("Concat", known, _features(layers, units, manifest.readout), axis=0)
    texts = graph("Gather", features, graph("Gather", index, 0, axis=1))
    logits = _affine(graph, texts, head.linear * head.mix[1])
    if step > 0:
        earlier = graph.input("earlier", np.float32, scores)
        logits = graph("Add", logits, graph("Mul", earlier, head.mix[0]))
    if head.matcher is not None:
        matched = _match(graph, head.matcher, features, texts, index)
        logits = graph("Add", logits, graph("Mul", matched, head.mix[2]))
    strangeness = _strangeness(graph, fitted.familiarity, texts) if step == 0 else None

    graph.output("logits", logits, scores)
    graph.output("next_states", hidden, states)
    graph.output("features", features, ["read", width])
    if strangeness:
        graph.output("strangeness", strangeness, ["rows"])
    return graph.serialise()


def _features(layers: Layers, units: Value, readout: Readout) -> Value:
    graph = layers.graph
    if readout == "last":
        return graph("Gather", units, graph("Gather", layers.grid, -1, axis=1))
    padded = layers.pad(units)
    shares = graph("Softmax", graph("Gather", layers.mask, 0, axis=2))  # equal, but for padding
    both = graph("MatMul", shares, padded), graph("ReduceMax", padded, [1])
    return graph("Flatten", graph("Concat", *both, axis=2))


def _affine(graph: Graph, values: Value, matrix: Tensor) -> Value:
    return graph("Add", graph("MatMul", values, matrix[:-1]), matrix[-1])


def _match(graph: Graph, matcher: Matcher, features: Value, texts: Value, index: Value) -> Value:
    places = graph("Slice", index, [1], [np.iinfo(np.int32).max], [1])  # [row, clause]
    clauses = graph("Gather", _affine(graph, features, matcher.clause), places)
    products = graph("Mul", graph("Unsqueeze", _affine(graph, texts, matcher.text), [1]), clauses)
    absent = graph("Unsqueeze", graph("Equal", places, ABSENT), [2])
    scores = graph("Where", absent, MASKED, _affine(graph, products, matcher.output))
    return graph("ReduceLogSumExp", scores, [1], keepdims=0)


def _strangeness(graph: Graph, familiarity: Familiarity, texts: Value) -> Value:
    standard = graph("Div", graph("Sub", texts, familiarity.mean), familiarity.scale)
    spanned = graph("MatMul", standard, familiarity.basis)
    whole, inside = (
        graph("ReduceSumSquare", part, [1], keepdims=0) for part in (standard, spanned)
    )
    return graph("Log", graph("Add", graph("Relu", graph("Sub", whole, inside)), 1.0))
