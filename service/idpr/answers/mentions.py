"""Tell a number that a sentence only mentions, by the words before it."""

import re

# What comes before a number that names something, and is no quantity.
_LABEL = re.compile(
    r"(?:\b(?:sections?|clauses?|articles?|paragraphs?|rules?|polic(?:y|ies)|appendix|exhibit"
    r"|figure|theorem|lemma|version|error|code|id|ticket|order|invoice|priority|category|tier"
    r"|option|question|problem|port|python|confidence|severity)"
    r"(?: no\.| number)?:? |[#§] ?|[a-z]-)$",
    re.IGNORECASE,
)
_COUNTED = re.compile(r"[\d.,]*\d (?!(?:is|was|has|as|this|does|says|applies|states)\b)[a-z]+s\b")
# The same where no working makes a result of the number: "Apollo 11", "room 12", "at 5".
_PLACE = re.compile(
    r"(?:\b(?:page|line|room|chapter|level|table|item|number|gate|at|by|until)"
    r"|\w (?-i:[A-Z][a-z]+)) $",
    re.IGNORECASE,
)
KINDS_OF_TEXT = (
    r"(?:poem|haiku|limerick|sonnet|verse|rhyme|song|rap|story|stories|tale|fable|essay|article"
    r"|post|letter|email|joke|riddle|book|novel|film|movie|paragraph|summary|script|slogan|tweet)s?"
)
# What comes before a number in the subject or the name of a text: "a poem about 3 cats".
_SUBJECT = re.compile(
    rf"\b(?:(?:{KINDS_OF_TEXT}|(?:talk|chat|writ|dream|learn|sing|ask|worr)\w*|wrote|spoke|sang"
    r"|tells?|told|question)(?: (?:for )?(?:you|me|us))? about"
    rf"|{KINDS_OF_TEXT} (?:of|featuring|starring|called|named)|regarding|concerning|(?:en)?titled"
    r"|top|(?:here|below)(?: is| are|['’]s)(?: an?| my)?)"
    r"(?: (?:the|my|your|his|her|our|their))? [\"'“‘*]{0,2}$",
    re.IGNORECASE,
)
# What comes before a number that only restates the question: "in 3 days", "after giving 27".
_CIRCUMSTANCE = re.compile(
    r"(?:\b(?:in|for|over|per|among|between|from|on|during|within|across|each|every|all|the|than"
    r"|(?<!total )(?<!sum )(?<!profit )(?<!average )(?<!cost )of|(?<!left )with"
    r"|to (?!be |pay |have )[a-z]+|day|week|step)"
    r"(?: (?:the|his|her|their|a|all|those|these))? "
    r"|\b(?:after|before|because|since|if|when|while|given|assuming)\b(?:(?! is )[^,;:])*"
    r"|\([^()]*)$",
    re.IGNORECASE,
)
# What comes before a number that is denied, or is one of two guesses.
_NOT_ASSERTED = re.compile(
    r"(?:(?:\bnot|n['’]t|\bcannot)(?: be| equal(?: to)?)?|\brather than|\binstead of"
    r"|\b(?:n?either|either \S+(?: \w+)? or|nor)) \**$",
    re.IGNORECASE,
)


def names_something(line: str, at: int, strict: bool) -> bool:
    """Tell "section 4" from a quantity, such as that in "they order 4 pizzas"."""
    if strict and _SUBJECT.search(line, max(at - 40, 0), at):
        return True
    if not line[at].isdigit() or _COUNTED.match(line, at):
        return False
    start = max(at - 24, 0)
    return bool(_LABEL.search(line, start, at) or (strict and _PLACE.search(line, start, at)))


def is_denied(line: str, at: int) -> bool:
    return _NOT_ASSERTED.search(line, max(at - 40, 0), at) is not None


def is_circumstance(line: str, at: int, start: int) -> bool:
    """Look back no further than `start`, where the sentence's result begins."""
    return _CIRCUMSTANCE.search(line, max(start, at - 80), at) is not None
