"""Maths questions with one final answer."""

from collections.abc import Mapping

from idpr.answers import Reading, answer_key, as_number, read_answer, read_gold, same_answer
from idpr.answers.thoughts import without_thought
from idpr.conversation import Conversation
from idpr.records import Reply
from idpr.tasks.courtesies import without_courtesies
from idpr.tasks.math.checks import ALL_USED_BY, TURNS, check_answer, check_sum, check_work
from idpr.tasks.math.digits import digit_confidence
from idpr.tasks.math.instructions import instruction_traits
from idpr.tasks.math.question import Question, asks_for_quantity
from idpr.tasks.math.traits import traits
from idpr.tasks.math.twins import story_keys
from idpr.tasks.protocol import Task
from idpr.tasks.words import Hashes, hashed_words


class MathTask(Task):
    name = "math"
    version = 2
    shown_evidence = (
        "answer_derived", "numbers_left_over", "operation_suits_wording", "sum_holds",
        "numbers_unused", "wrong_sums", "answer_fractional",
    )  # fmt: skip

    def find_answer(self, text: str, conversation: Conversation) -> str | None:
        return self.read(Reply(text, "stop", tokens=0), conversation).value

    def read(self, reply: Reply, conversation: Conversation) -> Reading:
        in_prose = asks_for_quantity(conversation.question)
        return read_answer(reply.text, reply.finish_reason, in_prose=in_prose)

    def key(self, answer: str) -> str:
        return answer_key(answer)

    def same(self, answer: str, other: str) -> bool:
        return same_answer(answer, other)

    def read_gold(self, gold: str, conversation: Conversation) -> str | None:
        return read_gold(gold)

    def evidence(
        self, conversation: Conversation, reply: Reply, answer: str | None
    ) -> dict[str, float]:
        question, number = Question.of(conversation.question), _number(answer)
        return {
            "question_numbers": len(question.numbers),
            "question_sentences": len(question.sentences),
            "question_turns": len(question.words.keys() & TURNS) + ("%" in question.text),
            **check_answer(question, number),
            **check_sum(question, answer),
            **check_work(question, without_thought(reply.text), number),
            **digit_confidence(reply),
        }

    def terms(
        self, conversation: Conversation, reply: Reply, evidence: Mapping[str, float]
    ) -> list[Hashes]:
        # Each offset gives the same words other weights: in the draft, or beside an operation.
        asked = Question.of(conversation.question).hashes
        terms = [asked]
        if "sums" in evidence:
            terms.append(hashed_words(reply.text) + 1)
        operations = enumerate(ALL_USED_BY.values(), 2)
        return terms + [asked + offset for offset, name in operations if name in evidence]

    def traits(self, conversation: Conversation) -> set[str]:
        asked = traits(Question.of(conversation.question))
        return asked | instruction_traits(conversation.instructions)

    def twin_keys(self, conversation: Conversation) -> list[str]:
        return story_keys(without_courtesies(conversation.question) or conversation.question)


def _number(answer: str | None) -> float | None:
    number = None if answer is None else as_number(answer)
    return None if number is None or abs(number) >= 10**30 else float(number)
