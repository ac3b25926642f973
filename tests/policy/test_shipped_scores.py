"""A change that moves these scores needs a new version of the evidence or the task, and a refit."""

import math
from importlib.resources import files

import pytest

from idpr.conversation import Conversation
from idpr.gateway.controllers import controller_folder
from idpr.policy.steps import Escalate, History, Release
from idpr.profiles import load_profile
from idpr.records import Reply
from idpr.settings import Settings
from idpr.storage.controllers import load_controller

SHELLS = "Joan found 70 shells and gave 27 to Sam. How many does she have left?"
PACKS = "A shop sells 3 packs of 12 pens for $9 each and twice as many pads. What does it earn?"


def shipped(name):
    return load_controller(controller_folder(Settings(profile=name), load_profile(name)))


def verdict(question, text, probability):
    draft = Reply(text, "stop", 3, logprobs=(math.log(probability),) * 3, margins=(3.0,) * 3)
    return shipped("local").policy.next(History(Conversation.of(question), (draft,))).verdict


@pytest.mark.parametrize(
    ("question", "text", "probability", "reason", "score", "chance"),
    [
        (SHELLS, "Final: 43", 0.95, "below_threshold", -0.0532, 0.9909),
        (SHELLS, "Final: 53", 0.5, "above_threshold", 0.4418, 0.0894),
        (PACKS, "Final: 108", 0.4, "above_threshold", 0.3097, 0.0902),
        ("What is 17 * 6?", "Final: 102", 0.9, "below_threshold", -0.1140, 0.9612),
        ("What is 0.05*0.05?", "Final: 0.00025", 0.9, "likely_wrong", 0.4064, 0.0000),
    ],
)
def test_local_controller_scores_as_when_it_was_certified(
    question, text, probability, reason, score, chance
):
    found = verdict(question, text, probability)
    assert found.reason == reason
    assert (found.score, found.chance) == pytest.approx((score, chance), abs=2e-4)


def test_shipped_controllers_are_current_and_never_give_up():
    local, tiny = shipped("local"), shipped("tiny")
    assert (local.certified, local.outdated(), tiny.outdated()) == (True, None, None)
    assert [gate.if_unlikely for gate in local.policy.gates] == ["likely_wrong"]
    assert all(each.template and each.revision for each in local.fingerprints)


def test_the_console_s_own_question_is_released_when_its_draft_is_right():
    page = files("idpr.api").joinpath("static/console.html").read_text()
    assert ">What is 12 times 3?</textarea>" in page
    assert verdict("What is 12 times 3?", "Final: 36", 0.9).reason == "below_threshold"


def reasoner_s_action(question, short, worked, probability):
    margin = math.log(probability / (1 - probability))

    def draft(text, size):
        logprobs, margins = (math.log(probability),) * size, (margin,) * size
        return Reply(text, "stop", size, logprobs=logprobs, margins=margins, digit_tokens=(1,))

    drafts = draft(f"The final answer is \\boxed{{{short}}}.", 4), draft(worked, 40)
    return shipped("reasoner").policy.next(History(Conversation.of(question), drafts))


def test_the_default_controller_is_certified_with_a_gate_and_a_stop_rule():
    controller = shipped(Settings().profile)
    assert (controller.certificate.max_loss, controller.outdated()) == (0.02, None)
    assert [gate.if_unlikely for gate in controller.policy.gates] == ["likely_wrong"] * 2
    assert not controller.policy.stop.gives_up


@pytest.mark.parametrize(
    ("question", "short", "working", "answer", "probability", "action"),
    [
        ("What is 12 times 3?", 36, "12 * 3 = 36", 36, 0.99, Release),
        (SHELLS, 43, "70 - 27 = 43", 43, 0.99, Release),
        (SHELLS, 43, "70 - 27 = 53", 53, 0.8, Escalate),
        (PACKS, 54, "3 * 12 = 36 and 36 * 9 = 324", 324, 0.7, Escalate),
    ],
)
def test_the_default_controller_releases_easy_questions_and_thinks_about_doubtful_ones(
    question, short, working, answer, probability, action
):
    worked = f"{working}\n\nThe final answer is \\boxed{{{answer}}}."
    assert isinstance(reasoner_s_action(question, short, worked, probability), action)
