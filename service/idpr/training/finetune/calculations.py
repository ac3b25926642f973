"""Condense a worked reply to one line: the sums that lead to its answer.

A small model that is taught the bare answer learns to guess. Taught the sum, it is right far more
often, and the gate can check its arithmetic.
"""

import re
from itertools import combinations

from idpr.answers import as_number
from idpr.tasks.math.arithmetic import MOST_OPERANDS, Equation, close, equations, evaluate
from idpr.tasks.math.question import Question

LARGEST = 10**15  # a float holds every whole number below it
_OPERATOR = re.compile(r"(?<=[\d)]) *(\*\*|[-+*/]) *")


def stated_calculation(question: str, reply: str, answer: str) -> str | None:
    """Give a line such as `5 * 16 = 80, 2 * 80 = 160`; None if no true sum gives the answer."""
    number = _number(answer)
    if number is None:
        return None
    given, wanted = set(Question.of(question).numbers), {number}
    steps: list[Equation] = []
    for equation in reversed(list(equations(reply))):
        # `holds` would let 3 / 4 = 75 pass, as a percentage.
        if equation.result in wanted and _gives(equation.expression, equation.result):
            steps.insert(0, equation)
            wanted.remove(equation.result)
            wanted.update(each for each in equation.operands if each not in given)
    if not steps:
        return None
    *earlier, last = steps
    written = [f"{_spaced(each.expression)} = {each.result:.15g}" for each in earlier]
    return ", ".join([*written, f"{_spaced(last.expression)} = {answer}"])


def evident_calculation(question: str, answer: str) -> str | None:
    """Give the one operation on two of a question's numbers that yields the answer, if one does."""
    number, given = _number(answer), Question.of(question).numbers
    if number is None or len(given) > MOST_OPERANDS:
        return None
    found: set[str] = set()
    for a, b in combinations((f"{each:.15g}" for each in given), 2):
        tried = (f"{a} + {b}", f"{a} * {b}", f"{a} - {b}", f"{b} - {a}", f"{a} / {b}", f"{b} / {a}")
        found.update(each for each in tried if _gives(each, number))
    return f"{found.pop()} = {answer}" if len(found) == 1 else None


def _number(answer: str) -> float | None:
    number = as_number(answer)
    return None if number is None or abs(number) >= LARGEST else float(number)


def _gives(expression: str, result: float) -> bool:
    value = evaluate(expression)
    return value is not None and close(float(value), result)


def _spaced(expression: str) -> str:
    return _OPERATOR.sub(r" \1 ", expression)
