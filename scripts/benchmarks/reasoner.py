"""The default profile, live through HTTP, beside always-think, never-think and a thinking budget.

Each method has a server and a thread of its own, and they run side by side, so that a busy minute
falls on them alike. Finished runs are kept in a folder, and a second call goes on from there.
"""

import argparse
import json
import os
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx2
import numpy as np

from idpr.answers import read_answer, read_gold, same_answer
from idpr.calibration import paired_interval
from idpr.pools.problems import read_problems
from idpr.pools.store import read_pool
from idpr.profiles import load_profile
from idpr.profiles.files import SHIPPED
from idpr.records import Problem
from idpr.tasks import MATH
from idpr.training.examples import Example, grade_pool
from idpr.training.splitting import split_examples
from scripts.benchmarks import servers
from scripts.benchmarks.folds import markdown
from scripts.benchmarks.load import CHAT, chat, load
from tests.harness import total

PROFILE = load_profile("reasoner")
CONCURRENT = 32
BASELINE = "always-think"


@dataclass(frozen=True, slots=True)
class Method:
    name: str
    route: str | None = None  # forced
    profile: Path | None = None  # in place of the default


def budget_loss(examples: list[Example], budget: int) -> float:
    """Estimate what cutting every trace there would lose, from its first probe at or past it."""
    lost = 0.0
    for example in examples:
        trace = example.slow
        if trace and trace.probes:
            probes = zip(trace.probes.readings, trace.probes.right, strict=True)
            cut = next((ok for probe, ok in probes if probe.pause.at_token >= budget), trace.right)
            lost += example.weight * (int(trace.right) - int(cut))
    return lost / len(examples)


def best_budget(examples: list[Example]) -> int:
    """The shortest that is estimated to keep to the profile's loss; it needs no certificate."""
    interval, limit = PROFILE.slow.probes.interval, PROFILE.objective.max_loss
    budgets = range(interval, PROFILE.slow.decoding.max_tokens + 1, interval)
    return next(budget for budget in budgets if budget_loss(examples, budget) <= limit)


def rivals_profile(folder: Path, budget: int) -> Path:
    """Write the profile with the worked draft as its only one, and the thought cut at `budget`."""
    head, _, steps, slow = (SHIPPED / "reasoner.toml").read_text().split("[[stages]]")
    slow = slow.replace(
        f"max_tokens = {PROFILE.slow.decoding.max_tokens}", f"max_tokens = {budget}"
    )
    path = folder / "rivals.toml"
    path.write_text("[[stages]]".join([head, steps, slow]))
    return path


def run(method: Method, problems: list[Problem], connections: int, path: Path) -> dict:
    if not path.exists():
        forced = {"idpr": {"route": method.route}} if method.route else {}
        flags = ["--profile", method.profile] if method.profile else []
        with tempfile.TemporaryDirectory() as data, servers.gateway(Path(data), *flags) as server:
            started, cpu = time.monotonic(), server.cpu
            bodies = [chat(each.question, **forced) for each in problems]
            replies = load(server, CHAT, bodies, connections)
            rows = [each.json() | {"seconds": each.seconds} for each in replies]
            result = {"seconds": time.monotonic() - started, "cpu": server.cpu - cpu}
            result |= {"tokens": _generated(server), "replies": rows}
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def _generated(server: servers.Server) -> float:
    """Count them as the metrics do, with audits and what a stop abandons."""
    return total(
        httpx2.get(f"{server.url}/metrics", trust_env=False).text, "generated_tokens_total"
    )


def is_right(problem: Problem, reply: dict) -> bool:
    """Grade the text that the caller sees."""
    choice = reply["choices"][0]
    answer = read_answer(choice["message"]["content"] or "", choice["finish_reason"]).value
    return same_answer(answer, read_gold(problem.gold))


def table(runs: dict[str, dict], problems: list[Problem]) -> str:
    right = {
        name: [is_right(*pair) for pair in zip(problems, each["replies"], strict=True)]
        for name, each in runs.items()
    }
    lines = [["Method", "Right", "Against always-think", "Tokens", "Fewer", "Seconds", "Less"]]
    lines[0] += ["CPU seconds", "Less"]
    for name, each in runs.items():
        gap = paired_interval(right[name], right[BASELINE])
        lines.append(
            [
                name,
                f"{np.mean(right[name]):.1%}",
                f"{100 * gap.mean:+.1f} ({100 * gap.low:+.1f} to {100 * gap.high:+.1f})",
                f"{each['tokens'] / len(problems):,.0f}",
                f"{runs[BASELINE]['tokens'] / each['tokens']:.2f}×",
                f"{each['seconds']:,.0f}",
                f"{runs[BASELINE]['seconds'] / each['seconds']:.2f}×",
                f"{each['cpu']:,.0f}",
                f"{runs[BASELINE]['cpu'] / each['cpu']:.2f}×",
            ]
        )
    return markdown(*lines)


def measure(methods: list[Method], problems: list[Problem], connections: int, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)

    def run_method(method: Method) -> dict:
        return run(method, problems, connections, out / f"{method.name}.json")

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        runs = dict(zip((m.name for m in methods), threads.map(run_method, methods), strict=True))
    print(f"\n{out.name}:\n\n{table(runs, problems)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds problems/")
    parser.add_argument("pool", type=Path, help="the one that scripts/fit-shipped leaves")
    parser.add_argument("out", type=Path, help="a folder for the finished runs")
    parser.add_argument("--sets", nargs="+", default=["gsm8k-test", "test-split"])
    parser.add_argument("--problems", type=int, default=100, help="of each set, 32 at once")
    parser.add_argument("--singly", type=int, default=10, help="of those, also one at a time")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"

    pool = read_pool(arguments.pool)
    splits = split_examples(pool, grade_pool(pool, MATH).examples, MATH, seed=0)
    budget = best_budget(splits.training + splits.calibration)
    arguments.out.mkdir(parents=True, exist_ok=True)
    rivals = rivals_profile(arguments.out, budget)
    methods = [Method(BASELINE, "slow"), Method("idpr"), Method("never-think", "fast", rivals)]
    methods.append(Method(f"a budget of {budget}", "slow", rivals))
    sets = {
        "gsm8k-test": list(read_problems(str(arguments.data / "problems" / "gsm8k-test.jsonl"))),
        "test-split": [each.problem for each in splits.test],
    }
    for name in arguments.sets:
        random.Random(0).shuffle(sets[name])
        for count, connections in ((arguments.problems, CONCURRENT), (arguments.singly, 1)):
            if problems := sets[name][:count]:
                out = arguments.out / f"{name}, {len(problems)} problems, {connections} at once"
                measure(methods, problems, connections, out)


if __name__ == "__main__":
    main()
