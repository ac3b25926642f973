"""A worked reply becomes one line of sums."""

import pytest

from idpr.training.finetune.calculations import evident_calculation, stated_calculation

QUESTION = "Randy got 16 votes, Shaun 5 times as many, and Eliot twice that. How many has Eliot?"


@pytest.mark.parametrize(
    ("reply", "answer", "line"),
    [
        ("Shaun: 5 * 16 = 80 votes.\nEliot: 2 * 80 = 160.", "160", "5 * 16 = 80, 2 * 80 = 160"),
        ("16 + 5 = 21 is no use.\n5*16 = 80. To check, 80 / 5 = 16.", "80", "5 * 16 = 80"),
        ("11 + 5 = 16, as we are told.\n5 x 16 = 80", "80", "5 * 16 = 80"),
        ("So $1,500 × 16 = $24,000.", "24000", "1500 * 16 = 24000"),
        ("16 votes / 5 people = 3.2 votes", "3.2", "16 / 5 = 3.2"),
        ("5 - 16 = -11", "-11", "5 - 16 = -11"),
        ("5 * 15 = 80", "80", None),  # a right answer from a wrong sum
        ("3 / 4 = 75", "75", None),
        ("5 * 16 = 80, and twice that is 160.", "160", None),
        ("5 * 16 = 80", "x + 1", None),
        ("5 * 16 = 80", "9" * 400, None),
    ],
)  # fmt: skip
def test_only_the_true_sums_that_lead_to_the_answer_are_kept(reply, answer, line):
    assert stated_calculation(QUESTION, reply, answer) == line


@pytest.mark.parametrize(
    ("question", "answer", "line"),
    [
        ("305 minus 169?", "136", "305 - 169 = 136"),
        ("Two boys share 18 figs and 5 pears. How many figs has each?", "9", "18 / 2 = 9"),
        ("Ana has 2 pens and Bo has 2. How many in all?", "4", None),  # added or multiplied?
        ("Ana has 0 pens and Bo has 3. How many in all?", "7", None),
        ("Of 10, 200, 3000, 40000, 500000 and 7, add a pair.", "17", "10 + 7 = 17"),
        ("Of 10, 200, 3000, 40000, 500000, 9999999 and 7, add a pair.", "17", None),  # may be luck
    ],
)
def test_a_reply_without_sums_gets_the_one_operation_that_fits(question, answer, line):
    assert evident_calculation(question, answer) == line
