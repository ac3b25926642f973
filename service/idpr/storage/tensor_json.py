"""Records as JSON in which each array is the name of a tensor."""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors.numpy

from idpr.models.encoders import load_encoder
from idpr.policy.scorer import Encoder

T = TypeVar("T")
Tensors = dict[str, np.ndarray[Any, Any]]


@dataclass(frozen=True, slots=True)
class TensorRecord:
    """A record as plain JSON values, which an upgrade may change before it is given its types."""

    record: dict[str, Any]
    tensors: Tensors

    @classmethod
    def of(cls, record: object) -> "TensorRecord":
        stored = cls({}, {})

        def name(value: Any) -> Any:
            if isinstance(value, Encoder):
                return value.name
            return value.item() if isinstance(value, np.generic) else stored.add(value)

        text = msgspec.json.encode(record, enc_hook=name, order="deterministic")
        stored.record.update(msgspec.json.decode(text))
        return stored

    def packed(self) -> bytes:
        layout = np.frombuffer(msgspec.json.encode(self.record), np.uint8)
        return safetensors.numpy.save(self.tensors | {"json": layout})

    @classmethod
    def unpacked(cls, packed: bytes) -> "TensorRecord":
        return cls.among(safetensors.numpy.load(packed))

    @classmethod
    def among(cls, tensors: Tensors) -> "TensorRecord":
        """Find the record among the tensors that `packed` wrote."""
        return cls(msgspec.json.decode(tensors["json"].tobytes()), tensors)

    def add(self, array: Any) -> str:
        name = f"tensor{len(self.tensors)}"
        self.tensors[name] = np.ascontiguousarray(array)
        return name

    def as_type(self, kind: type[T]) -> T:
        encoder = cache(load_encoder)

        def find(wanted: type, name: Any) -> Any:
            if name is None:
                return None
            return encoder(name) if wanted is Encoder else self.tensors[name]

        return msgspec.convert(self.record, kind, dec_hook=find)
