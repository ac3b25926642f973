"""Train the heads, checkpoint by checkpoint."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from idpr.calibration import grouped_folds
from idpr.exits.gates import Numbers, Values
from idpr.exits.heads import Familiarity, Head, LayerFeatures, all_logits, precise
from idpr.exits.manifest import REFERENCE_SLACK
from idpr.exits.records import Progress
from idpr.exits.regression import FeatureRows, LinearFit, MatcherFit, fit_mix
from idpr.exits.rows import Index, compact
from idpr.exits.splits import RowSplit

PENALTIES = (1.0, 0.1, 0.01, 0.001)
FOLDS = 4


@dataclass(frozen=True, slots=True)
class EncodedCorpus:
    """A labelled file as the backbone read it."""

    features: LayerFeatures
    index: Index
    labels: Numbers
    classes: int

    def sample(self, step: int, rows: Numbers) -> FeatureRows:
        return FeatureRows.of(self.features[step], self.index[rows], self.labels[rows])

    def logits(self, heads: list[Head], rows: Numbers) -> Values:
        needed, index = compact(self.index[rows], self.features.shape[1])
        return all_logits(heads, self.features[:, needed], index)

    def strangeness(self, familiarity: Familiarity, rows: Numbers) -> Values:
        return familiarity.strangeness(precise(self.features[0]), self.index[rows])


@dataclass(frozen=True, slots=True)
class TrainedHeads:
    heads: list[Head]
    penalty: float
    tuning_logits: Values  # from before the heads had seen the tuning split


def train_heads(corpus: EncodedCorpus, split: RowSplit, progress: Progress) -> TrainedHeads:
    """Train a head at each checkpoint.

    Once the tuning split has set the penalty and the temperatures, the heads train on it too.
    """
    penalty = _choose_penalty(corpus, split)
    drafts, finals, earlier = [], [], None
    for step in range(len(corpus.features)):
        training, tuning = corpus.sample(step, split.training), corpus.sample(step, split.tuning)
        solver = _HeadSolver(training, corpus.classes, penalty)
        draft = solver.solve(training)
        terms = draft.terms(tuning.features.double(), tuning.index, earlier)
        mix, _ = fit_mix(terms, tuning.labels)
        earlier = terms @ mix
        drafts.append(replace(draft, mix=mix))
        finals.append(solver.solve(corpus.sample(step, split.learning)))
        progress(1)
    drafts, logits = strong_reference(drafts, corpus, split.tuning)
    heads = [replace(final, mix=draft.mix) for final, draft in zip(finals, drafts, strict=True)]
    return TrainedHeads(heads, penalty, logits)


def cross_validate(
    corpus: EncodedCorpus, split: RowSplit, trained: TrainedHeads, rows: Numbers, progress: Progress
) -> Values:
    """Give training rows' logits, each from heads that were trained again without its twins."""
    learning = split.learning
    folds = np.full(len(corpus.labels), -1)
    folds[learning] = grouped_folds(split.groups[learning], FOLDS)
    logits = np.empty((len(trained.heads), len(rows), corpus.classes))
    for fold in range(FOLDS):
        held = folds[rows] == fold
        if held.any():
            heads = []
            for step, final in enumerate(trained.heads):
                others = corpus.sample(step, learning[folds[learning] != fold])
                head = _HeadSolver(others, corpus.classes, trained.penalty).solve(others)
                heads.append(replace(head, mix=final.mix))
            logits[:, held] = corpus.logits(heads, rows[held])
        progress(1)
    return logits


def strong_reference(
    heads: list[Head], corpus: EncodedCorpus, rows: Numbers
) -> tuple[list[Head], Values]:
    """Quieten the heads past the best one until full depth is nearly as accurate as it.

    Against a weak reference any gate would pass the guard.
    """
    while True:
        logits = corpus.logits(heads, rows)
        accuracy = (logits.argmax(2) == corpus.labels[rows]).mean(1)
        best = int(accuracy.argmax())
        if accuracy[-1] >= accuracy[best] - REFERENCE_SLACK:
            return heads, logits
        silent = torch.eye(len(heads[0].mix))[0]
        quieter = [replace(head, mix=(head.mix + silent) / 2) for head in heads[best + 1 :]]
        heads = heads[: best + 1] + quieter


class _HeadSolver:
    """Fits one checkpoint's head but for its temperatures, each time starting from the last."""

    def __init__(self, rows: FeatureRows, classes: int, penalty: float) -> None:
        self._penalty = penalty
        self._linear = LinearFit(rows, classes)
        has_contexts = rows.index.shape[1] > 1
        self._matcher = MatcherFit(rows, classes) if has_contexts else None

    def solve(self, rows: FeatureRows) -> Head:
        matcher = self._matcher.solve(rows) if self._matcher else None
        return Head(self._linear.solve(rows, self._penalty), matcher, Tensor())


def _choose_penalty(corpus: EncodedCorpus, split: RowSplit) -> float:
    """Relax the middle checkpoint's penalty while the tuning split's log loss falls."""
    step = len(corpus.features) // 2
    training, tuning = corpus.sample(step, split.training), corpus.sample(step, split.tuning)
    linear = LinearFit(training, corpus.classes)
    best = np.inf, PENALTIES[0]
    for penalty in PENALTIES:
        head = Head(linear.solve(training, penalty), None, Tensor())
        _, loss = fit_mix(head.terms(tuning.features.double(), tuning.index, None), tuning.labels)
        if loss >= best[0]:
            break
        best = loss, penalty
    return best[1]
