"""Mean latency of the `local` profile at the paper's slow rate, beside always-slow."""

import random
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from idpr.gateway.controllers import controller_folder
from idpr.policy.controller import Controller
from idpr.policy.gate import RELEASES
from idpr.pools.store import Pool, read_pool
from idpr.profiles import Objective, load_profile
from idpr.records import Outcome
from idpr.settings import Settings
from idpr.storage.controllers import save_controller
from idpr.tasks import MATH
from idpr.training.examples import grade_pool
from idpr.training.fit_results import load_fit_results
from idpr.training.operating import operate
from idpr.training.replay import replay
from idpr.training.splitting import split_examples
from scripts.benchmarks import servers
from scripts.benchmarks.load import load, row

SLOW_RATE = 0.082
ESCALATED, RELEASED, FORCED = 8, 90, 24  # requests; 8 of 98 is that rate


def measure(folder: Path, pool_folder: Path) -> None:
    results = load_fit_results(controller_folder(Settings(), load_profile("local")))
    controller, _ = operate(results, Objective(target_slow_rate=SLOW_RATE))
    pool = read_pool(pool_folder)
    splits = split_examples(pool, grade_pool(pool, MATH).examples, MATH, results.seed)
    held_out = [example.outcome for example in splits.test]
    long = [outcome for outcome in held_out if pool.problems[outcome.id].source == "gsm8k"]
    flags = ["--profile", "local", "--audit", 0, "--controller", folder / "routing"]
    with servers.gateway(folder, *flags) as server:
        for name, outcomes in (("all held-out problems", held_out), ("those of GSM8K", long)):
            moved, routed, forced = _traffic(controller, pool, outcomes)
            save_controller(folder / "routing", moved)
            time.sleep(3)  # for the service to take it up
            bodies = [{"question": each} for each in routed]
            bodies += [{"question": each, "route": "slow"} for each in forced]
            random.Random(0).shuffle(bodies)  # so that a busy minute falls on both sides alike
            sent = list(zip(bodies, load(server, "/answer", bodies), strict=True))
            replies = [reply for body, reply in sent if "route" not in body]
            slow = [reply for body, reply in sent if "route" in body]
            rate = statistics.mean(reply.json()["route"] == "slow" for reply in replies)
            ours, theirs = (statistics.mean(r.seconds for r in each) for each in (replies, slow))
            row(f"Mean latency on {name}, {rate:.1%} slow", ours, "s", "always-slow", theirs)
            released = [reply.seconds for reply in replies if reply.json()["route"] != "slow"]
            row("  The released requests alone", statistics.mean(released), "s")


def _traffic(
    controller: Controller, pool: Pool, outcomes: list[Outcome]
) -> tuple[Controller, list[str], list[str]]:
    """Put the threshold where these problems escalate at the rate, and sample both routes."""
    stages = [each.stage for each in pool.header.fingerprints]

    def score(outcome: Outcome) -> float:
        conversation = pool.problems[outcome.id].conversation
        verdict = replay(controller.policy, conversation, outcome, stages).verdict
        return verdict.score if verdict.reason in (*RELEASES, "above_threshold") else 2

    def spread(among: list[Outcome], count: int, stage: str) -> list[str]:
        """Take problems evenly from the shortest reply to the longest, so that few will do."""
        ranked = sorted(among, key=lambda outcome: outcome.stages[stage].reply.tokens)
        picks = (ranked[len(ranked) * (2 * n + 1) // (2 * count)] for n in range(count))
        return [pool.problems[outcome.id].question for outcome in picks]

    scores = {outcome.id: score(outcome) for outcome in outcomes}
    threshold = float(np.quantile(list(scores.values()), 1 - SLOW_RATE))
    routed = spread([each for each in outcomes if scores[each.id] < threshold], RELEASED, "fast")
    routed += spread([each for each in outcomes if scores[each.id] >= threshold], ESCALATED, "slow")
    # A question that came before would be found in the cache.
    fresh = [each for each in outcomes if pool.problems[each.id].question not in routed]
    moved = replace(controller, policy=controller.policy.with_threshold(threshold))
    return moved, routed, spread(fresh, FORCED, "slow")
