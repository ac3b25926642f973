"""A task: all that depends on the kind of answer."""

from collections.abc import Mapping

from idpr.answers import Reading
from idpr.answers.thoughts import without_thought
from idpr.conversation import Conversation
from idpr.records import Reply
from idpr.tasks.words import Hashes, hashed_words

REFUTED = "refuted"  # the evidence that an answer is provably wrong
SOLVABLE = "plain_sum"  # the trait of a request whose answer the task can work out for itself
# What is worked out from a question is kept for this many, so that it outlasts a busy worker.
IN_FLIGHT = 256


class Task:
    """Reads, compares and grades one kind of answer; a subclass needs only `find_answer`.

    Only `same` and `grade` may be slow, as the rest runs in the gateway's event loop.
    """

    name: str  # as a profile or --task gives it
    version = 1  # raised whenever a reading, a trait or a piece of evidence changes
    # Whether a reply with no answer of this kind may still be the right one, as prose is where no
    # tool fits. It then needs no repair, and only a grade of the whole reply says if it is right.
    allows_prose = False
    # Whether the answer is all that a caller gets, so that a stopped trace needs no write-up.
    answer_is_reply = False
    shown_evidence: tuple[str, ...] = ()  # the part of its evidence that a verdict shows

    def find_answer(self, text: str, conversation: Conversation) -> str | None:
        """Find the answer in a whole reply without its thought; None if it holds none."""
        raise NotImplementedError

    def read(self, reply: Reply, conversation: Conversation) -> Reading:
        """Read a reply's answer, and how well it was stated."""
        complete = reply.finish_reason == "stop"
        value = self.find_answer(without_thought(reply.text), conversation) if complete else None
        return Reading.of(value, reply.text, complete)

    def key(self, answer: str) -> str:
        """Give a form of an answer in which equal ones agree."""
        return answer

    def same(self, answer: str, other: str) -> bool:
        """Compare two answers more thoroughly than their keys can."""
        return self.key(answer) == self.key(other)

    def read_gold(self, gold: str, conversation: Conversation) -> str | None:
        """Read the answer in a problem's gold; None makes the problem ungradable."""
        return self.find_answer(gold, conversation)

    def grade(self, answer: str, gold: str) -> bool:
        """Say whether an answer is right, given what `read_gold` found."""
        return self.same(answer, gold)

    def covers(self, conversation: Conversation) -> bool:
        """Say whether a conversation can have an answer of this kind at all."""
        return True

    def evidence(
        self, conversation: Conversation, reply: Reply, answer: str | None
    ) -> dict[str, float]:
        """Add evidence on a draft, by name; a true REFUTED keeps it from being released."""
        return {}

    def terms(
        self, conversation: Conversation, reply: Reply, evidence: Mapping[str, float]
    ) -> list[Hashes]:
        """Give the hashed words that the gate may learn from."""
        return [hashed_words(conversation.question), hashed_words(without_thought(reply.text)) + 1]

    def traits(self, conversation: Conversation) -> set[str]:
        """Name what makes this another kind of request than most; a pool says what is usual."""
        return set()

    def twin_keys(self, conversation: Conversation) -> list[str]:
        """Give keys of which twins share one: problems so alike that they count as one."""
        return [" ".join(conversation.question.lower().split())]
