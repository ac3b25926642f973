"""From texts to decisions, whichever runtime runs the blocks and the heads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

import numpy as np

from idpr.errors import BadInput
from idpr.exits.gates import ExitGate, Exits, FixedDepth, Marks, Numbers, Signals, Values, sigmoid
from idpr.exits.manifest import ClassifierManifest, FamiliarityScore
from idpr.exits.records import Decision, EncodedText, Precision, Progress, Tokens
from idpr.exits.rows import BATCH_TOKENS, Index, batches, compact, encode_row, lay_out
from idpr.exits.tokenizer import Tokenizer

MOST_THINNING = 4  # larger batches would keep a short request waiting


class BatchRun:
    """One batch on its way through the checkpoints; its state is that of the rows still inside."""

    def __init__(self, checkpoints: Sequence[int], gate: ExitGate, index: Index) -> None:
        self._checkpoints, self._gate = checkpoints, gate
        self._rows = np.arange(len(index))
        self._earlier: tuple[Numbers, Numbers] | None = None
        self.index = index
        self.logits: Values | None = None  # at the last checkpoint
        self.exits = Exits.blank(len(index))
        self.strangeness = np.zeros(len(index))  # for the runtime to set
        self.history: list[Values] = []

    def advance(self, logits: Values, sequences: int) -> Marks:
        """Let rows leave on the next head's logits, and mark the sequences that go on."""
        signals = Signals.read(logits, self._checkpoints, len(self.history), self._earlier)
        self.history.append(logits)
        leaving = self._gate.leaves(signals)
        if not leaving.any():
            self.logits, self._earlier = logits, (signals.label, signals.streak)
            return np.ones(sequences, dtype=bool)
        self.exits.take(self._rows, signals, leaving)
        if leaving.all():
            return np.zeros(sequences, dtype=bool)
        staying = ~leaving
        self._rows, self.logits = self._rows[staying], logits[staying]
        self._earlier = signals.label[staying], signals.streak[staying]
        needed, self.index = compact(self.index[staying], sequences)
        return needed


class GatedClassifier(ABC):
    """Runs each text's blocks until the gate lets it leave. Safe to call from any thread."""

    manifest: ClassifierManifest
    familiarity: FamiliarityScore
    tokenizer: Tokenizer
    precision: Precision  # as it runs here
    certified: bool
    packs = True  # whether a text can leave a batch before the others

    @property
    def depth(self) -> int:
        return self.manifest.checkpoints[-1]

    def classify(
        self, texts: Sequence[str], contexts: Sequence[str | None] | None = None
    ) -> list[Decision]:
        return self.decide(self.encode(texts, contexts or [None] * len(texts)))

    def encode(self, texts: Sequence[str], contexts: Sequence[str | None]) -> list[EncodedText]:
        if len(texts) != len(contexts):
            raise BadInput(f"{len(texts)} texts came with {len(contexts)} contexts: pair them.")
        rows, manifest = [], self.manifest
        for number, (text, context) in enumerate(zip(texts, contexts, strict=True), 1):
            if manifest.contexts and context is None:
                raise BadInput(f"Text {number} has no context, and this classifier needs one.")
            if not manifest.contexts and context is not None:
                raise BadInput(
                    f"Text {number} has a context, and this classifier was fitted without any: "
                    "leave it out."
                )
            rows.append(encode_row(self.tokenizer, manifest.readout, text, context, number))
        return rows

    def decide(self, rows: Sequence[EncodedText], gate: ExitGate | None = None) -> list[Decision]:
        """Run the classifier's own gate, or another one for comparison."""
        decisions: dict[int, Decision] = {}
        for batch, run in self._run_batches(rows, gate or self.manifest.gate):
            exits = run.exits
            familiarity = self.familiarity(exits.odds, run.strangeness)
            rejections = self.manifest.rejects(exits.label, familiarity).tolist()
            confidences = sigmoid(exits.odds).tolist()
            for place, row in enumerate(batch):
                rejected = rejections[place]
                label = None if rejected else self.manifest.labels[exits.label[place]]
                blocks = int(exits.blocks[place])
                decisions[row] = Decision(label, confidences[place], blocks, rejected)
        return [decisions[row] for row in range(len(rows))]

    def full_logits(
        self, rows: Sequence[EncodedText], progress: Progress = lambda count: None
    ) -> Values:
        """Run every block, and give each head's logits as [checkpoint, row, label]."""
        manifest = self.manifest
        logits = np.empty((len(manifest.checkpoints), len(rows), len(manifest.labels)))
        for batch, run in self._run_batches(rows, FixedDepth(self.depth)):
            logits[:, batch] = run.history
            progress(len(batch))
        return logits

    def batch_tokens(self, gate: ExitGate | None = None) -> int:
        """A gate thins its batches, so they start larger, and the deep texts share their blocks."""
        gate = gate or self.manifest.gate
        if type(gate) is FixedDepth and not gate.floors:
            return BATCH_TOKENS
        thinning = self.depth / max(self.manifest.mean_blocks, self.depth / MOST_THINNING)
        return round(BATCH_TOKENS * thinning)

    def _run_batches(
        self, rows: Sequence[EncodedText], gate: ExitGate
    ) -> Iterator[tuple[list[int], BatchRun]]:
        if self.packs:
            groups = list(batches([sum(map(len, row)) for row in rows], self.batch_tokens(gate)))
        else:
            groups = [[row] for row in range(len(rows))]
        for batch in groups:
            sequences, index = lay_out([rows[row] for row in batch])
            run = BatchRun(self.manifest.checkpoints, gate, index)
            self._run_batch(sequences, run)
            yield batch, run

    @abstractmethod
    def _run_batch(self, sequences: Sequence[Tokens], run: BatchRun) -> None:
        """Give `run` each head's logits in turn, until no sequence goes on."""

    @abstractmethod
    def clock(self) -> AbstractContextManager[Callable[[], float]]:
        """Time by this: on a CPU, process time on one thread, which others disturb least."""
