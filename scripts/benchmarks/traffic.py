"""Three kinds of request that the gateway releases, made from public data, and their drafts."""

import csv
import gzip
import json
import random
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, cycle, islice, product
from pathlib import Path

import numpy as np

from idpr.api.chat.reading import read_conversation
from idpr.conversation import FunctionCall, ToolCall
from idpr.policy import Gate, Policy
from idpr.policy.novelty import VOCABULARY, Novelty, Outline
from idpr.records import Reply
from idpr.settings import Settings
from idpr.storage.controllers import save_controller
from idpr.tasks import MATH, REFUTED, Task, load_task, task_of
from scripts.benchmarks.load import chat, questions, shipped_controller
from tests.harness import fingerprints_of
from tests.scripted_server import Call, Script
from tests.synthetic import simple_controller

TURNS, TOOLS, APPS = 20, 20, 30
HISTORY_CHARS = 32_000  # about 8,000 tokens, without the tools
WORKED_TOKENS = range(200, 601)
# On its own traces, this finds 96% as many tokens as Qwen3's tokenizer.
TOKEN = re.compile(r"\s?[A-Za-z]{1,10}|\s?\d|\s?[^\sA-Za-z\d]{1,2}|\s+")


@dataclass(frozen=True)
class Traffic:
    name: str
    profile: str
    task: Task
    bodies: Iterator[dict]  # chat requests without end, of which no two are the same
    respond: Callable[[Call], Script]  # the worker's part

    def flags(self, worker_url: str) -> list[str]:
        urls = ["--slow-url", worker_url]
        if self.profile == "local":
            urls += ["--fast-url", worker_url]
        return ["--profile", self.profile, *urls]

    async def controller(self, folder: Path, worker_url: str) -> Path:
        """Store one that does all of a fitted one's work, and then releases the last draft."""
        fast_url = worker_url if self.profile == "local" else None
        settings = Settings(profile=self.profile, fast_url=fast_url, slow_url=worker_url)
        controller = simple_controller(await fingerprints_of(settings), task=self.task.name)
        scorer = shipped_controller().policy.gates[-1].scorer
        earlier = [Gate(scorer, -9)] * (len(controller.policy.gates) - 1)
        gates = (*earlier, Gate(scorer, 9, "gave_up"))
        policy = Policy(gates, self._novelty(), task=self.task.name)
        path = folder / f"{self.profile}-controller"
        save_controller(path, replace(controller, policy=policy))
        return path

    def _novelty(self) -> Novelty:
        """Look at each request, and find it familiar."""
        count = 100 if self.task is not MATH else 1400
        conversations = map(read_conversation, islice(self.bodies, count))
        traits = frozenset().union(*(Outline.of(self.task, each).traits for each in conversations))
        known = np.full(VOCABULARY, 255, np.uint8)
        return Novelty(traits, known, 1.0, 1_000_000, known, 1.0)


def short_questions(data: Path) -> Traffic:
    """GSM8K's test questions, each drafted as one number."""
    bodies = _never_the_same(filter(_is_math, questions(data)))

    def respond(call: Call) -> Script:
        answer = f" {len(call.question) % 90}"
        return Script(answer if call.prefill else f"Final:{answer}")

    return Traffic("a short question", "local", MATH, bodies, respond)


def worked_drafts(data: Path) -> Traffic:
    """Competition problems: a draft of the answer alone, and then what Qwen3-8B wrote out."""
    worked = {}
    for row in _rows(data / "recordings" / "qwen3-8b.jsonl.gz"):
        text, question = row["text"].partition("</think>")[2].strip(), row["question"].strip()
        if len(TOKEN.findall(text)) in WORKED_TOKENS and "\\boxed" in text and _is_math(question):
            worked[question] = text
    dice = random.Random(0)
    logprobs = [-dice.expovariate(20) for _ in WORKED_TOKENS] * 2

    def respond(call: Call) -> Script:
        if call.prefill:
            return Script(f"{{{len(call.question)}}}")
        return Script(worked[call.question.partition(". ")[2]], logprobs)

    return Traffic("a worked draft", "reasoner", MATH, _never_the_same(worked), respond)


