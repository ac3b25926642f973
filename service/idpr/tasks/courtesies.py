"""Take greetings, thanks and other pleasantries out of a message; they ask for nothing."""

import re
from functools import lru_cache

_NAME = r"(?-i:(?:(?:Mr|Ms|Mrs|Dr)\.? )?[A-Z][A-Za-z'’-]{0,20}(?: [A-Z][A-Za-z'’-]{0,20})?)"
_FRIEND = (
    r"(?:there|all|again|everyone|team|folks|guys|(?:my )?friend|buddy|mate|sir|madam|assistant"
    r"|tutor|teacher|bot)"
)
_HELLO = r"(?:hi+|hello|hey+|hiya|howdy|yo|greetings|good (?:morning|afternoon|evening|day))"
_THANKS = (
    r"(?:(?:many |big )?thanks|thank (?:you|u)|thx|tia|ty|cheers)"
    r"(?: (?:so much|very much|a (?:lot|bunch|million|ton)|again|kindly|in advance"
    r"|for (?:(?:all )?(?:your|the|any) (?:help|time|assistance|patience)|helping(?: me)?(?: out)?"
    r"|asking|that|everything))){0,3}"
)
_THING = (
    r"(?:this|that|it|something|(?:the following)|(?:this|the following|an?|another|one more|my"
    r"|some)(?: (?:quick|little|small|simple|short|maths?|word|homework|arithmetic)){0,3}"
    r" (?:one|questions?|problems?|homework|maths?))"
)
_I_AM = r"(?:i['’]?m|i am)"
_COULD_YOU = r"(?:can|could|would|will) (?:you|u|someone|anyone)"
_PLEASANTRIES = (
    rf"(?:{_HELLO}|{_THANKS}|dear)(?:,? {_FRIEND}| {_NAME})?",
    r"morning(?=[!,] )|(?:good ?)?bye|see you(?: later| soon)?|take care|nice to meet you|welcome",
    r"have a (?:nice|good|great|lovely|wonderful) (?:day|one|evening|weekend)",
    r"(?:i )?hope (?:you['’]?re|you are|all is|this finds you)(?: doing)? (?:well|good|ok(?:ay)?)",
    r"(?:i )?hope (?:you['’]?re|you are) having a \w+ (?:day|week)|(?:i )?hope you can help",
    r"how(?: are you|['’]s it going| is it going)(?: doing)?(?: today)?|what['’]?s up|and you",
    r"(?:i(?:['’]d| would)? )?(?:really |greatly )?appreciate (?:it|this|(?:your|the|any) help)",
    r"(?:much|greatly|any help(?: is| would be)?(?: much| greatly)?) appreciated",
    r"(?:sorry|apologies)(?: (?:to bother|for bothering) you(?: again)?)?|excuse me|pardon me",
    r"if you (?:don['’]?t mind|can|could|would)|when you (?:have|get) a (?:moment|minute|chance)",
    r"ok(?:ay)?|alright|great|perfect|awesome|cool|got it|sure(?: thing)?|of course|certainly",
    r"absolutely|that (?:helps|helped|was helpful)|you['’]?re (?:the best|a lifesaver|a star)",
    r"(?:just )?(?:a )?(?:quick|another|one more|next) (?:maths? )?(?:question|one)(?: for you)?",
    rf"(?:i have|i['’]ve got|i got|here['’]?s|here is) {_THING}(?: for you)?",
    rf"(?:can|may) i ask(?: you)? {_THING}|(?:{_COULD_YOU} )?(?:solve|answer) {_THING}(?: for me)?",
    rf"(?:{_COULD_YOU} help(?: me)?(?: out)?|i need(?: some| your)? help)"
    rf"(?: (?:with|solve) {_THING})?",
    rf"help(?: me)? (?:with|solve) {_THING}|my name is {_NAME}|sent from my \w+",
    # What an assistant says in return.
    r"(?:how|what) (?:can|may) i (?:help|assist|do for)(?: you)?(?: with)?(?: today)?",
    r"(?:you['’]?re|you are)(?: very| most)? welcome|no problem|my pleasure|any ?time|go ahead",
    rf"(?:{_I_AM} |i['’]d be )?(?:happy|glad|here|ready) to (?:help|assist)(?: you)?",
    rf"{_I_AM}(?: doing)? (?:well|fine|good|great)|ask away|glad (?:i could help|it helped)",
    r"(?:is there )?anything else(?: (?:i can|can i) (?:help|assist)(?: you)? with)?(?: today)?",
    r"what(?:['’]s| is) (?:your|the) (?:question|problem)|let me know if you need anything else",
    r"what (?:would you like|do you (?:need|want)) (?:to (?:know|ask|solve)|help with)(?: today)?",
)
_EMOJI = re.compile(r"[\u263a\u2728\u2764\ufe0f\U0001f300-\U0001faff]|[:;](?<!\S.)-?[)D](?!\S)")
_CLAUSE_END = r" ?(?:[.!?,;:…]+(?!\d)|[-–—](?= )|(?=\n)|$)"
# A pleasantry is a clause by itself: "Thanks to a sale, ..." is none.
_CLAUSE = re.compile(
    rf"(?:and )?\(?(?:{'|'.join(_PLEASANTRIES)})(?:{_CLAUSE_END}|\))\)? {{0,4}}", re.IGNORECASE
)
_BEFORE_CLAUSE = re.compile(r"[\n!?.,;:](?:(?<=[^\n]) |(?<=[\n!?]))")
_PLEASE = re.compile(
    r"(?<!\bto )\b(?:please(?: help(?: me)?(?=[.!:,\n]|$))?|pl[sz]|kindly)\b", re.IGNORECASE
)
_SIGN_OFF = re.compile(
    rf"(?:(?<=\n)|(?<=[.!?] ))(?:(?:{_THANKS}|(?:(?:best|kind|warm) )?(?:regards|wishes)|best"
    rf"|all the best|sincerely|yours(?: truly| sincerely)?)[,!.]?\s{{1,4}}(?:- ?)?{_NAME}"
    rf"|(?:(?:best|kind|warm) )?regards|best wishes|(?:--|[–—]) ?{_NAME})[.!,]?\Z",
    re.IGNORECASE,
)
_OPENING_HELLO = re.compile(rf"^{_HELLO}(?: {_FRIEND})? ", re.IGNORECASE)
_CLOSING_THANKS = re.compile(rf" (?:and )?{_THANKS}[.!]*(?=\??\Z)", re.IGNORECASE)
_INDIRECT_ASK = re.compile(
    r"\b(?<![a-z] )"  # "How many will you find?" asks directly
    rf"(?:{_COULD_YOU} (?:help me )?(?=calculate|compute|find|work out|figure out|solve)"
    rf"|(?:(?:{_COULD_YOU} )?(?:tell me|let me know)|do you know|i(?:['’]d| would) like to know"
    r"|i (?:want|need) to know|i was wondering),? (?=how (?:many|much|long|old|far)|what\b))",
    re.IGNORECASE,
)
_ENDING_CHARS = 120


