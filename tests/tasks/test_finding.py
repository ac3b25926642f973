import math
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idpr.conversation import Conversation, Message
from idpr.errors import BadInput
from idpr.tasks import MATH, load_task, stored_task, task_of
from idpr.tasks.finding import BUILT_IN
from tests.tasks.asking import asked, called, is_right, said
from tests.tasks.test_choice import CITIES
from tests.tasks.test_structured import TOOLS

MANUAL = Path(__file__).parents[2] / "docs" / "tasks.md"
AS_JSON = {"type": "json_object"}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, with the manual's task in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    source = re.search(r"```python\n(# codes\.py.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    assert source.count("\n") < 30
    (tmp_path / "codes.py").write_text(f"{source}\nready = DiagnosisCode()\nother = 3\n")
    yield tmp_path
    sys.modules.pop("codes", None)


@pytest.mark.parametrize(
    ("conversation", "default", "name"),
    [
        (asked("2 + 2?"), "math", "math"),
        (asked(CITIES), "math", "choice"),
        (asked(CITIES, tools=TOOLS, response_format=AS_JSON), "math", "tool_call"),
        (asked("2 + 2?", tools=TOOLS, tool_choice="none"), "math", "math"),
        (asked(CITIES, response_format=AS_JSON), "text", "json"),
        (asked("Go", response_format=AS_JSON), "json:a,b", "json:a,b"),
        (asked("Go", response_format={"type": "text"}), "boolean", "boolean"),
        (asked(CITIES, tools=TOOLS), "judged", "judged"),
        (asked("Go"), "choice", None),
        (asked("Go"), "tool_call", None),
        (Conversation((Message("system", "Go"),)), "judged", None),
        (Conversation((Message("user", ({"type": "image_url"},)),)), "judged", None),
    ],
)
def test_the_shape_of_a_request_picks_its_task(conversation, default, name):
    task = task_of(conversation, load_task(default))
    assert (task and task.name) == name


@pytest.mark.parametrize("name", ["codes:DiagnosisCode", "codes:ready"])
def test_the_task_in_the_manual_works(folder, name):
    task, note = load_task(name), asked("Code this note: asthma, J45.909?")
    assert task.name == name
    assert is_right(name, "<think>Maybe E11.9.</think>It is J45.909.", "J45.20")
    assert not is_right(name, "It is E11.9.", "J45.20")
    assert task.evidence(note, said("J45.909"), "J45.909") == {"code_in_note": True}
    assert task_of(asked(CITIES), task) is task


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("maths", "name one of math, choice"),
        ("json:", "empty field"),
        ("nowhere:Task", "No module named 'nowhere'"),
        ("codes:Missing", "no attribute 'Missing'"),
        ("codes:other", "subclass of idpr.Task"),
        ("codes:Task", "find_answer"),
    ],
)
def test_a_wrong_name_is_explained(folder, name, says):
    with pytest.raises(BadInput, match=says):
        load_task(name)


def test_a_stored_name_never_imports(folder):
    assert stored_task("math") is MATH
    assert stored_task("json:loads").fields == ("loads",)
    with pytest.raises(BadInput, match="--task"):
        stored_task("codes:DiagnosisCode")
    assert "codes" not in sys.modules


def test_the_package_imports_numpy_only_for_a_task():
    check = "import idpr, sys; assert 'numpy' not in sys.modules; print(idpr.Task.__name__)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "Task\n"


PIECES = [
    *("\nA. ", "\nB. ", "(C) ", "Answer: ", "\\boxed{", "yes", "Paris", "please ", "Hi, ", "1e999"),
    *("<tool_call>", '{"name": "get_weather", "arguments": ', '{"city": ', "```", "\ud800", "İ"),
    *('{}[]"?.,:/^ \n-01²٣'),
]
texts = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.just(10**400) | texts,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["city", "days"]), inner),
    max_leaves=4,
)


@pytest.mark.parametrize("name", [*BUILT_IN, "json:city"])
@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(texts, texts, values)
def test_any_text_gives_named_finite_evidence(name, question, text, arguments):
    task, conversation = load_task(name), asked(question, tools=TOOLS)
    for reply in (said(text), called(("get_weather", {"city": arguments}))):
        answer, gold = task.read(reply, conversation).value, task.read_gold(text, conversation)
        reported = replace(reply, logprobs=(-0.1,), margins=(2.0,), digit_tokens=(0,))
        evidence = task.evidence(conversation, reported, answer)
        assert all(key.isidentifier() and math.isfinite(value) for key, value in evidence.items())
        assert all(each.ndim == 1 for each in task.terms(conversation, reply, evidence))
        assert gold != ""
        assert answer != ""
    assert all(
        isinstance(key, str) for key in (*task.twin_keys(conversation), *task.traits(conversation))
    )
