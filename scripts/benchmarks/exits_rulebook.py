"""Pair BANKING77 queries with written rules, so that a query's label depends on its rule."""

import itertools
import random

TOPICS = {
    "card_arrival": "card delivery",
    "exchange_rate": "exchange rates",
    "lost_or_stolen_phone": "a lost phone",
    "terminate_account": "closing an account",
    "request_refund": "refunds",
    "change_pin": "changing a PIN",
    "age_limit": "age limits",
    "top_up_failed": "failed top-ups",
}
# A template is a wording for one clause, and the order of the two clauses.
TRAINING_CLAUSES = [
    "{Verb} messages about {topic}.",
    "{Verb} any question on {topic}.",
    "Please {verb} requests concerning {topic}.",
    "You must {verb} anything related to {topic}.",
    "Always {verb} queries that mention {topic}.",
    "We {verb} texts regarding {topic}.",
    "Messages about {topic} are {done}.",
    "Questions on {topic} must be {done}.",
    "Anything to do with {topic} gets {done}.",
    "If it is about {topic}, {verb} it.",
    "When someone asks about {topic}, {verb} them.",
    "For {topic}, the action is {verb}.",
]
TEST_CLAUSES = [
    "{Verb} whatever deals with {topic}.",
    "Our policy is to {verb} enquiries involving {topic}.",
    "Tickets that raise {topic} should be {done}.",
    "Where a customer writes about {topic}, {verb} the message.",
]
PAIRS = list(itertools.permutations(TOPICS, 2))


def rule(clause: str, allowed: str, blocked: str, allow_first: bool) -> str:
    parts = [
        clause.format(Verb=verb.title(), verb=verb, done=f"{verb}ed", topic=TOPICS[intent])
        for verb, intent in (("allow", allowed), ("block", blocked))
    ]
    return " ".join(parts if allow_first else reversed(parts))


def paired(queries, clauses, pairs_per_clause: int, rounds: int, seed: int):
    """Give each query triples of rules in one wording: it is allowed, blocked and not named.

    The first two rules of a triple hold the same words, with the topics swapped.
    """
    draw = random.Random(seed)
    rulebook = []
    for clause in clauses:
        ring = draw.sample(list(TOPICS), len(TOPICS))  # so that every topic is named
        chosen = [*zip(ring[::2], ring[1::2], strict=True)]
        chosen += draw.sample(PAIRS, pairs_per_clause - len(chosen))
        rulebook.append([(clause, pair, draw.random() < 0.5) for pair in chosen])
    rows = []
    for (text, intent), _ in itertools.product(queries, range(rounds)):
        page = draw.choice(rulebook)
        clause, pair, order = draw.choice([entry for entry in page if intent in entry[1]])
        other = pair[pair[0] == intent]
        rows.append((text, "ALLOW", rule(clause, intent, other, order)))
        rows.append((text, "BLOCK", rule(clause, other, intent, order)))
        clause, pair, order = draw.choice([entry for entry in page if intent not in entry[1]])
        rows.append((text, "IGNORE", rule(clause, *draw.sample(pair, 2), order)))
    return rows
