import pytest

from idpr import read_answer
from idpr.conversation import Conversation, Message
from idpr.tasks import MATH, REFUTED, SOLVABLE
from tests.tasks.asking import asked, evidence_on, is_right, said
from tests.tasks.test_courtesies import ASK, FRAMES


@pytest.mark.parametrize(
    "text",
    [
        "No, it does not violate section 4.",
        "**Yes** - 3 of the terms are broken.",
        "Per rule 12, this is allowed.",
        "Spam. Confidence: 0.9",
        "It violates clause 4.2.",
        "That is covered by Article 17.",
        "The first landing was Apollo 11.",
        "The shop shut in 1998.",
        "Your order 12345 has shipped.",
        "Your ticket is #88.",
        "We open at 9.",
        "It was signed on 5 March 2020.",
        "Call 555-123-4567.",
        "I cannot find more than 2.",
        "It depends on the 2 parties.",
        "COVID-19 is caused by a virus.",
        "To fix it:\n1. Unplug the router.\n2. Plug it in again.",
        '```json\n{\n  "intent": "refund",\n  "priority": 2\n}\n```',
        "Use this:\n```python\nlimit = 4\n```",
        "Rome is old. It has 7 hills. Go in spring. Eat well. Walk a lot. Enjoy it.",
        "Final: it violates section 4.",
        "a poem about 3 cats",
        "Here is a short story about my 2 dogs.",
        "We talked about 3 films.",
        "It is the tale of 3 pigs.",
        "Here are 5 ways to save money.",
        "Here's a 4-line poem.",
        "These are the top 10 sights.",
    ],
)
def test_a_stray_number_is_no_answer(text):
    assert read_answer(text).value is None


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("They order 4 pizzas.", "4"),
        ("It takes the train about 3 hours.", "3"),
        ("The poem has about 30 lines.", "30"),
        ("She wrote 7 poems about 3 cats.", "7"),
        ("Here is the total: 12 pens.", "12"),
        ("She gives Tom 5 apples.", "5"),
        ("20 + 22 = 42, so she is on page 42.", "42"),
        ("It falls to negative 3 degrees.", "-3"),
        ("The answer is minus 2.5.", "-2.5"),
        ("\\boxed{2\\sqrt{3} \\approx 3.46}", "2\\sqrt{3}"),
        ("Final: 100/7 ≈ 14", "14"),
        ("\\boxed{8}. I used \\boxed{\\text{your answer}}.", "8"),
        ('Here: {"steps": 2, "final_answer": "15 apples", "confidence": 0.9}', "15"),
        ("La respuesta es 12. Hay 3 pasos.", "12"),
        ("Cela fait 3,25 €.", "3.25"),
        ("Le total est de 1 250,50 €.", "1250.5"),
        ("Final: negative eight", "-8"),
        ("It is 1/3, or about 0.33.", "1/3"),
        ("\\boxed{27}, in the form \\boxed{X}", "27"),
        ("$x = \\boxed{2}$ or $x = \\boxed{5}$", "2, 5"),
        ("Final: 420!", "420"),
        ("Final: No, she has only 9.", "No"),
        ("Final: The party is on March 5, 2021.", "March 5, 2021"),
    ],
)
def test_a_real_answer_is_read(text, value):
    assert read_answer(text).value == value


@pytest.mark.parametrize(
    ("question", "reply", "value"),
    [
        ("Does it break any of the 5 rules?", "It breaks 2 of them.", None),
        ("Tell me about Rome.", "Rome has 7 hills.", None),
        ("What is the tone of this review?", "Positive, 5 stars.", None),
        ("Tell me about Rome.", "Final: 7", "7"),
        ("How many hills has Rome?", "Rome has 7 hills.", "7"),
        ("Tom tiene 5 y compra 2. ¿Cuántas tiene?", "Tiene 7 manzanas.", "7"),
    ],
)
def test_a_number_in_prose_counts_only_where_one_is_asked_for(question, reply, value):
    assert MATH.read(said(reply), asked(question)).value == value


@pytest.mark.parametrize(
    ("reply", "gold", "right"),
    [
        ("It takes 5 hours.", "5 minutes", False),
        ("\\boxed{5 \\text{ kg}}", "5 g", False),
        ("Final: 5.0 cm^2", "5 m^2", False),
        ("Final: 5 march", "5 april", False),
        ("Final: 5 metres", "5 m", True),
        ("Final: 5 m", "5", True),
        ("Final: 5", "5 m", True),
        ("Final: He put 5 in the box.", "5 kg", True),
        ("Final: March 5th", "5 March", True),
        ("Final: 4 March 2021", "2021-03-04", True),
        ("\\boxed{30}", "\\angle ABC = 30", True),
        ("Final: ln(2)", "\\ln 2", True),
        ("\\boxed{5!}", "5", False),
    ],
)
def test_grades(reply, gold, right):
    assert is_right("math", reply, gold) == right


