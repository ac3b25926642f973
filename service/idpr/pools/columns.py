"""The names that problem files give their columns."""

import re
from dataclasses import dataclass
from typing import Literal

from idpr.pools.chats import CHATS, FORMATS, REQUESTS, SYSTEMS, TOOLS
from idpr.storage.rows import column_key

NONE = "none"  # as a column's name: there is no such column

QUESTIONS = (
    *("question", "problem", "question_text", "problem_text", "problem_statement", "s_question"),
    *("prompt", "query", "instruction", "input", "questions", *CHATS, "text"),
    *("question_stem", "ctx", "goal", "sentence", "inputs"),
)
# What a question is asked about. The first kind reads on into the question; the second is named.
STORIES = ("body", "context", "passage", "article", "paragraph", "story", "document")
PREMISES = ("policy", "rule", "rules", "background", "scenario", "table", "schema", "premise")
OPTIONS = (
    *("options", "choices", "answer_choices", "answer_options", "question_choices", "endings"),
    *("multiple_choice_targets", "mc1_targets", "target_scores"),
)
# Columns that a model's reply may be in, where others are the gold's own.
REPLIES = ("output", "response", "completion")
GOLDS = (
    *("gold", "gold_answer", "final_answer", "correct_answer", "expected_answer", "ground_truth"),
    *("reference_answer", "answer", "target", "reward_model_ground_truth", "answers", "ans"),
    *("expected", "expected_output", "reference", "solution", "l_solutions", "result", "label"),
    *("correct_answers", "best_answer", "targets", *REPLIES),
)
# With options, the letter or number of the right one.
OPTION_GOLDS = (
    *("gold", "answer_key", "answer_letter", "correct_option", "correct_choice", "cop", "answer"),
    *("answer_idx", "answer_index", "answer_id", "gold_index", "label", "correct"),
)
SOURCES = ("source", "data_source", "dataset")
MEDIA = ("image", "images", "decoded_image", "image_1", "picture", "audio", "video")

# Columns that describe a problem, and so are neither its gold nor a part of its question.
DESCRIPTIVE = re.compile(
    r"(?:.*_)?(?:u?u?id|idx|index|ind|no|nr|row|type|category|topic|subject|level|difficulty|grade"
    r"|tags?|split|group|source|src|url|lang|language|notes?|comments?|author|user|date|time|timestamp|at"
    r"|year|tokens|title|name|meta|metadata|domain|version|model|temperature|top_p|seed|stream)"
    r"|#|unnamed_0|index_level_0|meta(?:data)?_.*"
)
GOLDEN = re.compile("answer|gold|solution|truth|correct|expected|target|result")
WORKING = re.compile("equation|formula|rationale|expla|^exp$|steps?$|reason|thought|cot|generation")

NumberGolds = Literal["from0", "from1", "text"]


@dataclass(frozen=True, slots=True)
class ProblemColumns:
    """Column names, for those that are not among the usual ones."""

    question: str | None = None
    gold: str | None = None
    source: str | None = None
    context: tuple[str, ...] = ()  # further columns that belong in the question
    number_golds: NumberGolds | None = None  # what a number means as the gold of options

    @property
    def known(self) -> set[str]:
        """The keys that mark a table's header, or a row of a JSON file."""
        names = (self.question, self.gold, self.source, *self.context)
        named = (column_key(name) for name in names if name)
        chat = (*TOOLS, *FORMATS, *REQUESTS, *SYSTEMS)
        return {*QUESTIONS, *STORIES, *GOLDS, *OPTIONS, *chat, *named}
