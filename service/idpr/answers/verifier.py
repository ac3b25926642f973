"""The child process: for each JSON pair on its input it writes "?", then "1" or "0".

It ends with its input, and the kernel ends it when one pair takes too much time or memory, so it
cannot outlive a parent that was killed.
"""

import json
import signal
import sys
from contextlib import suppress
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, parse, verify

CPU_SECONDS = 2.0
MEMORY_BYTES = 1 << 30
MAX_EXPONENT = 100_000


def equal(a: str, b: str) -> bool:
    x, y = _parse(a), _parse(b)
    if x is None or y is None or _is_huge(x) or _is_huge(y):
        return False
    if isinstance(x, sympy.Eq) != isinstance(y, sympy.Eq):
        # math-verify would take the 0 of "2x + y = 0" for the answer.
        equation = x if isinstance(x, sympy.Eq) else y
        if equation.free_symbols:
            return False
    if _differ(x, y):
        return False
    return any(
        verify(gold, other, timeout_seconds=None, allow_set_relation_comp=True)
        for gold, other in ((x, y), (y, x))
    )


def _parse(latex: str) -> Any:
    found = parse(
        f"\\boxed{{{latex}}}",
        [LatexExtractionConfig(boxed_match_priority=0)],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=None,
    )
    return found[0] if found else None


def _is_huge(expression: Any) -> bool:
    """Find a power tower from the inside out, before anything works it out."""
    for node in sympy.postorder_traversal(expression):
        if isinstance(node, sympy.Pow | sympy.factorial):
            size = node.args[-1]
            if size.is_number and size.is_finite is not False and abs(size.evalf(5)) > MAX_EXPONENT:
                return True
    return False


def _differ(x: Any, y: Any) -> bool:
    """Show a difference that math-verify misses because it rounds whatever is small to zero."""
    if isinstance(x, sympy.MatrixBase) and isinstance(y, sympy.MatrixBase):
        return len(x) != len(y) or any(map(_differ, x, y))
    if not (isinstance(x, sympy.Expr) and isinstance(y, sympy.Expr)):
        return False
    if x.has(sympy.UnevaluatedExpr) or y.has(sympy.UnevaluatedExpr):  # a percentage
        return False
    symbols = sorted(x.free_symbols | y.free_symbols, key=str)
    point = {symbol: sympy.Rational(7 + 4 * at, 17) for at, symbol in enumerate(symbols)}
    p, q = x.evalf(50, subs=point), y.evalf(50, subs=point)
    if not all(value.is_number and value.is_finite for value in (p, q)):
        return False
    if any(part.is_Float and part._prec < 20 for value in (p, q) for part in value.as_real_imag()):
        return False  # cancellation left no digits to judge by
    tolerance = 1e-4 if x.has(sympy.Float) or y.has(sympy.Float) else 1e-40
    return bool(abs(p - q) > tolerance * max(abs(p), abs(q)))


def _limit_time(seconds: float) -> None:
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, seconds)  # the signal's default action is to kill


def _limit_memory() -> None:
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # a lower limit is already in force
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))


def main() -> None:
    _limit_memory()
    replies, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        print("?", end="", file=replies, flush=True)
        _limit_time(CPU_SECONDS)
        try:
            verdict = equal(*json.loads(line))
        except Exception:  # sympy raises every kind of error on nonsense
            verdict = False
        _limit_time(0)
        print(int(verdict), end="", file=replies, flush=True)


if __name__ == "__main__":
    main()