@pytest.mark.parametrize(
    ("question", "answer", "refuted"),
    [
        ("0.05*0.05", "0.00025", True),
        ("0.05*0.05", "0", True),
        ("0.05*0.05", "0.0025", False),
        ("What is 1/3?", "0.33", False),
        ("What is 1/3?", "0.34", True),
        ("What is 1/3?", "0.3301", True),
        ("What is 1/3?", "0.3333333333333333", False),
        ("What is 2/3?", "0.67", False),
        ("What is 2/3?", "0.66", False),
        ("What is 2/3?", "4/6", False),
        ("What is 1/4?", "25%", False),
        ("7/2", "3", True),
        ("0.1 + 0.2", "0.3", False),
        ("1/2 ÷ 1/4", "2", False),
        ("What is 1/2 divided by 1/4?", "0.125", True),
        ("What is 2/3 squared?", "4/9", False),
        ("What is 3 + 5!", "123", False),
        ("What is the difference between 3 and 10?", "7", False),
        ("1000^(1/3)", "10", False),
        ("123456789 * 987654321", "121932631112635269", False),
        ("123456789 * 987654321", "121932631112635264", True),
        ("2^200", "1" + "0" * 60, True),
        ("Good morning! Could you please tell me what is 17 * 6? Thanks a lot!", "112", True),
    ],
)
def test_only_a_wrong_sum_is_refuted(question, answer, refuted):
    assert evidence_on("math", asked(question), f"Final: {answer}").get(REFUTED, False) == refuted


@pytest.mark.parametrize("frame", FRAMES)
def test_courtesies_change_no_trait(frame):
    assert MATH.traits(asked(frame.format(ASK))) == set()
    assert MATH.traits(asked(frame.format("What is 17 * 6?"))) == {SOLVABLE}


@pytest.mark.parametrize(
    ("system", "everyday"),
    [
        ("You are a helpful assistant.", True),
        ("You are a patient maths tutor for a 5th grader. Explain step by step.", True),
        ("Grade 3. Show your work, check your answer, and give the final answer last.", True),
        ("Give hints only.", False),
        ("Never reveal the final answer.", False),
        ("Don't solve the problem; let them do it.", False),
        ("Always reply in Spanish.", False),
        ("Отвечай кратко.", False),
        ("Check the student's work.", False),
        ("Write a similar problem.", False),
        ("Round every result to the nearest ten.", False),
    ],
)
def test_a_system_prompt_that_asks_for_more_is_a_trait(system, everyday):
    assert (MATH.traits(asked(ASK, system)) == set()) == everyday


def are_twins(first, second):
    return not set(MATH.twin_keys(first)).isdisjoint(MATH.twin_keys(second))


STORY = "Ana picks 12 plums from the old tree. She gives 5 to her aunt."
PLUMS, BUS = f"{STORY} How many plums are left?", "A bus has 12 seats, 5 taken. How many are free?"


@pytest.mark.parametrize(
    ("other", "twins"),
    [
        (f"{STORY} How many did she give away?", True),
        ("Ben picks 7 plums from the old tree. He eats some plums and has 2. How many went?", True),
        (f"Hi! Solve this word problem. {PLUMS} Thanks!", True),
        (BUS, False),
    ],
)
def test_variants_of_a_story_are_twins(other, twins):
    assert are_twins(asked(PLUMS), asked(other)) == twins


@pytest.mark.parametrize(
    "opening",
    [
        "Answer the following question in at most 2 sentences.",
        "The spring fair has 12 stalls and it opens at noon.",
        "It was a sunny day and everyone had many things to do.",
    ],
)
def test_a_shared_first_sentence_makes_no_twins(opening):
    assert not are_twins(asked(f"{opening} {PLUMS}"), asked(f"{opening} {BUS}"))
    assert not are_twins(asked(f"{opening} What is 2 + 3?"), asked(f"{opening} Halve 18."))


def test_another_system_prompt_or_history_makes_a_twin():
    turns = (Message("user", "Hi"), Message("assistant", "Hello"), Message("user", PLUMS))
    assert are_twins(asked(PLUMS, "Be brief."), Conversation(turns))


@pytest.mark.parametrize(
    ("question", "value"),
    [
        ("Write me a short poem about 3 cats.", None),
        ("Ann must write a poem for each of 3 cats. How many is that?", "3"),
    ],
)
def test_a_request_for_a_text_has_no_answer_in_prose(question, value):
    assert MATH.find_answer("There are 3 cats.", asked(question)) == value
