"""Learn which strings in a caller's text are control tokens of the server's model."""

import re
from itertools import islice

from idpr.errors import BadInput, TooLong
from idpr.workers.control_tokens import caller_texts
from idpr.workers.protocol import Request
from idpr.workers.remote.discovery import ServedModel
from idpr.workers.remote.engines.dialect import Fetch
from idpr.workers.remote.faults import PASSING, Fault

CAPACITY = 8192  # strings whose answer is kept
BATCH = 2048  # strings in one question to the tokenizer

# What may be one, after a character without which a text need not be searched. Each shape is sought
# apart, as a string of one may lie within another's, and a fixed start is far quicker to seek.
_SHAPES = (
    (">", re.compile(r"<(?:[|｜]|/?[^\W\d])[^<>\s]{0,60}>")),  # <|im_end|>, </think>, <s>
    ("]", re.compile(r"\[/?[A-Za-z][A-Z_]{2,30}\]")),  # [INST], [gMASK]
    ("~", re.compile(r"\]~!?b[\[\]]")),  # MiniMax's, as is the next
    ("~", re.compile(r"\[e~\[")),
)
_UNMISTAKABLE = re.compile(r"<[|｜].+[|｜]>")
# Some vocabularies have tokens for these, which mean what they mean in any web page.
_HTML = re.compile(
    r"</?(?:[abiup]|h\d|t[dhr]|br|em|[ou]l|li|su[bp]|div|img|span|code|html|body|table|caption"
    r"|thead|tbody|tfoot|strong|blockquote|iframe|footer)>"
)


class Vocabulary:
    """Asks the server's tokenizer once for each string; without one, goes by the shape."""

    def __init__(self, ask: Fetch) -> None:
        self._ask = ask
        self._is_token: dict[str, bool] = {}
        self._has_route = True

    async def control_tokens(self, served: ServedModel, request: Request) -> frozenset[str]:
        """Give the control tokens that the caller's text holds."""
        text = "\n".join(caller_texts(request))
        found = {each for sign, shape in _SHAPES if sign in text for each in shape.findall(text)}
        if not found:
            return frozenset()
        if 0 < served.engine.context < len(found):
            raise TooLong("The prompt leaves no room for a reply in the model's context.")
        tokens = {each for each in found if self._is_token.get(each)}
        new = [each for each in found if each not in self._is_token and not _HTML.fullmatch(each)]
        for start in range(0, len(new), BATCH):
            tokens |= await self._learn(served, new[start : start + BATCH])
        return frozenset(tokens)

    async def _learn(self, served: ServedModel, strings: list[str]) -> set[str]:
        if served.dialect.single_tokens and self._has_route:
            try:
                tokens = await served.dialect.single_tokens(self._ask, served.name, strings)
            except Fault as fault:
                self._has_route = fault.kind in PASSING
            except BadInput:
                pass
            else:
                self._keep({each: each in tokens for each in strings})
                return tokens
        return set(filter(_UNMISTAKABLE.fullmatch, strings))

    def _keep(self, answers: dict[str, bool]) -> None:
        self._is_token |= answers
        for oldest in list(islice(self._is_token, max(len(self._is_token) - CAPACITY, 0))):
            del self._is_token[oldest]