@lru_cache(maxsize=32)  # familiarity and the evidence both ask
def without_courtesies(text: str) -> str:
    """Give what a message asks or tells; "" if it is nothing but pleasantries."""
    text = _EMOJI.sub("", text.replace("\r\n", "\n")).strip()
    lower = text.lower()  # looking for a word first spares most messages the patterns
    if not text.endswith("?"):
        text = _without_ending(text, _SIGN_OFF)
    if any(word in lower for word in ("please", "pls", "plz", "kindly")):
        text = _without_please(text)
    shorter = _without_clauses(text).strip()
    shorter = _without_ending(_OPENING_HELLO.sub("", shorter), _CLOSING_THANKS)
    if shorter != text:
        text = _without_clauses(shorter)
    if any(word in lower for word in ("you", " u ", "one ", "tell me", "know", "wondering")):
        text = _INDIRECT_ASK.sub("", text)
    text = text.strip().rstrip(",")
    return text if any(map(str.isalnum, text)) else ""


def _without_clauses(text: str) -> str:
    kept, end = [], 0
    for start in (0, *(mark.end() for mark in _BEFORE_CLAUSE.finditer(text))):
        found = _CLAUSE.match(text, start) if start >= end else None
        if found:
            kept.append(text[end:start])
            end = found.end()
    return "".join(kept) + text[end:]


def _without_ending(text: str, ending: re.Pattern[str]) -> str:
    found = ending.search(text, max(len(text) - _ENDING_CHARS, 0))
    return (text[: found.start()] + text[found.end() :]).rstrip() if found else text


def _without_please(text: str) -> str:
    """Join the words around each "please" as they would stand without it."""
    kept, *rest = _PLEASE.split(text)
    parts = [kept]
    for part in rest:
        before = parts.pop().rstrip(" ,")
        after = part.lstrip(" ,")
        if not before or before.endswith((".", "!", "?", "\n")):
            after = after.lstrip(".!?: ")
        space = " " if before[-1:].strip() and after[:1] not in ".!?:\n" else ""
        parts += [before, space, after] if after else [before]
    return "".join(parts)
