"""Keras to ONNX."""

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from sifter.base.arrays import Records
from sifter.scoring.inference import Network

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
    """Number the nodes and constants in order of use, going back from the output.

    tf2onnx names them differently each time, which would give equal weights two identities.
    """
    graph = model.graph
    constants = {constant.name: constant for constant in graph.initializer}
    makers = {output: node for node in graph.node for output in node.output}
    names: dict[str, str] = {"": "", **{port.name: port.name for port in graph.input}}
    del graph.initializer[:], graph.node[:]

    def rename(value: str) -> str:
        if value in constants and value not in names:
            names[value] = constants[value].name = f"value_{len(names)}"
            graph.initializer.append(constants[value])
        elif value not in names:
            node = makers[value]
            node.input[:] = [rename(name) for name in node.input]
            node.output[:] = [names.setdefault(name, f"value_{len(names)}") for name in node.output]
            node.name = f"{node.op_type}_{len(graph.node)}"
            graph.node.append(node)
        return names[value]

    for port in graph.output:
        port.name = rename(port.name)
    for port in (*graph.input, *graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    graph.doc_string = ""
    content: bytes = model.SerializeToString()
    return content
