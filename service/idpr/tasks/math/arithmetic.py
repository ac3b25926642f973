"""Check a reply's sums, and whether an answer follows from a question's numbers."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, pairwise

# Starting with one class of characters makes the search three times faster.
NUMBER = re.compile(r"[0-9.](?:(?<=\.)[0-9]+|(?<!\.)[0-9]*(?:,[0-9]{3}\b)*(?:\.[0-9]+)?)")
LONGEST = 160  # characters of one expression
MOST_EQUATIONS = 48
MOST_OPERANDS = 6
MOST_BITS = 4096  # of a power that is worked out exactly
OPERATORS: dict[type[ast.operator], Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
SIGNS = {"×": "*", "·": "*", "÷": "/", "−": "-", "–": "-", "^": "**", "$": "", "≈": "="}
# Each starts with a fixed character, which is found many times faster than a choice of them.
SPELLINGS = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r",(?<=\d,)(?=\d{3}\b)", ""),
        (r"\\(?:[()\[\]]|left|right|(?=[\d%*]))", ""),
        (r"\\[dt]?frac\{([\d.]{1,20})\}\{([\d.]{1,20})\}", r"(\1/\2)"),
        (r" x(?<=[\d)] x) ?(?=[\d(])", "*"),
        (r"x(?<=[\d)]x) ?(?=[\d(])", "*"),
        (r"\\(?:times|cdot)", "*"),
        (r"\\div", "/"),
    )
)
SYMBOLS = "0123456789.+-*/() "
OPERATION = re.compile(r"[\d)] ?[-+*/]")
UNITS = re.compile(r" (?<=[\d)] )(?:[a-z]+[ /]){0,3}[a-z]+ ?(?=[-+*/=] )")
LABELS = re.compile(r" \((?<=[\w)] \()[a-z]{3}[^()=+*/\n-]{0,60}\)")  # as in 5 (monday) + 7
ANNOTATION = re.compile(r"<<([^<>]{1,200})>>")
PERCENT = re.compile(r"(?<![\d.])([\d.]{1,20})%")


@dataclass(frozen=True, slots=True)
class Equation:
    expression: str  # its left side, in symbols
    operands: tuple[float, ...]
    result: float
    holds: bool


@dataclass(frozen=True, slots=True)
class Derivation:
    """The shortest way found from a question's numbers to an answer."""

    operations: str  # in order, from "+-*/"; empty for a number that is merely repeated
    used: int


def numbers_in(text: str) -> list[float]:
    return [float(each.replace(",", "")[:30]) for each in NUMBER.findall(text)]


def close(first: float, second: float) -> bool:
    """Compare, allowing for rounding to cents, but not for a small number's digits to be lost."""
    gap = abs(first - second)
    return gap < 0.00501 and (gap <= 0.05 * abs(first) or gap < 1e-12)


