from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idpr.events import Content
from idpr.narration import Narrator, split


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("<think>a</think>\n\nb", ("a", "b")),
        ("a</think>b", ("a", "b")),
        ("<think>unfinished", ("unfinished", "")),
        ("1 < 2", ("", "1 < 2")),
    ],
)
def test_split(text, parts):
    assert split(text) == parts


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["<think>a < b</think>\nc d", " <think>x</thi", "<th", "<b>plain</b>", ""]),
    st.lists(st.integers(0, 30), max_size=8),
    st.booleans(),
)
def test_streamed_content_adds_up_to_the_final_text_however_it_is_cut(text, cuts, hold):
    narrator, edges, events = Narrator(hold), [0, *sorted(cuts), 99], []
    for tokens, (start, end) in enumerate(pairwise(edges), 1):
        events += narrator.feed(text[start:end], tokens)
    assert not hold or not any(isinstance(event, Content) for event in events)
    events += narrator.finish(split(text)[1], 1)
    assert "".join(event.text for event in events if isinstance(event, Content)) == split(text)[1]
