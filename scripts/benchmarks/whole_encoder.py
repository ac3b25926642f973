"""An export's rival: the whole encoder in ONNX Runtime, on one thread, with no head or gate.

    python -m scripts.benchmarks.whole_encoder EXPORT MODEL.onnx [--memory-pattern] --port PORT

This serves it behind bare uvicorn, with no validation, key, log or metrics.
"""

import argparse
import os
import statistics
import time
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product
from pathlib import Path

import msgspec
import numpy as np
import uvicorn

from idpr.exits.export.folder import read_export
from idpr.exits.tokenizer import Tokenizer

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@dataclass
class WholeEncoder:
    tokenizer: Tokenizer
    path: Path
    memory_pattern: bool

    @cached_property
    def session(self):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = self.memory_pattern
        return onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])

    def __call__(self, texts):
        """Texts of one length share a call, so that the encoder pays for no padding."""
        sequences = sorted((self.tokenizer.encode(text, "Text") for text in texts), key=len)
        for _, same in groupby(sequences, len):
            tokens = np.array(list(same))
            inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
            self.session.run(None, inputs | {"token_type_ids": np.zeros_like(tokens)})[0].mean(1)

    async def serve(self, scope, receive, send):
        if body := (await receive())["body"]:
            text = msgspec.json.decode(body)["text"]
            self([text] if isinstance(text, str) else text)
        headers = [(b"content-length", b"2")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b"{}"})


def rivals(tokenizer, path, texts, scratch):
    """Give the model at its fastest on `texts`, in float32 and quantised, by ORT's own tools."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    fused = scratch / "fused.onnx"
    optimize_model(str(path), "bert", opt_level=0).save_model_to_file(str(fused))
    quantised = {each: scratch / f"int8-{each.name}" for each in (path, fused)}
    for source, target in quantised.items():
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantize_dynamic(source, target, extra_options=options)
    return {
        "float32": _fastest(tokenizer, quantised.keys(), texts),
        "quantised": _fastest(tokenizer, quantised.values(), texts),
    }


def _fastest(tokenizer, paths, texts):
    encoders = [WholeEncoder(tokenizer, *each) for each in product(paths, (False, True))]
    seconds = [[] for _ in encoders]
    for _ in range(4):
        for encoder, found in zip(encoders, seconds, strict=True):
            began = time.process_time()
            for text in texts:
                encoder([text])
            found.append(time.process_time() - began)
    return encoders[np.argmin([statistics.median(found[1:]) for found in seconds])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("export", "model"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--memory-pattern", action="store_true")
    parser.add_argument("--port", type=int, required=True)
    flags = parser.parse_args()
    export = read_export(flags.export)
    tokenizer = Tokenizer.from_json(export.tokenizer, export.token_limit)
    encoder = WholeEncoder(tokenizer, flags.model, flags.memory_pattern)
    uvicorn.run(encoder.serve, port=flags.port, interface="asgi3", lifespan="off", access_log=False)


if __name__ == "__main__":
    main()
