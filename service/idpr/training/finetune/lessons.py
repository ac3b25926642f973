"""What a pool has to teach: the problems that are set aside, each with a right reply."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from idpr.policy.choice import own_answer
from idpr.policy.evidence import is_prose
from idpr.pools.store import Pool
from idpr.profiles import StageSpec
from idpr.records import Reply
from idpr.stages.context import RequestContext
from idpr.stages.requests import RequestWriter
from idpr.tasks import Task
from idpr.training.examples import Example, grade_pool
from idpr.workers.protocol import Priority, Request

LEAST_LESSONS = 8


@dataclass(frozen=True, slots=True)
class Lesson:
    example: Example
    task: Task
    request: Request  # as the draft stage sends it
    gold: str | None
    right_reply: Reply | None  # None where no stage was right

    @property
    def answer(self) -> str | None:
        """That of the right reply; None also where prose is right."""
        return self.read(self.right_reply) if self.right_reply else None

    def read(self, reply: Reply) -> str | None:
        return self.task.read(reply, self.example.problem.conversation).with_unit

    def is_well_formed(self, reply: Reply) -> bool:
        reading = self.task.read(reply, self.example.problem.conversation)
        return not reading.penalty or is_prose(self.task, reply, reading)

    def is_right(self, reply: Reply) -> bool:
        """Grade a new draft by the gold answer, or by its agreement with the right reply."""
        answer, right_answer = self.read(reply), self.answer
        if answer is None:
            prose_is_right = self.right_reply is not None and right_answer is None
            return prose_is_right and self.is_well_formed(reply)
        if right_answer is not None and self.task.same(answer, right_answer):
            return True
        return self.gold is not None and self.task.grade(answer, self.gold)


def lessons_of(
    pool: Pool, chosen: Collection[str], task: Task, stage: StageSpec, profile_task: Task
) -> list[Lesson]:
    """Give one lesson for each chosen problem of which a right reply or the gold is known."""
    outcomes = [each for each in pool.outcomes if each.id in chosen]
    graded = grade_pool(replace(pool, outcomes=outcomes, tuned=frozenset()), task)
    writer, context = RequestWriter(stage, profile_task), RequestContext("tuning", task=task)
    lessons: dict[str, Lesson] = {}
    for example in graded.examples:
        problem, right_reply = example.problem, _right_reply(example, task)
        gold = task.read_gold(problem.gold, problem.conversation) if problem.gold else None
        # Of a problem's repeated samples, the first with a right reply is kept.
        is_taught = problem.id in lessons and lessons[problem.id].right_reply is not None
        if (right_reply or gold) and not is_taught:
            request = writer.request(problem.conversation, context, Priority.DRAFT)
            lessons[problem.id] = Lesson(example, task, request, gold, right_reply)
    return list(lessons.values())


def _right_reply(example: Example, task: Task) -> Reply | None:
    """A right draft stands in for the slow reply, which a thinned pool lacks after most."""
    conversation, trace = example.problem.conversation, example.slow
    if trace and trace.right and trace.reply.finish_reason in ("stop", "length"):
        attempt = next(a for a in example.outcome.stages.values() if a.reply is trace.reply)
        reading = task.read(trace.reply, conversation)
        own = own_answer(task, conversation, trace.reply, reading, attempt.repair)
        if own.answer is not None or is_prose(task, trace.reply, reading):
            return own.reply
    right_drafts = [draft.reply for draft in example.drafts if draft.right]
    return right_drafts[-1] if right_drafts else None
