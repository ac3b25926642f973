"""What is taught, for each kind of stage and of answer."""

from dataclasses import replace
from pathlib import Path

import pytest
from transformers import AutoModelForCausalLM

from idpr.conversation import Conversation, FunctionCall, Message, ToolCall
from idpr.errors import BadInput
from idpr.pools.headers import Header
from idpr.pools.reuse import still_valid
from idpr.pools.store import Pool
from idpr.profiles import Decoding, Prompt, StageSpec, load_profile
from idpr.profiles.stages import SolvedExample
from idpr.records import Attempt, Outcome, Problem, Reply
from idpr.tasks import MATH, load_task
from idpr.training.finetune.drafting import DraftCodec
from idpr.training.finetune.lessons import LEAST_LESSONS, lessons_of
from idpr.training.finetune.rewards import FORMAT_PENALTY, GatedSystem, answer_reward
from idpr.training.finetune.sft import demonstrations
from idpr.training.finetune.wording import answer_frames, with_calculations
from idpr.training.usage import prices_of
from tests.synthetic import answer, fingerprints

HEADER = Header(fingerprints=fingerprints(), objective={})
END = "<|im_end|>"
WORKED = "<think>Add them.</think>\n\n3 + 4 = 7, so the answer is \\boxed{7}."
BARE = (SolvedExample(question="Two?", reply="Final: 2"),)
TOOL = {"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}
CALL = ToolCall(FunctionCall("add", '{"a":3}'), "call_1")


def first_stage(name):
    return load_profile(name).drafts[0]


def stage(max_tokens=32, **prompt):
    decoding = Decoding(max_tokens=max_tokens)
    return StageSpec(name="fast", worker="fast", prompt=Prompt(**prompt), decoding=decoding)


def said(text, finish="stop", **fields):
    return Attempt(Reply(text, finish, 40, **fields))


def lessons(spec, slow, draft="", gold="7", task=MATH, question="What is 3 + 4?", count=8, **asked):
    problems, outcomes = {}, []
    for number in range(count):
        message = Message("user", f"Case {number}. {question}")
        problem = Problem.of(Conversation((message,), **asked), gold)
        problems[problem.id] = problem
        stages = {"fast": said(draft)} | ({"slow": slow} if slow else {})
        outcomes.append(Outcome(problem.id, stages, slow_probability=1 if slow else 0.5))
    return lessons_of(Pool(HEADER, problems, outcomes), problems, task, spec, task)


@pytest.fixture(scope="module")
def codec(base):
    return DraftCodec(Path(base), AutoModelForCausalLM.from_pretrained(base))


@pytest.fixture
def taught(codec):
    def text(spec, *replies, **more):
        found = lessons(spec, *replies, **more)
        first = demonstrations(found, answer_frames(spec, found, True), codec)[0]
        return codec.tokenizer.decode(first.reply)

    return text


@pytest.mark.parametrize(
    ("spec", "draft", "reply"),
    [
        (first_stage("local"), "Final: 3 + 4 = 8", " 7"),  # as the prompt's examples have it
        (first_stage("paper"), "Final: 8", " 7"),
        (first_stage("paper"), "Final: no idea", " 7"),
        (first_stage("reasoner"), "The final answer is \\boxed{8}.", "{7}."),
        (first_stage("reasoner"), "", "{7}"),
        (stage(system="Only the number, in bold."), "**8**", "**7**"),
        (
            first_stage("paper-worked"),
            "3 + 4 = 8, so \\boxed{8}",
            "3 + 4 = 7, so the answer is \\boxed{7}.",
        ),
        (first_stage("hybrid"), "8", "3 + 4 = 7, so the answer is \\boxed{7}."),
        (
            stage(
                prefill="Steps:\n",
                examples=(SolvedExample(question="Two?", reply="Steps:\nCount.\nFinal: 2"),),
            ),
            "Steps:\n3 + 4 = 8.\nFinal: 8",
            "3 + 4 = 7, so the answer is \\boxed{7}.",
        ),
    ],
)
def test_the_slow_answer_is_taught_in_the_stages_form(taught, spec, draft, reply):
    assert taught(spec, said(WORKED), draft) == reply + END


@pytest.mark.parametrize(
    ("spec", "slow", "reply"),
    [
        (first_stage("local"), WORKED, " 3 + 4 = 7"),
        (first_stage("paper"), WORKED, " 3 + 4 = 7"),
        (stage(max_tokens=5, prefill="Final:", examples=BARE), WORKED, " 7"),  # it would not fit
        (first_stage("reasoner"), WORKED, "{7}"),
        (first_stage("local"), "<think>3 + 4 = 7</think>7", " 7"),  # callers see no sums
    ],
)
def test_a_calculation_is_taught_where_the_stage_has_room_for_it(codec, spec, slow, reply):
    found = lessons(spec, said(slow))
    frames = with_calculations(answer_frames(spec, found, True), found)
    assert codec.tokenizer.decode(demonstrations(found, frames, codec)[0].reply) == reply + END


@pytest.mark.parametrize(("worked", "reply"), [(4, " 3 + 4 = 7"), (3, " 7")])
def test_calculations_are_taught_once_half_of_the_replies_show_one(codec, worked, reply):
    spec, question = first_stage("local"), "Ana has 3 pens and gets 4. How many has she?"
    found = [
        *lessons(spec, said("Final: 7"), question=question, count=8 - worked),
        *lessons(spec, said(WORKED), question=question, count=worked),
    ]
    frames = with_calculations(answer_frames(spec, found, True), found)
    assert codec.tokenizer.decode(demonstrations(found, frames, codec)[0].reply) == reply + END


def test_other_tasks_are_taught_their_kind_of_reply(taught):
    hybrid, choice = first_stage("hybrid"), load_task("choice")
    options = {"gold": "B", "task": choice, "question": "Which is red?\nA. Grass\nB. Blood"}
    letter = taught(
        stage(prefill="Answer: ("), said("It is blood. Answer: B"), "Answer: (A)", **options
    )
    assert letter == "B)" + END
    as_json = {"gold": None, "task": load_task("json"), "response_format": {"type": "json_object"}}
    assert (
        taught(hybrid, said('<think>So.</think>{"sum": 7}'), "{}", **as_json) == '{"sum": 7}' + END
    )
    with_tools = {"gold": None, "task": load_task("tool_call"), "tools": (TOOL,)}
    call = '<tool_call>\n{"name": "add", "arguments": {"a": 3}}\n</tool_call>'
    assert taught(hybrid, said("", tool_calls=(CALL,)), **with_tools) == call + END
    assert taught(hybrid, said("No tool fits."), **with_tools) == "No tool fits." + END
    assert taught(hybrid, said("Hello!"), gold=None, task=load_task("judged")) == "Hello!" + END


def test_a_repair_or_the_right_draft_of_a_thinned_pool_stands_in(taught):
    repaired = replace(said("Steps:\n3 + 4 is", "length"), repair=answer(7))
    assert taught(first_stage("local"), repaired) == " 7" + END
    assert taught(first_stage("local"), None, "Final: 7") == " 7" + END


@pytest.mark.parametrize(
    ("spec", "slow", "more", "cause"),
    [
        (first_stage("local"), "Final: 9", {}, "0 right replies"),
        (first_stage("local"), WORKED, {"count": LEAST_LESSONS - 1}, "7 right replies"),
        (stage(max_tokens=4), WORKED, {}, "8 more do not fit the draft stage's"),
        (first_stage("hybrid"), f"Well{END} \\boxed{{7}}", {}, "8 more do not fit"),
        (first_stage("local"), WORKED, {"question": "1 + " * 900}, "8 more are longer than 2,304"),
    ],
)
def test_what_cannot_be_taught_is_refused_with_the_reason(taught, spec, slow, more, cause):
    with pytest.raises(BadInput, match=cause):
        taught(spec, said(slow), **more)


def test_a_kept_slow_reply_loses_the_cache_that_its_own_models_draft_left():
    draft, slow = fingerprints()
    shared = replace(HEADER, fingerprints=(replace(draft, model=slow.model), slow))
    outcome = Outcome(
        "id", {"fast": said("7", cached_tokens=10), "slow": said("7", cached_tokens=30)}
    )
    assert still_valid(outcome, shared, shared) == outcome
    assert still_valid(outcome, shared, HEADER).stages == {"slow": said("7", cached_tokens=10)}


def test_rewards_rank_drafts_as_the_gated_system_fares():
    found = lessons(first_stage("local"), said(WORKED), count=200)
    greedy = [(each, answer(7, 0.95) if n % 2 else answer(8, 0.3)) for n, each in enumerate(found)]
    system, lesson = GatedSystem(greedy, prices_of(HEADER)), found[0]
    released, escalated = (
        system.reward(lesson, answer(7, 0.95)),
        system.reward(lesson, answer(8, 0.3)),
    )
    assert released - escalated == pytest.approx(0.2)  # the slow call
    assert system.reward(lesson, answer(7, 0.95)) == pytest.approx(1 - 0.2 * (3 + 8) / 40)
    fooled = replace(lesson, gold="9", right_reply=None)
    assert system.reward(fooled, answer(7, 0.95)) == pytest.approx(released - 1)
    drafts = (answer(7), answer(8), Reply("Final: 7", "length", 32), Reply("Final:", "stop", 1))
    assert [answer_reward(lesson, each) for each in drafts] == [1, 0, *[-FORMAT_PENALTY] * 2]
