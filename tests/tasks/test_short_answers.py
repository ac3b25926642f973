import pytest

from idpr import read_answer
from idpr.tasks import load_task
from tests.tasks.asking import asked, called, evidence_on, is_right, said


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("**YES**", "yes"),
        ("No it does not.", "no"),
        ("Clause 2 applies.\n\nAnswer: True", "yes"),
        ("Clause 2 applies. So, no.", "no"),
        ("The statement is not true.", "no"),
        ("Yes, it seems so at first.\nFinal answer: no", "no"),
        ("\\boxed{\\text{Yes}}", "yes"),
        ('{"answer": false}', "no"),
        ("No one knows.", None),
        ("Yes and no.", None),
        ("Yes, in part.\nNo, on the whole.", None),
        ("If so, it is true.", None),
        ("No. 4 applies, so yes", "yes"),
        ("Answer: No. 4 applies, so yes.", "yes"),
        ("No. 12 is about refunds. Yes.", "yes"),
        ("No.4 is the rule here.", None),
        ("No. 4 forbids it.", None),
        ("No. 4 and No. 5 bear on it; therefore, no.", "no"),
        ("No. 4 is not prime.", "no"),
        ("No. 4 is even, so no.", "no"),
        ("It has two divisors, and so yes.", "yes"),
        ("No, wait, yes.", None),
        ("True, the rule is strict, but no.", None),
        ("No problem! Yes.", "yes"),
        ("If rule 4 applies, so yes.", None),
    ],
)
def test_yes_or_no(text, value):
    assert read_answer(text, task="boolean").value == value


@pytest.mark.parametrize(
    ("question", "value"),
    [("Is the number 4 odd?", "no"), ("3. No dogs.\n4. No cats.\nIs any about cats?", None)],
)
def test_no_with_a_number_is_no_verdict_where_the_conversation_has_such_an_item(question, value):
    assert load_task("boolean").find_answer("No. 4 is the other kind.", asked(question)) == value


@pytest.mark.parametrize(("gold", "right"), [(True, True), (1, True), ("Yes", True), (0, False)])
def test_a_boolean_gold_has_several_spellings(gold, right):
    assert is_right("boolean", "Yes.", gold) == right


@pytest.mark.parametrize(
    ("reply", "gold", "right"),
    [
        ("**The Beatles**", "beatles", True),
        ("It was 1961.\nAnswer: John F. Kennedy", "John F. Kennedy", True),
        ("The answer is Paris. It lies on the Seine.", "Paris", True),
        ("NYC", ["New York", "NYC"], True),
        ("C++", "C", False),
        ("## C#", "C", False),
        ("## C#", "c#", True),
        ("-5", "5", False),
        ("Vitamin A", "Vitamin", False),
    ],
)
def test_short_texts(reply, gold, right):
    assert is_right("text", reply, gold) == right


@pytest.mark.parametrize(
    ("text", "read"),
    [("w " * 12, True), ("w " * 13, False), ("Sorry, I cannot say.", False), ("a\nb", False)],
)
def test_prose_is_no_short_text(text, read):
    assert (read_answer(text, task="text").value is not None) == read


def test_an_answer_is_supported_by_its_conversation():
    conversation = asked("Ada Lovelace wrote the notes. Who wrote them?")
    assert evidence_on("text", conversation, "Ada Lovelace")["answer_supported"] == 1
    assert evidence_on("text", conversation, "Charles Babbage")["answer_supported"] == 0
    assert evidence_on("boolean", conversation, "Probably yes.")["hedges"] == 1


def test_a_judged_answer_is_any_whole_reply():
    assert read_answer("<think>a</think> A poem.\n", task="judged").value == "A poem."
    assert read_answer("A poem", "length", task="judged").value is None
    assert read_answer("<think>a</think>", task="judged").value is None
    judged = load_task("judged")
    assert judged.read(called(("f", {})), asked("Go")).value == '[{"arguments":{},"name":"f"}]'
    assert not judged.same("A poem.", "A poem!")
    assert evidence_on("judged", asked("Go"), said("I can't help with that."))["refuses"]
