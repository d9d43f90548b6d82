"""Keras to ONNX."""

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from sifter.arrays import Records
from sifter.inference import Network

TOLERANCE = 1e-4
_OPSET = 17


def feed(model: keras.Model, records: Records) -> dict[str, Records]:
    """The fields of `records` that `model` takes."""
    return {port.name: np.ascontiguousarray(records[port.name]) for port in model.inputs}


def export(model: keras.Model, sample: Records) -> Network:
    """The model as ONNX, checked against Keras on `sample`."""
    ports = [tf.TensorSpec(port.shape, port.dtype, port.name) for port in model.inputs]

    def infer(*inputs: tf.Tensor) -> tf.Tensor:
        return model({port.name: value for port, value in zip(ports, inputs, strict=True)}, training=False)

    graph, _ = tf2onnx.convert.from_function(tf.function(infer), ports, opset=_OPSET)
    network = Network(_with_stable_names(graph))
    error = np.abs(network(sample) - np.asarray(model(feed(model, sample), training=False))).max()
    if not error <= TOLERANCE:
        raise RuntimeError(f"ONNX and Keras differ by {error:g} on the {model.name}")
    return network


def _with_stable_names(model: onnx.ModelProto) -> bytes:
    """tf2onnx names and orders constants differently each time, which would give equal weights two identities."""
    constants = {constant.name: constant for constant in model.graph.initializer}
    names: dict[str, str] = {}
    for node in model.graph.node:
        node.input[:] = [names.setdefault(n, f"constant_{len(names)}") if n in constants else n for n in node.input]
    for old, new in names.items():
        constants[old].name = new
    del model.graph.initializer[:]
    model.graph.initializer.extend(constants[old] for old in names)
    content: bytes = model.SerializeToString()
    return content
