import pytest
from hypothesis import given
from hypothesis import strategies as st

from idpr.tasks.structured.mentions import LONGEST_PIECE, MOST_SEARCHES, Mentions, figures_in
from idpr.tasks.words import stems, words_in

PIECES = (
    *("paris", "parish", "s", "a", "days", "é", "’", "_", " ", " ", "\n", ",", "."),
    *("3", "007", "1,000", ".5", "٣", "x" * LONGEST_PIECE),
)
texts = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)


@given(texts, texts)
def test_a_search_finds_what_reading_the_whole_text_would(text, other):
    mentions = Mentions(text)
    for word in words_in(f"{other} {text}"):
        [stem] = stems([word])
        assert mentions.has_word(word) == (word in words_in(text))
        assert mentions.has_stem(stem) == (stem in stems(words_in(text)))
    for number in figures_in(f"{other} {text}"):
        assert mentions.has_figure(number) == (number in figures_in(text))


@pytest.mark.parametrize("decoys", [MOST_SEARCHES - 1, MOST_SEARCHES, MOST_SEARCHES + 1])
def test_a_word_is_found_behind_any_number_of_longer_ones(decoys):
    assert Mentions("cat" + " scatter" * decoys).has_word("cat")
    assert not Mentions("dog" + " scatter" * decoys).has_word("cat")
