"""Rows in the shapes of public sets; the questions are our own."""

import json
from dataclasses import replace

import msgspec
import pytest

from idpr.conversation import Conversation, Message
from idpr.errors import BadInput
from idpr.pools.columns import ProblemColumns
from idpr.pools.problems import ProblemFile
from idpr.records import Problem
from idpr.tasks import MATH, task_of

Q, TEXTS = "Which floats?", ["iron", "cork", "lead"]
LISTED = "Which floats?\nA. iron\nB. cork\nC. lead"
LABELLED = [{"label": label, "text": text} for label, text in zip("ABC", TEXTS, strict=True)]
NUMBERS = {"question": "Which is prime?", "choices": ["4", "6", "7", "9"]}


@pytest.fixture
def opened(tmp_path):
    def opened(*rows, **columns):
        is_table = isinstance(rows[0], str)
        path = tmp_path / ("a.csv" if is_table else "a.jsonl")
        path.write_text("\n".join(rows if is_table else map(json.dumps, rows)))
        return ProblemFile.named(str(path), ProblemColumns(**columns))

    return opened


@pytest.fixture
def read(opened):
    return lambda *rows, **columns: list(opened(*rows, **columns).problems())


@pytest.mark.parametrize(
    "row",
    [
        {"question": Q, "options": TEXTS, "answer": "B", "answer_index": 1, "cot_content": ""},
        {"question": Q, "options": ["A)iron", "B)cork", "C)lead"], "correct": "B"},
        {
            "question": Q,
            "options": ["(A)iron", "(B) cork", "(C)lead"],
            "label": "b",
            "answer": None,
        },
        {"question": Q, "choices": {"text": TEXTS, "label": list("ABC")}, "answerKey": "B"},
        {"question": Q, "choices": {"text": TEXTS, "label": list("123")}, "answerKey": "2"},
        {"question": {"stem": Q, "choices": LABELLED}, "answerKey": "B"},
        {"choices": LABELLED, "question_stem": Q, "answerKey": "B"},
        {"question": Q, "options": dict(zip("ABC", TEXTS, strict=True)), "answer_idx": "B"},
        {"question": Q, "options": TEXTS, "answer": "Cork"},
        {"question": Q, "options": TEXTS, "answer": "(B) cork"},
        {"question": Q, "options": TEXTS, "answer": ["B"]},
        {"question": Q, "options": json.dumps(TEXTS), "answer": "B"},
        {"question": Q, "options": str(TEXTS), "answer": "B"},
        {"question": Q, "options": "['iron' 'cork'\n 'lead']", "answer": "B"},
        {"Problem": Q, "options": "a ) iron , b ) cork , c ) lead", "correct": "b"},
        {"question": Q, "options": "iron\ncork\nlead", "answer": "B"},
        {"question": Q, "A": "iron", "B": "cork", "C": "lead", "D": None, "answer": "B"},
        {"question": Q, "Option 1": "iron", "Option 2": "cork", "Option 3": "lead", "gold": "B"},
        {"question": LISTED, "options": TEXTS, "answer": "B"},
        {"messages": [{"role": "user", "content": Q}], "options": TEXTS, "answer": "B"},
    ],
)
def test_options_go_into_the_question_and_the_gold_is_a_letter(read, row):
    [problem] = read(row)
    assert (problem.question, problem.gold) == (LISTED, "B")
    assert task_of(problem.conversation, MATH).name == "choice"


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ({"question": Q, "choices": TEXTS, "subject": "physics"}, "answer"),
        ({"question": Q, "opa": "iron", "opb": "cork", "opc": "lead", "exp": "Light."}, "cop"),
        ({"ctx": Q, "ctx_a": Q, "endings": TEXTS}, "label"),
    ],
)
@pytest.mark.parametrize(("last", "golds"), [(0, ["B", "C", "A"]), ("3", ["A", "B", "C"])])
def test_a_later_row_shows_where_the_file_counts_from(read, row, column, last, golds):
    assert [each.gold for each in read(*({**row, column: n} for n in (1, 2, last)))] == golds


def test_an_index_that_nothing_settles_is_refused_until_a_flag_does(read):
    with pytest.raises(BadInput, match="C if it counts from 0, or B if it counts from 1"):
        read({**NUMBERS, "answer": 2})
    assert read({**NUMBERS, "answer": 2}, number_golds="from0")[0].gold == "C"


@pytest.mark.parametrize(
    ("answers", "golds"),
    [([4, 7], ["A", "C"]), ([4, 2], ["D", "B"]), ([0, -1], ["A", None])],
)
def test_a_number_is_an_option_s_text_or_its_place_throughout_a_file(read, answers, golds):
    assert [each.gold for each in read(*({**NUMBERS, "answer": n} for n in answers))] == golds


