"""Fit every part of a policy on the training split, and tune on its held-out folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from idpr.calibration import grouped_folds
from idpr.policy.choice import Occasion
from idpr.policy.model import Floats
from idpr.policy.probing import DRAFT_EVIDENCE
from idpr.policy.scorer import Encoder, Kind, Scorer
from idpr.pools.headers import Header
from idpr.tasks import Task
from idpr.training.curves import Ranking
from idpr.training.evaluation import evaluate, score_drafts
from idpr.training.examples import Example
from idpr.training.familiarity import fit_novelty
from idpr.training.final_choice import fit_choice, useful_occasions
from idpr.training.held_out import FULL, HeldOutResults, join
from idpr.training.parts import PolicyParts
from idpr.training.pool_checks import grades_cover_prose
from idpr.training.rivals import fit_rivals
from idpr.training.scorers import choose_kind, fit_scorers, possible_kinds
from idpr.training.stop_rule import can_learn_to_stop, fit_stop
from idpr.training.usage import GENERATED

FOLDS = 4


@dataclass(frozen=True, slots=True)
class FitOptions:
    scorers: tuple[Kind, ...] = ("confidence", "linear", "forest", "network")  # simplest first
    encoder: Encoder | None = None
    rivals: bool = True  # for reports
    may_release_prose: bool = True  # where the grades cover it
    seed: int = 0
    look: int = 1  # how many times the pool has been tested as it grew, this one included


@dataclass(frozen=True, slots=True)
class FitPlan:
    """What is fitted, decided once on the whole training split so that all folds are alike."""

    task: str
    kinds: list[list[Kind]]  # of scorer to try, by stage
    stops: bool
    occasions: list[Occasion]
    releases_prose: bool
    options: FitOptions

    def fit_without_scorers(self, examples: Sequence[Example]) -> PolicyParts:
        traces = [each.slow for each in examples if each.slow]
        write_ups = [each.write_up for each in traces if each.write_up is not None]
        return PolicyParts(
            task=self.task,
            scorers=(),
            novelty=fit_novelty([e.outline for e in examples], [e.unit for e in examples]),
            stop=fit_stop(examples) if self.stops else None,
            stop_alone=fit_stop(examples, without=DRAFT_EVIDENCE) if self.stops else None,
            choice=fit_choice(examples, self.occasions),
            releases_prose=self.releases_prose,
            write_up=float(np.mean(write_ups)) if write_ups else 0.0,
        )

    def fit_scorers(
        self, examples: Sequence[Example], stage: int, kinds: Sequence[Kind]
    ) -> dict[Kind, Scorer]:
        pairs = [(each.drafts[stage], each) for each in examples]
        return fit_scorers(kinds, pairs, self.options.encoder, self.options.seed)


def learn(
    training: Sequence[Example], task: Task, header: Header, options: FitOptions
) -> tuple[PolicyParts, HeldOutResults]:
    """Give the parts, and the tuning results: each fold's rows under parts that never saw them."""
    if options.encoder:  # every fold reads the same texts
        encoder = Encoder(options.encoder.name, cache(options.encoder.encode))
        options = replace(options, encoder=encoder)
    stages = range(len(training[0].drafts))
    plan = FitPlan(
        task=task.name,
        kinds=[possible_kinds(options.scorers, training, stage) for stage in stages],
        stops=can_learn_to_stop(training),
        occasions=useful_occasions(training, options.seed),
        releases_prose=options.may_release_prose and grades_cover_prose(training),
        options=options,
    )
    tuning, scored = _cross_validate(plan, training, header)
    kinds = [_best_kind(tuning, stage, scored[stage]) for stage in stages]
    chosen = np.stack([scored[stage][kinds[stage]] for stage in stages], axis=1)
    drafts = replace(tuning.drafts, scores=chosen[..., :2], chance=chosen[..., 2])
    parts = replace(
        plan.fit_without_scorers(training),
        scorers=tuple(plan.fit_scorers(training, n, [kind])[kind] for n, kind in enumerate(kinds)),
    )
    if options.rivals:
        parts = replace(parts, rivals=fit_rivals(training, kinds[0], options.encoder, options.seed))
    return parts, replace(tuning, drafts=drafts, rivals={})


def _cross_validate(
    plan: FitPlan, training: Sequence[Example], header: Header
) -> tuple[HeldOutResults, list[dict[Kind, Floats]]]:
    """Give the folds' results without scores, and by stage the scores of each kind of scorer."""
    folds = grouped_folds([each.unit for each in training], FOLDS, plan.options.seed)
    results = []
    scored: list[list[dict[Kind, Floats]]] = [[] for _ in plan.kinds]
    for fold in np.unique(folds):
        held = [e for e, at in zip(training, folds, strict=True) if at == fold and e.representative]
        taught = [each for each, at in zip(training, folds, strict=True) if at != fold]
        if not held:
            continue
        parts = plan.fit_without_scorers(taught)
        results.append(evaluate(parts, held, header))
        for stage, kinds in enumerate(plan.kinds):
            scored[stage].append(
                {
                    kind: score_drafts(parts, scorer, held, stage, results[-1].familiar)
                    for kind, scorer in plan.fit_scorers(taught, stage, kinds).items()
                }
            )
    return join(results), [join(by_fold) for by_fold in scored]


def _best_kind(tuning: HeldOutResults, stage: int, scored: dict[Kind, Floats]) -> Kind:
    right = tuning.drafts.right[:, stage]
    if "linear" in scored and "forest" in scored:
        # These two both give chances, whose error tells them apart far sooner than curves can.
        errors = {kind: np.mean((each[:, 2] - right) ** 2) for kind, each in scored.items()}
        worse = "linear" if errors["forest"] < errors["linear"] else "forest"
        scored = {kind: each for kind, each in scored.items() if kind != worse}
    gain = tuning.losses(right)
    cost = tuning.slow.tokens[:, FULL, GENERATED]
    rankings = {kind: Ranking(scores[:, 0], gain, cost) for kind, scores in scored.items()}
    return choose_kind(rankings, tuning.unit)
