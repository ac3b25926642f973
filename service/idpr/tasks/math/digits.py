"""How sure a model was of a draft's numbers; doubt about its wording tells much less."""

import math

from idpr.records import Reply
from idpr.tasks.certainty import nines


def digit_confidence(reply: Reply) -> dict[str, float]:
    """Give nothing for a draft without digits, and NaN for what the worker did not report."""
    places = reply.digit_tokens
    if places == ():
        return {}
    evidence = dict.fromkeys(
        ("digit_certainty", "mean_digit_margin", "weakest_digit_margin"), math.nan
    )
    if places and reply.logprobs:
        evidence["digit_certainty"] = nines(sum(reply.logprobs[place] for place in places))
    if places and reply.margins:
        margins = [reply.margins[place] for place in places]
        evidence["mean_digit_margin"] = sum(margins) / len(margins)
        evidence["weakest_digit_margin"] = min(margins)
    return evidence