def test_letters_that_are_options_texts_are_told_from_labels(read):
    row = {"question": "Which blood group?", "options": ["O", "A", "AB"]}
    assert [each.gold for each in read({**row, "answer": "A"}, {**row, "answer": "O"})] == [
        "B",
        "A",
    ]


@pytest.mark.parametrize(
    "marked",
    [
        {"Correct Answer": "cork", "Incorrect Answer 1": "iron", "Incorrect Answer 2": "lead"},
        {"distractor1": "iron", "distractor2": "lead", "correct_answer": "cork"},
        {"mc1_targets": {"choices": ["cork", "iron", "lead"], "labels": [1, 0, 0]}},
        {"mc1_targets": {"cork": 1, "iron": 0, "lead": 0}},
    ],
)
def test_a_right_option_that_always_comes_first_is_moved(read, marked):
    problems = read(*({"question": f"{n}. {Q}", **marked} for n in range(20)))
    assert {each.gold for each in problems} == set("ABC")
    assert all(f"\n{each.gold}. cork" in each.question for each in problems)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"options": TEXTS, "answer": "E"}, "none of the 3 options"),
        ({"options": TEXTS, "answer": 7}, "none of the 3 options"),
        ({"options": "iron, cork", "answer": "A"}, "cannot be told apart"),
        ({"options": ["iron", None, "lead"], "answer": "A"}, "option 2 is empty"),
        ({"options": ["iron"], "answer": "A"}, "from 2 to 26"),
        ({"options": list(map(str, range(27))), "answer": "A"}, "from 2 to 26"),
        ({"image": {"path": "a.png"}, "answer": 1}, "needs the media in 'image'"),
        ({"tools": ["add"], "answer": 1}, "must list functions"),
    ],
)
def test_a_row_that_would_be_misread_is_refused(read, row, message):
    with pytest.raises(BadInput, match=f"line 1: .*{message}"):
        read({"question": Q, **row})


def test_the_most_options_are_taken(read):
    [problem] = read({"question": Q, "options": [f"no {n}" for n in range(26)], "answer": "Z"})
    assert problem.question.endswith("\nZ. no 25")


def test_rows_that_differ_in_their_options_alone_are_two_problems(read):
    first, second = read("question,A,B,C,D,answer", "Prime?,4,6,7,9,C", "Prime?,11,12,14,15,A")
    assert (first.gold, second.gold, first.id != second.id) == ("C", "A", True)


def test_numbers_of_a_sum_are_no_options(read):
    [problem] = read("question,a,b,answer", "What is 3 + 4?,3,4,7")
    assert (problem.question, problem.gold) == ("What is 3 + 4?", "7")


@pytest.mark.parametrize(
    ("row", "gold"),
    [
        ({"answer": None, "label": "5"}, "5"),
        ({"answer": None, "response": "A model's guess"}, None),
        ({"answer": False}, "false"),
        ({"answer": ["5"]}, "5"),
        ({"answer": [2, 3]}, "2, 3"),
        ({"answer": ["Paris", "City of Light"]}, '["Paris", "City of Light"]'),
        ({"answer": {"city": "Léon", "share": 0.5}}, '{"city": "Léon", "share": 0.5}'),
        ({"answer": [2], "response_format": {"type": "json_object"}}, "[2]"),
        ({"answers": {"text": ["1 m", "1 m", "2 m"], "answer_start": [0, 0, 4]}}, '["1 m", "2 m"]'),
        ({"answers": {"text": [], "answer_start": []}}, None),
        ({"answer": {"value": "Paris", "aliases": ["Paris"]}}, "Paris"),
    ],
)
def test_golds_of_every_type_become_text(read, row, gold):
    assert read({"question": Q, **row})[0].gold == gold


def test_a_label_that_is_something_else_never_fills_an_empty_answer(read):
    problems = read("question,answer,label", "Q1,,algebra", "Q2,4,algebra")
    assert [each.gold for each in problems] == [None, "4"]


@pytest.mark.parametrize(
    ("row", "question"),
    [
        ({"passage": "Cork is light.", "question": Q}, f"Cork is light. {Q}"),
        ({"context": {"contexts": ["One.", "Two."]}, "question": Q}, f"One.\nTwo. {Q}"),
        ({"policy": "Within 30 days.", "text": "Refund?"}, "Policy: Within 30 days.\n\nRefund?"),
        ({"instruction": "Be exact.", "question": Q, "input": "cork"}, f"Be exact.\n\n{Q}\n\ncork"),
    ],
)
def test_what_a_question_is_about_goes_with_it(read, row, question):
    assert read({**row, "answer": "yes"})[0].question == question


def test_a_column_that_decides_the_answer_is_asked_about(read):
    table = ("plan,text,label", "Basic,Is support free?,no", "Plus,Is support free?,yes")
    with pytest.raises(BadInput, match=r"line 3: .*--context-column plan"):
        read(*table)
    assert read(*table, context=("Plan",))[1].question == "Plan: Plus\n\nIs support free?"
    assert read(*table, context=("none",))[1].question == "Is support free?"


