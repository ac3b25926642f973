"""Word a right answer as the draft stage would."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from idpr.answers.thoughts import without_thought
from idpr.conversation import Conversation
from idpr.profiles import StageSpec
from idpr.records import Reply
from idpr.tasks.math.task import MathTask
from idpr.training.finetune.calculations import evident_calculation, stated_calculation
from idpr.training.finetune.lessons import Lesson
from idpr.workers.embedded.tool_calls import function_of, write_call

# Of the stage's known replies, the share that must start alike, and then also end alike.
SAME_START, SAME_END = 0.5, 0.1
WITH_SUMS = 0.5  # of the right replies, the share that must show a calculation for any to be taught


@dataclass(frozen=True, slots=True)
class AnswerFrame:
    """The fixed text around the answer in an answer-only reply, after the prefill."""

    before: str
    after: str = ""
    takes_calculation: bool = False  # whether the sums that lead to the answer are put before it


def answer_frames(
    stage: StageSpec, lessons: Sequence[Lesson], drafts_are_its_own: bool
) -> list[AnswerFrame]:
    """Find how a stage states a bare answer; none if its replies hold more than that.

    The prompt's examples show it best, and else the pool's drafts.
    """
    lesson, prompt = lessons[0], stage.prompt
    is_prompted = lesson.request.prefill or (
        lesson.request.messages != lesson.example.problem.conversation.messages
    )
    if not is_prompted or lesson.task.answer_is_reply or lesson.task.allows_prose:
        return []
    shown = [
        (each.reply, lesson.task.find_answer(each.reply, Conversation.of(each.question)))
        for each in prompt.examples
        if each.reply.startswith(prompt.prefill)
    ]
    drafts = [each.example.drafts[0] for each in lessons if drafts_are_its_own]
    written = [(each.reply.text, each.evidence.reading.value) for each in drafts]
    frame = _usual_frame(shown, prompt.prefill) or _usual_frame(written, prompt.prefill)
    if frame:
        return [frame]
    is_one_line = prompt.prefill and stage.decoding and "\n" in stage.decoding.stop
    if not is_one_line:
        return []
    if prompt.prefill.endswith("\\boxed"):
        return [AnswerFrame("{", "}")]
    return [AnswerFrame("" if prompt.prefill[-1].isspace() else " "), AnswerFrame("", "}")]


def with_calculations(
    frames: Sequence[AnswerFrame], lessons: Sequence[Lesson]
) -> list[AnswerFrame]:
    """Let a calculation into the frames, where callers already see sums in most slow replies.

    Marks around an answer, such as a box, are for the answer alone.
    """
    taught = [each for each in lessons if each.right_reply]
    with_sums = [each for each in taught if _calculation(each, may_derive=False)]
    if len(with_sums) < WITH_SUMS * len(taught):
        return list(frames)
    return [replace(frame, takes_calculation=not frame.after) for frame in frames]


def wordings(lesson: Lesson, frames: Sequence[AnswerFrame]) -> Iterator[str]:
    """Yield what might follow the prefill, the best first; with no frame, the whole right reply."""
    if lesson.right_reply is None:
        return
    if not frames:
        yield _whole(lesson.right_reply).removeprefix(lesson.request.prefill)
    answer = lesson.answer
    if answer is None:
        return
    for frame in frames:
        calculation = _calculation(lesson, may_derive=True) if frame.takes_calculation else None
        if calculation:
            yield frame.before + calculation + frame.after
        yield frame.before + answer + frame.after


def _calculation(lesson: Lesson, may_derive: bool) -> str | None:
    if lesson.right_reply is None or not isinstance(lesson.task, MathTask):
        return None
    conversation = lesson.example.problem.conversation
    answer = lesson.task.read(lesson.right_reply, conversation).value
    if answer is None:
        return None
    shown = without_thought(lesson.right_reply.text)
    stated = stated_calculation(conversation.question, shown, answer)
    if stated is None and may_derive:
        return evident_calculation(conversation.question, answer)
    return stated


def _usual_frame(replies: Sequence[tuple[str, str | None]], prefill: str) -> AnswerFrame | None:
    answered = [(text.removeprefix(prefill), answer) for text, answer in replies if answer]
    frames: Counter[AnswerFrame] = Counter()
    for text, answer in answered:
        found = re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", text, re.IGNORECASE)
        if found:
            frames[AnswerFrame(text[: found.start()], text[found.end() :].rstrip())] += 1
    if not frames:
        return None
    [(frame, count)] = frames.most_common(1)
    around = frame.before + frame.after
    same_start = sum(uses for other, uses in frames.items() if other.before == frame.before)
    is_usual = same_start >= SAME_START * len(answered) and count >= SAME_END * len(answered)
    # A single worked example is all alike too, but for its one answer.
    is_one_example = count == 1 and "\n" in around
    has_working = is_one_example or re.search(r"\d", around)
    return frame if is_usual and not has_working else None


def _whole(reply: Reply) -> str:
    calls = [write_call(function_of(call)) for call in reply.tool_calls]
    return "\n".join(filter(None, [without_thought(reply.text).strip(), *calls]))