def evaluate(expression: str) -> Fraction | None:
    """Work out plain arithmetic exactly, within sizes at which no input takes long."""
    if len(expression) > LONGEST or expression.strip(SYMBOLS):
        return None
    if expression.strip().isdecimal() and not expression.lstrip().startswith("0"):
        return Fraction(int(expression))  # as most results are
    try:
        value = _value(ast.parse(expression.strip(), mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError, KeyError):
        return None
    return value if abs(value) < 10**300 else None


def equations(reply: str) -> Iterator[Equation]:
    """Find the sums that a reply states, calculator annotations included."""
    if "=" not in reply:
        return
    text = in_symbols(reply)
    if "%" in text:
        text = PERCENT.sub(r"(\1/100)", text)
    working = _in_chains(LABELS.sub("", ANNOTATION.sub("", text)))
    lines = [*ANNOTATION.findall(text), UNITS.sub(" ", working)]
    sides = "\n".join(lines).split("=", MOST_EQUATIONS)
    for before, after in pairwise(sides):
        left = before[len(before.rstrip(SYMBOLS)) :]
        follows_letter = before[-len(left) - 1 :][:1].isalpha()
        glued = follows_letter and not left.startswith((" ", ". "))  # as in x2 + 1
        left = left.rpartition(". ")[2].strip().lstrip(") ")
        if glued or left[:1] in "+-*/" or not OPERATION.search(left):
            continue
        right = after[: len(after) - len(after.lstrip(SYMBOLS))]
        right = right.partition(". ")[0].rstrip(". (-")
        exact_right = evaluate(right) if right else None
        exact_left = None if exact_right is None else evaluate(left)
        if exact_left is None or exact_right is None:
            continue
        value, stated = float(exact_left), float(exact_right)
        # A result may be a percentage, or be carried on at once, as in 2 + 3 = 5 * 2 = 10.
        first = numbers_in(right)[0]
        carried = abs(value - first) <= min(0.011, 0.05 * first)
        holds = carried or any(close(value * scale, stated) for scale in (1, 100))
        yield Equation(left, tuple(numbers_in(left)), first if carried else stated, holds)


def _in_chains(text: str) -> str:
    """Join a line such as `total = 23`, or `= 23`, to the line `total = 58 - 35` before it."""
    pieces, subject = [], None
    for line in filter(None, map(str.strip, text.split("\n"))):
        name, sign, value = line.partition("=")
        if sign and name.strip() in ("", subject):
            pieces.append(f" ={value}")
        else:
            pieces.append(f"\n{line}")
            subject = name.strip() if sign else None
    return "".join(pieces)


def derive(numbers: Sequence[float], answer: float) -> Derivation | None:
    """Reach an answer by adding everything up, or in at most two operations."""
    if len(numbers) > 1 and close(sum(numbers), answer):
        return Derivation("+" * min(len(numbers) - 1, 2), len(numbers))
    operands = list(enumerate(numbers[-MOST_OPERANDS:]))
    results = [
        (value, sign, first, second)
        for (first, a), (second, b) in combinations(operands, 2)
        for sign, value in _results(a, b)
    ]
    for value, sign, _, _ in results:
        if close(value, answer):
            return Derivation(sign, 2)
    if len(operands) > 2 and answer:
        # Undoing the second operation makes this a look-up instead of a search.
        needed = {
            round(value * 1000): (last, third)
            for third, c in operands
            if c
            for last, value in (
                ("+", answer - c), ("-", answer + c), ("-", c - answer),
                ("*", answer / c), ("/", answer * c), ("/", c / answer),
            )
            if abs(value) < 1e15
        }  # fmt: skip
        for value, sign, first, second in results:
            found = needed.get(round(value * 1000))
            if found and found[1] not in (first, second):
                return Derivation(sign + found[0], 3)
    return Derivation("", 1) if any(close(each, answer) for each in numbers) else None


def _results(a: float, b: float) -> list[tuple[str, float]]:
    results = [("+", a + b), ("-", abs(a - b)), ("*", a * b)]
    return [*results, ("/", a / b), ("/", b / a)] if a and b else results


def in_symbols(text: str) -> str:
    for sign, symbol in SIGNS.items():
        text = text.replace(sign, symbol)
    for pattern, replacement in SPELLINGS:
        text = pattern.sub(replacement, text)
    return text


def _value(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(value=int() as number):
            return Fraction(number)
        case ast.Constant(value=float() as decimal):
            return Fraction(repr(decimal))
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand)
        case ast.BinOp(left=left, op=ast.Pow(), right=right):
            return _power(_value(left), _value(right))
        case ast.BinOp(left=left, op=sign, right=right):
            return OPERATORS[type(sign)](_value(left), _value(right))
    raise ValueError("not arithmetic")


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if exponent.denominator != 1:
        return Fraction(math.pow(base, exponent))
    if max(abs(base.numerator), base.denominator).bit_length() * abs(exponent) > MOST_BITS:
        raise OverflowError("too large a power")
    return base**exponent.numerator