def agent_turns(data: Path) -> Traffic:
    """BFCL's requests and Qwen3-4B's calls, each after a history that is never seen again."""
    task, dice = load_task("tool_call"), random.Random(0)
    by_tool = {}
    for row in _rows(data / "pairs" / "tools.jsonl.gz"):
        if len(row["messages"]) == 1 and _has_valid_calls(task, row):
            by_tool[_calls(row)[0][0]] = row
    by_question = {row["messages"][0]["content"]: row for row in by_tool.values()}
    rows = dice.sample(list(by_question.values()), APPS * TOOLS)
    apps = [_App(rows[start : start + TOOLS]) for start in range(0, len(rows), TOOLS)]
    calls = {row["messages"][0]["content"]: _calls(row) for row in rows}
    with (data / "recordings" / "routellm-gsm8k.csv").open() as file:
        prose = [line[-1] for line in islice(csv.reader(file), 1, None)]
    bodies = (dice.choice(apps).request(prose, dice) for _ in count())

    def respond(call: Call) -> Script:
        return Script("", tool_calls=calls[call.body["messages"][-1]["content"]])

    return Traffic(f"a tool call after {TURNS} turns", "hybrid", task, bodies, respond)


class _App:
    """One system prompt and one list of tools, which come with all of its requests."""

    def __init__(self, rows: list[dict]) -> None:
        self._tools = [
            tool
            for row in rows
            for tool in row["tools"]
            if tool["function"]["name"] == _calls(row)[0][0]
        ]
        self._rows = [row for row in rows if len({name for name, _ in _calls(row)}) == 1]

    def request(self, prose: list[str], dice: random.Random) -> dict:
        """Every fourth earlier turn calls a tool."""
        messages = [{"role": "system", "content": "You are the assistant of our staff portal."}]
        last = dice.choice(self._rows)
        others = [row for row in self._rows if row is not last]
        for turn in range(TURNS - 1):
            row = dice.choice(others)
            messages += row["messages"]
            if turn % 4 == 0:
                name, arguments = _calls(row)[0]
                function = {"name": name, "arguments": arguments}
                call = {"id": f"call_{turn}", "type": "function", "function": function}
                result = json.dumps({"id": dice.randrange(10**6), "note": dice.choice(prose)})
                messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            reply = "\n\n".join(dice.sample(prose, 8))[: HISTORY_CHARS // TURNS - 150]
            messages.append({"role": "assistant", "content": reply})
        return {"model": "idpr", "messages": messages + last["messages"], "tools": self._tools}


def as_responses(body: dict) -> dict:
    """Ask the same of /v1/responses."""
    items = []
    for message in body["messages"]:
        if message["role"] == "tool":
            output = {"call_id": message["tool_call_id"], "output": message["content"]}
            items.append({"type": "function_call_output", **output})
        elif "tool_calls" in message:
            [call] = message["tool_calls"]
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
        else:
            items.append(message)
    asked = {"model": body["model"], "input": items}
    if "tools" in body:
        asked["tools"] = [{"type": "function", **tool["function"]} for tool in body["tools"]]
    return asked


def _never_the_same(asked: Iterable[str]) -> Iterator[dict]:
    """Open each question with a label of its own, so that no cache has seen it."""
    labels = map("".join, product("bcdfgjklmnpqvwxz", repeat=6))
    return (chat(f"Sheet {label}. {each}") for label, each in zip(labels, cycle(asked)))


def _rows(path: Path) -> Iterator[dict]:
    with gzip.open(path) as lines:
        yield from map(json.loads, lines)


def _is_math(question: str) -> bool:
    return task_of(read_conversation(chat(question)), MATH) is MATH


def _calls(row: dict) -> list[tuple[str, str]]:
    functions = (call["function"] for call in row["fast"].get("tool_calls", ()))
    return [(each["name"], each["arguments"]) for each in functions]


def _has_valid_calls(task: Task, row: dict) -> bool:
    """No threshold releases a call that its tool would refuse."""
    calls = tuple(ToolCall(FunctionCall(*each)) for each in _calls(row))
    reply = Reply("", "stop", 0, tool_calls=calls)
    return bool(calls) and not task.evidence(read_conversation(row), reply, None)[REFUTED]