def test_any_other_column_that_is_left_out_is_named(opened):
    file = opened("id,plan,text,equation,label", "1,Basic,Is support free?,x=1,no")
    list(file.rows())
    assert list(file.spare.left_out) == ["plan"]


def test_a_table_without_a_header_is_told_so(read):
    with pytest.raises(BadInput, match="header is missing"):
        read("Léa a 3 pommes, 2 poires. Combien de fruits ?\t5", "Et 2 plus 2 ?\t4")


TURNS = [("system", "Use cm."), ("user", "Hi"), ("assistant", "Hello!"), ("user", "And 5 m?")]
CHAT = [{"role": role, "content": text} for role, text in TURNS]
SPEAKERS = {"system": "system", "user": "human", "assistant": "gpt"}


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT, "answer": 500},
        {"messages": json.dumps(CHAT), "answer": 500},
        {
            "conversations": [
                {"from": SPEAKERS[role], "value": text}
                for role, text in [*TURNS, ("assistant", "<think>Hm.</think>500")]
            ]
        },
        {"question": "And 5 m?", "messages": CHAT, "answer": 500},
        {"prompt": "Hi", "messages": json.dumps(CHAT), "answer": 500},
        {"question": "And 5 m?", "messages": CHAT[:-1], "answer": 500},
        {"question": "And 5 m?", "chat_history": CHAT[:-1], "answer": 500},
        {"question": "And 5 m?", "context": "Use cm.", "conversation": CHAT, "answer": 500},
        {"problem": "And  5 m?", "messages": [*CHAT, {"role": "assistant", "content": "500"}]},
        {
            "system": "Use cm.",
            "history": [["Hi", "Hello!"]],
            "instruction": "And 5 m?",
            "output": 500,
        },
    ],
)
def test_a_chat_keeps_its_system_message_and_its_turns(read, row):
    [problem] = read(row)
    assert problem.conversation == Conversation(tuple(Message(*turn) for turn in TURNS))
    assert problem.gold == "500"


@pytest.fixture
def stored():
    tool = {"type": "function", "function": {"name": "add", "parameters": {}}}
    messages = (Message("system", "Use cm.", extra={"cache": 1.5}), Message("user", " And 5 m?"))
    conversations = [
        Conversation.of("What is 1 + 1?"),
        Conversation(messages, (tool,), {"type": "json_object"}, "required"),
        Conversation((*messages, Message("assistant", "It is"))),
    ]
    return [replace(Problem.of(each, "[2]", "sums"), group="twins") for each in conversations]


def test_a_pool_s_own_problems_are_read_back_as_they_are(opened, stored):
    file = opened(*msgspec.to_builtins(stored))
    assert (list(file.problems()), file.spare.left_out) == (stored, {})


def test_a_pool_s_row_that_was_edited_keeps_its_conversation_under_another_id(opened, stored):
    row = msgspec.to_builtins(stored[1])
    row["messages"][0]["content"] = "Use mm."
    file = opened(row)
    [problem] = file.problems()
    assert (problem.conversation.instructions, problem.tools) == ("Use mm.", stored[1].tools)
    assert (problem.response_format, problem.tool_choice) == ({"type": "json_object"}, "required")
    assert (problem.id != stored[1].id, problem.group, file.spare.left_out) == (True, "", {})


def test_a_passage_that_the_chat_lacks_goes_with_its_question(read):
    [problem] = read({"question": "And 5 m?", "passage": "1 m is 100 cm.", "messages": CHAT})
    assert (problem.question, len(problem.messages)) == ("1 m is 100 cm. And 5 m?", 4)


def test_tools_in_xlam_s_form_become_schemas(read):
    parameters = {"a": {"type": "List[int]"}, "b": {"type": "str, optional", "default": "x"}}
    calls = json.dumps([{"name": "add", "arguments": {"a": [1]}}])
    tools = json.dumps([{"name": "add", "parameters": parameters}])
    [problem] = read({"query": "Add 1.", "tools": tools, "answers": calls})
    assert problem.tools[0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"a": {"type": "array"}, "b": {"type": "string", "default": "x"}},
        "required": ["a"],
    }
    assert problem.gold == calls


def test_a_request_or_a_logged_one_has_no_gold(opened):
    request = {"model": "m", "n": 1, "messages": [{"role": "user", "content": Q}]}
    completion = {"choices": [{"message": {"content": "Cork."}}]}
    file = opened({"custom_id": "a", "body": request}, {**request, "response": completion})
    assert [(each.question, each.gold) for each in file.problems()] == [(Q, None)] * 2
    assert file.holds_replies


def test_a_row_s_own_examples_are_not_taken_for_the_file_s_rows(read):
    row = {"question": Q, "examples": [{"question": "Which sinks?"}], "answer": "cork"}
    assert [each.question for each in read(row, row)] == [Q, Q]
