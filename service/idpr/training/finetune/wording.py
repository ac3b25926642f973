"""Word a right answer as the draft stage would."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from idpr.answers.thoughts import without_thought
from idpr.conversation import Conversation
from idpr.profiles import StageSpec
from idpr.records import Reply
from idpr.training.finetune.lessons import Lesson
from idpr.workers.embedded.tool_calls import function_of, write_call

# Of the stage's known replies, the share that must start alike, and then also end alike.
SAME_START, SAME_END = 0.5, 0.1


@dataclass(frozen=True, slots=True)
class AnswerFrame:
    """The fixed text around the answer in an answer-only reply, after the prefill."""

    before: str
    after: str = ""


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
    if frame := _usual_frame(shown, prompt.prefill) or _usual_frame(written, prompt.prefill):
        return [frame]
    is_one_line = prompt.prefill and stage.decoding and "\n" in stage.decoding.stop
    if not is_one_line:
        return []
    if prompt.prefill.endswith("\\boxed"):
        return [AnswerFrame("{", "}")]
    return [AnswerFrame("" if prompt.prefill[-1].isspace() else " "), AnswerFrame("", "}")]


def wordings(lesson: Lesson, frames: Sequence[AnswerFrame]) -> Iterator[str]:
    """Yield what might follow the prefill: the framed answer, or else the whole right reply."""
    if lesson.right_reply is None:
        return
    if not frames:
        yield _whole(lesson.right_reply).removeprefix(lesson.request.prefill)
    elif answer := lesson.answer:
        yield from (frame.before + answer + frame.after for frame in frames)


def _usual_frame(replies: Sequence[tuple[str, str | None]], prefill: str) -> AnswerFrame | None:
    answered = [(text.removeprefix(prefill), answer) for text, answer in replies if answer]
    frames: Counter[AnswerFrame] = Counter()
    for text, answer in answered:
        if found := re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", text, re.IGNORECASE):
            frames[AnswerFrame(text[: found.start()], text[found.end() :].rstrip())] += 1
    for frame, count in frames.most_common(1):
        same_start = sum(uses for other, uses in frames.items() if other.before == frame.before)
        # A single worked example is all alike too, but for its one answer.
        is_fixed = count > 1 or "\n" not in frame.before + frame.after
        is_usual = same_start >= SAME_START * len(answered) and count >= SAME_END * len(answered)
        if is_fixed and is_usual and not re.search(r"\d", frame.before + frame.after):
            return frame
    return None


def _whole(reply: Reply) -> str:
    calls = [write_call(function_of(call)) for call in reply.tool_calls]
    return "\n".join(filter(None, [without_thought(reply.text).strip(), *calls]))
