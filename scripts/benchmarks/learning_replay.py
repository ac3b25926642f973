"""Replay a graded pool through the learner in one process, with reviews answered from the grades.

idpr import pairs/tools.jsonl.gz --out POOL
python scripts/benchmarks/learning_replay.py POOL --seeds 100 110
"""

import argparse
import random
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from idpr.policy import ALWAYS_SLOW, Policy
from idpr.policy.evidence import key_of
from idpr.pools.reviews import SIDES, RightSide, with_verdict
from idpr.pools.store import Pool, read_pool
from idpr.records import Outcome
from idpr.tasks import stored_task
from idpr.training.examples import Example, grade_pool
from idpr.training.online.progress import (
    LATEST_ROWS,
    DrawnRequest,
    LearningLimits,
    LearningProgress,
)
from idpr.training.online.step import step
from idpr.training.replay import replay

REVIEW_EVERY = 20  # requests
RATE_WINDOW = 500  # the last requests, over which the rate of saving is taken


@dataclass
class Totals:
    saving: float  # over all requests, net of drafts and audits
    rate: float  # the same, over the last ones
    first_saving: float  # the request at which a policy was first served
    verdicts: int
    policy_loss: float  # of the last policy, on the whole pool
    by_grades: float  # the same, though two equal answers may have been given different grades
    false_alarm: bool
    backed_off_after: float  # requests since the change


class Simulation:
    """A gateway's part in learning, with recordings in place of workers."""

    def __init__(self, pool: Pool, examples: list[Example], args: argparse.Namespace, seed: int):
        self.header, self.examples, self.args = pool.header, examples, args
        self.task = stored_task(pool.header.task)
        self.stages = [each.stage for each in pool.header.fingerprints]
        self.random = random.Random(seed)
        self.state: bytes | None = None
        self.policy: Policy = ALWAYS_SLOW
        self.progress = LearningProgress()
        self.rows: list[DrawnRequest] = []
        self.sides: list[RightSide] = []
        self.verdicts = self.stepped_at = 0

    def run(self) -> Totals:
        order = self.random.sample(self.examples, len(self.examples))
        costs, first, false_alarm = [], np.nan, False
        for number in range(self.args.requests):
            costs.append(self.serve(order[number % len(order)], number))
            false_alarm |= self.progress.phase == "backed_off"
            if self.progress.phase == "saving" and np.isnan(first):
                first = number
        spent, slow = np.array(costs).T
        _, losses, differs = np.array([self.play(each) for each in self.examples]).T
        return Totals(
            saving=1 - spent.sum() / slow.sum(),
            rate=1 - spent[-RATE_WINDOW:].sum() / slow[-RATE_WINDOW:].sum(),
            first_saving=first,
            verdicts=self.verdicts,
            policy_loss=float(np.mean(losses * differs)),
            by_grades=float(np.mean(losses)),
            false_alarm=false_alarm,
            backed_off_after=self.drift() if self.args.drift and self.policy.gates else np.nan,
        )

    def drift(self) -> float:
        """Have right drafts turn wrong with no sign of it, until the learner backs off."""
        share = self.args.drift / np.mean([each.drafts[0].right for each in self.examples])
        self.args = argparse.Namespace(**vars(self.args) | {"verdicts": self.args.drift_verdicts})
        self.verdicts = 0
        for number in range(1, 4001):
            example = self.random.choice(self.examples)
            if example.drafts[0].right and self.random.random() < share:
                example = self.spoilt(example)
            self.serve(example, number)
            if self.progress.phase == "backed_off":
                break
        return number

    def spoilt(self, example: Example) -> Example:
        """Keep the draft and its evidence, and make another reply the slow and right one."""
        assert example.slow
        other = self.random.choice([e for e in self.examples if e.slow.key != example.slow.key])
        slow = replace(other.slow.reply, tokens=example.slow.reply.tokens)
        stages = dict(example.outcome.stages)
        stages[self.stages[-1]] = replace(stages[self.stages[-1]], reply=slow)
        return replace(
            example,
            outcome=replace(example.outcome, stages=stages),
            drafts=tuple(replace(each, right=False) for each in example.drafts),
        )

    def play(self, example: Example) -> tuple[int, int, bool]:
        """Give the served policy's tokens and loss, and whether its answer is another."""
        assert example.slow
        conversation = example.problem.conversation
        run = replay(self.policy, conversation, example.outcome, self.stages, self.task)
        served = (
            example.drafts[len(run.draft_tokens) - 1] if run.source == "draft" else example.slow
        )
        differs = key_of(self.task, run.answer) != example.slow.key
        return run.tokens, example.slow.right - served.right, differs

    def serve(self, example: Example, number: int) -> tuple[int, int]:
        assert example.slow
        tokens, slow = self.play(example)[0], example.slow.reply.tokens
        share = self.progress.audit_share if self.policy.gates else self.progress.shadow_share
        if self.random.random() < share:
            tokens = slow + sum(each.reply.tokens for each in example.drafts)
            self.record(example, share)
        verdicts = self.review() if number % REVIEW_EVERY == 0 else 0
        if self.progress.is_due(len(self.rows) - self.stepped_at, verdicts):
            self.learn()
        return tokens, slow

    def record(self, example: Example, share: float) -> None:
        assert example.slow
        number = len(self.rows) + 1
        stages = {name: replace(e, correct=None) for name, e in example.outcome.stages.items()}
        outcome = Outcome(example.problem.id, stages, "sampled", str(number), 1.0, share)
        self.rows.append(DrawnRequest(number, replace(example.problem, gold=None), outcome))
        differing = [each for each in example.drafts if each.evidence.key != example.slow.key]
        self.sides.append(SIDES[(differing or example.drafts)[0].right, example.slow.right])

    def review(self) -> int:
        wanted = self.progress.reviews[: self.progress.useful_reviews]
        wanted = wanted[: self.args.verdicts - self.verdicts]
        for place in (int(request_id) - 1 for request_id in wanted):
            row, side = self.rows[place], self.sides[place]
            judged = with_verdict(self.task, row.problem, row.outcome, self.stages, side)
            self.rows[place] = replace(row, outcome=judged)
        self.verdicts += len(wanted)
        return len(wanted)

    def learn(self) -> None:
        older = [self.rows[n - 1] for n in self.progress.awaited]
        rows = older + self.rows[-LATEST_ROWS:]
        learned = step(self.state, rows, self.header, self.task, LearningLimits())
        self.state, self.progress, self.stepped_at = learned.state, learned.progress, len(self.rows)
        self.policy = learned.controller.policy if learned.controller else ALWAYS_SLOW


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 110), help="first, and end")
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--verdicts", type=int, default=500)
    parser.add_argument("--drift", type=float, default=0.0, help="accuracy that drafts then lose")
    parser.add_argument("--drift-verdicts", type=int, default=500, help="verdicts after that")
    args = parser.parse_args()
    pool = read_pool(args.pool)
    examples = grade_pool(pool, stored_task(pool.header.task)).examples
    runs = []
    for seed in range(*args.seeds):
        runs.append(vars(Simulation(pool, examples, args, seed).run()))
        print(seed, *(f"{name} {value:.4g}" for name, value in runs[-1].items()), flush=True)
    for name in runs[0]:
        if values := [float(run[name]) for run in runs if not np.isnan(run[name])]:
            low, median, high = np.quantile(values, [0, 0.5, 1])
            print(f"{name}: median {median:.4g}, from {low:.4g} to {high:.4g}")


if __name__ == "__main__":
    main()
