"""Run an ONNX network on records."""

import os
from functools import cached_property
from typing import Any

import numpy as np

from sifter.base.arrays import Floats, Records

# A network is always given so many rows, padded if need be. onnxruntime picks its kernels by shape, and a
# candidate's score must not depend on how many came with it.
_BATCH = 16


class Network:
    """A network whose inputs are named after the record fields that they take."""

    def __init__(self, onnx: bytes) -> None:
        self.onnx = onnx

    def __reduce__(self) -> tuple[type["Network"], tuple[bytes]]:
        return Network, (self.onnx,)

    @cached_property
    def _session(self) -> Any:
        # onnxruntime would keep an id of this machine in the home folder, and report its use to its makers.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.onnx, options, providers=["CPUExecutionProvider"])

    def __call__(self, records: Records) -> Floats:
        """(records, outputs)"""
        session = self._session
        fields = {port.name: records[port.name] for port in session.get_inputs()}
        feed = {name: np.zeros((_BATCH, *field.shape[1:]), field.dtype) for name, field in fields.items()}
        outputs = np.empty((len(records), session.get_outputs()[0].shape[1]), np.float32)
        for start in range(0, len(records), _BATCH):
            count = min(_BATCH, len(records) - start)
            for name, field in fields.items():
                feed[name][:count] = field[start : start + count]
            outputs[start : start + count] = session.run(None, feed)[0][:count]
        return outputs
