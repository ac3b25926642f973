import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idpr.conversation import Conversation
from idpr.policy.evidence import weigh
from idpr.records import Reply
from idpr.tasks import MATH
from idpr.tasks.math.arithmetic import derive, equations
from idpr.tasks.math.digits import digit_confidence
from idpr.tasks.math.plain_sums import sum_value
from idpr.tasks.math.question import Question
from idpr.tasks.math.traits import traits
from tests.synthetic import answer

STORY = Question.of("Ana has 12 pens and buys three packs of 4. How many pens are there in total?")


@pytest.mark.parametrize(
    ("question", "value"),
    [
        ("What is 17 * 6?", 102),
        ("17x6=", 102),
        ("how much is 1,200 minus 350", 850),
        ("What is 15% of 80?", 12),
        ("Subtract 5 from 12.", 7),
        ("Evaluate (3 + 4) × 5", 35),
        ("What is 17?", None),
        ("Is 17 * 6 = 102?", None),
        ("Is 17 * 6 102?", None),
        ("What is 17 * 6? 7", None),
        ("What is 17 * 6? -7", None),
        ("Calculate 4 + 5, -6 * 7", None),
        ("1 / 0", None),
        ("9^9^9^9", None),
    ],
)
def test_plain_sums(question, value):
    assert sum_value(question) == (value and pytest.approx(value))


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("so 16 - 3 = 13 eggs are left.", [True]),
        ("so 16 - 3 = 12 eggs are left.", [False]),
        ("she earns $<<9*2=19>>19.", [False]),
        ("3 eggs + 4 eggs = 7 eggs", [True]),
        (r"\(\frac{1}{2} \times 1,000 = 500\)", [True]),
        ("10 / 3 = 3.33", [True]),
        ("(6 / 12) x 100 = 50%", [True]),
        ("2 + 3 = 5 * 2 = 10", [True, True]),
        ("2x + 3 + 4 = 9", []),
        ("x = 5", []),
        ("we add them. 2 + 3 = 6", [False]),
        ("x2 + 1 = 5", []),
        ("left = 58 - 35\nleft = 23", [True]),
        ("left = 58 - 35\n\nleft = 33 apples", [False]),
        ("left = 58 - 35\nsold = 35", []),
        ("1335 * 2 = 2000 + 600 + 60 + 10\n= 2590", [True, False]),
        ("300 (day 1) + 600 (day 2) + 400 (day 3) = 1400 birds", [False]),
        ("4 hours (english) + 6 hours (chinese) = 10 hours", [True]),
        ("2 (x + 3) + 4 = 10", []),
    ],
)
def test_stated_sums(text, holds):
    assert [each.holds for each in equations(text)] == holds


def test_confidence_in_the_digits_leaves_the_words_out():
    logprobs, margins = (-3.0, math.log(0.99), 0.0), (0.1, 4.0, 8.0)
    reply = Reply("So 1 2", "stop", 3, logprobs=logprobs, margins=margins, digit_tokens=(1, 2))
    assert digit_confidence(reply) == pytest.approx(
        {"digit_certainty": 2, "mean_digit_margin": 6, "weakest_digit_margin": 4}
    )
    assert digit_confidence(replace(reply, digit_tokens=())) == {}
    unknown = digit_confidence(replace(reply, digit_tokens=None))
    assert [math.isnan(each) for each in unknown.values()] == [True] * 3


@pytest.mark.parametrize(
    ("result", "operations"), [(19, "++"), (48, "*"), (8, "-"), (40, "*+"), (1000, None)]
)
def test_derivation(result, operations):
    found = derive(STORY.numbers, result)
    assert (found and found.operations) == operations


def test_working_is_held_against_the_question():
    values = weigh(
        MATH,
        Conversation.of(STORY.text),
        [Reply("She buys 3 * 4 = 14 pens.\nFinal: 14.5", "stop", 20)],
    ).values
    assert (values["numbers_unused"], values["wrong_sums"], values["answer_fractional"]) == (
        1,
        1,
        1,
    )


def test_evidence_does_not_move_with_load():
    slowly = replace(answer(24), latency=30.0, cached_tokens=40)
    assert (
        weigh(MATH, Conversation.of(STORY.text), [slowly]).values
        == weigh(MATH, Conversation.of(STORY.text), [answer(24)]).values
    )


PIECES = st.sampled_from([*"0123456789.,+-*/^()=%x$ ?\n٣²", "9" * 400, "<<", ">>", "Final: ", "a"])


@settings(max_examples=200, deadline=None)
@given(st.lists(PIECES).map("".join), st.lists(PIECES).map("".join))
def test_any_text_gives_finite_evidence(question, reply):
    parsed = Question.of(question)
    assert ("plain_sum" in traits(parsed)) == (parsed.plain is not None)
    draft = replace(answer(1), text=reply, digit_tokens=(2,))
    assert all(map(math.isfinite, weigh(MATH, Conversation.of(question), [draft]).values.values()))
