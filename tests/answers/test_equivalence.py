import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

from idpr import same_answer
from idpr.answers import answer_key, as_number
from idpr.answers.symbolic import Verifier

ONE_KEY = [
    ("0042", "42"),
    ("17.00", "17"),
    ("1\u00a0250", "1250"),
    ("0.375", "\\tfrac38"),
    ("2 1/2", "5/2"),
    ("-2\\frac{1}{2}", "−2.5"),
    ("2½", "2.5"),
    ("0.1\\overline{6}", "1/6"),
    ("\\$12,\\!500", "12500"),
    ("1.2 \\times 10^3", "1200"),
    ("3 million", "3,000,000"),
    ("\\textbf{64}", "64"),
    ("12 \\text{ cm}^2", "12"),
    ("12 square feet", "12"),
    ("60^\\circ", "60 degrees"),
    ("20\\%", "20"),
    ("\\text{(C)}", "C"),
    ("\\text{East}", "east"),
    ("\\left[ 0, \\frac{\\sqrt2}{2} \\right)", "[0,\\dfrac{\\sqrt{2}}{2})"),
]
SAME = [
    ("20%", "0.2"),
    ("0.6666666666666666", "2/3"),
    ("x = 4", "4"),
    ("Q=(1, 0.5)", "(1,\\frac12)"),
    ("3, -1", "\\{-1, 3\\}"),
    ("\\{1\\pm\\sqrt{5},-2\\}", "-2, 1-\\sqrt5, 1+\\sqrt5"),
    ("\\textbf{(B) }42", "42"),
    ("(B) 42", "(B)"),
    ("B. 5 cm", "5"),
    ("B) 0.5", "(B) 1/2"),
    ("(A) Paris", "paris"),
    ("3 hours and 20 minutes", "3 hours 20 minutes"),
    ("52_8", "52"),
    ("4:30 pm", "4:30"),
    ("70 - 27", "43"),
    ("\\frac{1}{\\sqrt2}", "\\frac{\\sqrt2}{2}"),
    ("(x+1)^2", "x^2+2x+1"),
    ("y = 2x + 3", "2x - y + 3 = 0"),
    ("2^{-70}", "\\frac{1}{4^{35}}"),
    ("x > 3", "(3, \\infty)"),
    ("\\begin{pmatrix} 1/2 \\\\ 3 \\end{pmatrix}", "\\begin{pmatrix}0.5\\\\3\\end{pmatrix}"),
]
DIFFERENT = [
    ("", ""),
    ("$", "$"),
    (None, "1"),
    ("2 1/2", "2"),
    ("2 1/2", "21/2"),
    ("5 million", "5"),
    ("5 squared", "5"),
    ("2x", "2"),
    ("2 pi", "2"),
    ("0.67", "2/3"),
    ("0.0000001", "0.0000002"),
    ("10000000000000000001", "10000000000000000000"),
    ("1/2^{80}", "1/2^{81}"),
    ("2^{-80}", "0"),
    ("x/2^{80}", "x/2^{81}"),
    ("(1, 1/2^{80})", "(1, 1/2^{81})"),
    ("A=(1,3)", "A=(1,4)"),
    ("x=5", "y=5"),
    ("x=1, y=2", "x=2, y=1"),
    ("3x+y=1", "x-y=1"),
    ("3x+y=1", "1"),
    ("(3,7)", "(7,3)"),
    ("(0,1]", "[0,1]"),
    ("1, 2", "2"),
    ("(B) 42", "C"),
    ("(B) 42", "43"),
    ("A. Smith", "A. Jones"),
    ("(B) 42", "(C) 42"),
    ("(B) and (C)", "B"),
    ("(A) 1 or (B) 2", "A"),
    ("(A)(B)", "A"),
    ("3 hours 20 minutes", "20"),
    ("52_8", "52_9"),
    ("3 am", "3 pm"),
    ("east", "seat"),
    ("9^{9^{9^{9}}}", "1"),
    ("(10^{9})!", "1"),
    ("1e999999999", "1"),
    ("9" * 100_000, "9" * 99_999),
    ("(" * 400, "1"),
]


@pytest.mark.parametrize(("a", "b"), ONE_KEY)
def test_spellings_of_one_answer_share_a_key(a, b):
    assert answer_key(a) == answer_key(b)
    assert same_answer(a, b)


@pytest.mark.parametrize(("a", "b"), SAME)
def test_equivalent_answers_are_the_same(a, b):
    assert same_answer(a, b)
    assert same_answer(b, a)


@pytest.mark.parametrize(("a", "b"), DIFFERENT, ids=lambda answer: str(answer)[:20])
def test_different_answers_are_told_apart(a, b):
    assert not same_answer(a, b)
    assert not same_answer(b, a)
    assert not a or not answer_key(a) or answer_key(a) != answer_key(b)


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ("5 cm", "5 m", False),
        ("2 Hours.", "2\\text{ minutes}", False),
        ("9 feet", "9\\,\\text{ft}", True),
        ("3 inches", "3 in", True),
        ("4 apples", "4 fruits", True),
    ],
)
def test_units_count_only_when_both_name_one(a, b, same):
    assert same_answer(a, b) is same


def test_only_one_bounded_number_is_a_number():
    assert as_number("-1 3/4 miles") == Fraction(-7, 4)
    assert {as_number(text) for text in ("1/0", "1e999", "9" * 5000, "2x", "1, 2", "")} == {None}


def test_each_thread_gets_its_own_verdict():
    with ThreadPoolExecutor(8) as pool:
        verdicts = pool.map(lambda n: same_answer(f"{n} + {n}", str(2 * n + n % 2)), range(16))
    assert list(verdicts) == [True, False] * 8


def test_a_comparison_that_never_ends_does_not_spoil_the_next():
    verifier = Verifier()
    try:
        assert not verifier.equal("\\binom{10^{12}}{10^{11}}", "x", time.monotonic() + 60)
        assert not verifier.equal("1+1", "2", time.monotonic() + 0.001)
        assert verifier.equal("1+1", "2", time.monotonic() + 60)
    finally:
        verifier.close()


def test_a_plain_script_imports_no_sympy_and_leaves_no_process(tmp_path):
    script = tmp_path / "grade.py"
    script.write_text(
        "import atexit, os, sys\n"
        "def children():\n"
        "    try: os.waitpid(-1, os.WNOHANG)\n"
        "    except ChildProcessError: print('no child')\n"
        "atexit.register(children)\n"
        "from idpr import same_answer\n"
        "print(same_answer('x+x', '2x'), 'sympy' in sys.modules)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("True False\nno child\n", "")
