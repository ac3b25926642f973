"""An exported classifier in ONNX Runtime; neither torch nor transformers is imported."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idpr.exits import lone
from idpr.exits.deciding import BatchRun, GatedClassifier
from idpr.exits.export.folder import Export, damaged, read_export
from idpr.exits.export.layout import layout_of, lone_layout, similar_lengths
from idpr.exits.gates import ExitGate, Numbers, Values
from idpr.exits.records import Decision, EncodedText, Tokens
from idpr.exits.rows import Index
from idpr.exits.tokenizer import Tokenizer

LONE_INDEX = np.zeros((1, 1), np.int64)  # of one row with one sequence
GOING_ON = ["logits", "next_states"]  # the outputs that the next stage takes


class ExportedClassifier(GatedClassifier):
    """`threads` is by default OMP_NUM_THREADS, as for PyTorch, or else one for each core."""

    def __init__(self, export: Export, threads: int | None = None) -> None:
        self.manifest, self.familiarity = export.classifier, export.familiarity
        self.tokenizer = Tokenizer.from_json(export.tokenizer, export.token_limit)
        self.precision = self.manifest.precision
        self.certified = not self.manifest.guard.pooled_only
        self._stages = [_Stage(open_session(graph, threads)) for graph in export.graphs]

    @classmethod
    def load(cls, folder: Path, threads: int | None = None) -> "ExportedClassifier":
        classifier = cls(read_export(folder), threads)
        stages = classifier._stages
        labels = stages[0].labels if stages else 0
        try:
            classifier.manifest.check(len(stages), labels)
        except ValueError as error:
            raise damaged(folder, error) from None
        return classifier

    def clock(self) -> AbstractContextManager[Callable[[], float]]:
        """Sessions keep their threads, so load it with one to time it."""
        return nullcontext(time.process_time)

    def decide(self, rows: Sequence[EncodedText], gate: ExitGate | None = None) -> list[Decision]:
        one_sequence = len(rows) == 1 and len(rows[0]) == 1
        if one_sequence and len(self.manifest.labels) <= lone.MOST_LABELS:
            return [self._decide_alone(rows[0][0], gate or self.manifest.gate)]
        return super().decide(rows, gate)

    def _decide_alone(self, tokens: Tokens, gate: ExitGate) -> Decision:
        """For one sequence, a batch's bookkeeping would take as long as the first stage."""
        manifest, (first, *later) = self.manifest, self._stages
        inputs = lone_layout(len(tokens))
        inputs.update(index=LONE_INDEX, known_features=first.nothing_read)
        ids = np.array(tokens, np.int64)
        outputs = first.session.run([*GOING_ON, "strangeness"], {"tokens": ids, **inputs})
        logits, states, strangeness = outputs
        signals = lone.LoneSignals(logits.tolist()[0], manifest.checkpoints[0], None)
        for stage, (done, blocks) in zip(later, pairwise(manifest.checkpoints), strict=True):
            if lone.leaves(gate, signals, blocks - done):
                break
            outputs = stage.session.run(GOING_ON, {"states": states, "earlier": logits, **inputs})
            logits, states = outputs
            signals = lone.LoneSignals(logits.tolist()[0], blocks, signals)
        return lone.decision(manifest, self.familiarity, signals, strangeness.item())

    def _run_batch(self, sequences: Sequence[Tokens], run: BatchRun) -> None:
        lengths = np.fromiter(map(len, sequences), np.int64)
        values = np.fromiter(chain.from_iterable(sequences), np.int64)
        for stage in self._stages:
            logits, values, strangeness = stage.run(values, lengths, run.index, run.logits)
            if strangeness is not None:
                run.strangeness = strangeness
            going_on = run.advance(logits, len(lengths))
            if not going_on.any():
                return
            if not going_on.all():
                values, lengths = values[going_on.repeat(lengths)], lengths[going_on]


class _Stage:
    """One graph. It pads sequences to attend, so very unlike lengths get calls of their own."""

    def __init__(self, session: Any) -> None:
        self.session = session
        logits, _, features, *_ = session.get_outputs()
        self.labels: int = logits.shape[1]
        self.nothing_read = np.empty((0, features.shape[1]), np.float32)

    def run(
        self, values: NDArray[Any], lengths: Numbers, index: Index, earlier: Values | None
    ) -> tuple[Values, NDArray[Any], Values | None]:
        """From tokens or their states to the logits, the next states, and any strangeness."""
        name = "tokens" if earlier is None else "states"
        inputs = {} if earlier is None else {"earlier": earlier.astype(np.float32)}
        features, states = self.nothing_read, []
        for sequences, tokens in similar_lengths(lengths.tolist()):
            # Only the last call has read every sequence, so only its logits count.
            places = index if sequences.stop == len(lengths) else np.zeros_like(index)
            part = {name: values[tokens], "index": places, **layout_of(lengths[sequences])}
            outputs = self.session.run(None, {**inputs, **part, "known_features": features})
            logits, next_states, features, *others = outputs
            states.append(next_states)
        strangeness = others[0].astype(np.float64) if others else None
        return logits.astype(np.float64), np.concatenate(states), strangeness


def open_session(graph: bytes, threads: int | None) -> Any:
    onnxruntime = _runtime()
    options = onnxruntime.SessionOptions()
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = threads or (int(allowed) if allowed.isdecimal() else 0)
    # Else a finished stage's threads would keep the cores from the next stage's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.enable_mem_pattern = False  # it keeps a plan for every shape of batch
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


@cache
def _runtime() -> Any:
    """Start ONNX Runtime with one arena, so that each stage works in memory that is cached."""
    # ONNX Runtime reports to Microsoft unless this is set before it starts.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    kind, place = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    memory = onnxruntime.OrtMemoryInfo("Cpu", kind, 0, place)
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))
    return onnxruntime
