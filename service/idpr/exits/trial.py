"""Run a classifier and its rivals over a labelled file, in turns, and time them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from idpr.exits.baselines import Baseline, columns
from idpr.exits.deciding import GatedClassifier
from idpr.exits.gates import ExitGate, FixedDepth, Signals, all_signals, replay, sigmoid
from idpr.exits.manifest import ClassifierManifest
from idpr.exits.records import Decision, Progress
from idpr.storage.labelled import Labelled

LIST_SIZE = 64  # texts in a timed batch
POLICY, FULL_DEPTH = "policy", "full_depth"


@dataclass(slots=True)
class MethodRun:
    """One method's decisions by row, and its seconds."""

    decisions: dict[int, Decision] = field(default_factory=dict)
    singles: list[float] = field(default_factory=list)
    batched: float = 0.0  # for all rows


def gates_of(manifest: ClassifierManifest) -> dict[str, ExitGate]:
    """Name full depth, every shallower checkpoint, and each kind of gate on its own."""
    *shallow, depth = manifest.checkpoints
    gates: dict[str, ExitGate] = {FULL_DEPTH: FixedDepth(depth)}
    gates |= {f"depth_{blocks}": FixedDepth(blocks) for blocks in shallow}
    for rival in manifest.rivals:
        if type(rival) is not FixedDepth:
            gates[f"gate_{rival.kind}"] = rival
    return gates


def replayed(gate: ExitGate, history: Sequence[Signals], labels: Sequence[str]) -> list[Decision]:
    """Give a gate's decisions, before any rejection."""
    exits = replay(gate, history)
    found = zip(exits.label, sigmoid(exits.odds).tolist(), exits.blocks.tolist(), strict=True)
    return [Decision(labels[label], chance, blocks, False) for label, chance, blocks in found]


def run_trial(
    classifier: GatedClassifier,
    examples: Sequence[Labelled],
    baselines: Sequence[Baseline],
    sample: int,
    progress: Progress,
) -> tuple[dict[str, MethodRun], list[Signals]]:
    """Return each method's run, and every head's signals.

    Methods take turns, so that a change in the machine's load falls on all alike. The policy's
    mean rests on its rare deep texts, so it is timed alone on every row; the others on `sample`.
    """
    manifest, gates = classifier.manifest, gates_of(classifier.manifest)

    def decide(gate: ExitGate | None, part: Sequence[Labelled]) -> list[Decision]:
        return classifier.decide(classifier.encode(*columns(part)), gate)

    answers: dict[str, Callable[[Sequence[Labelled]], list[Decision]]]
    answers = {POLICY: partial(decide, None)}
    answers |= {name: partial(decide, gate) for name, gate in gates.items()}
    answers |= {baseline.name: baseline.answer for baseline in baselines}
    batched = [POLICY, *(baseline.name for baseline in baselines if not baseline.costly)]
    draw = np.random.default_rng(0)
    order = draw.permutation(len(examples)).tolist()  # a file sorted by label makes even batches
    timed = set(draw.permutation(len(examples))[:sample].tolist())
    runs = {name: MethodRun() for name in answers}
    logits = np.empty((len(manifest.checkpoints), len(examples), len(manifest.labels)))

    with classifier.clock() as now:
        for answer in answers.values():
            answer(examples[:1])  # to warm up
        for start in range(0, len(order), LIST_SIZE):
            rows = order[start : start + LIST_SIZE]
            part = [examples[row] for row in rows]
            began = now()
            logits[:, rows] = classifier.full_logits(classifier.encode(*columns(part)))
            runs[FULL_DEPTH].batched += now() - began
            for name in batched:
                began = now()
                decisions = answers[name](part)
                runs[name].batched += now() - began
                runs[name].decisions.update(zip(rows, decisions, strict=True))
            for row in rows:
                for name in answers if row in timed else [POLICY]:
                    began = now()
                    [decision] = answers[name]([examples[row]])
                    runs[name].singles.append(now() - began)
                    runs[name].decisions[row] = decision
            progress(len(rows))

    history = all_signals(logits, manifest.checkpoints)
    for name, gate in gates.items():
        runs[name].decisions = dict(enumerate(replayed(gate, history, manifest.labels)))
    return runs, history
