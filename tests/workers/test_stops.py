from hypothesis import given, settings
from hypothesis import strategies as st

from idpr.workers.stops import StopFilter

TEXT = st.text("ab", max_size=5)


@settings(derandomize=True, deadline=None)
@given(st.lists(TEXT, max_size=6), TEXT.filter(bool))
def test_pieces_are_cut_where_the_whole_text_would_be(pieces, stop):
    stops, whole = StopFilter([stop]), "".join(pieces)
    assert "".join(map(stops.feed, pieces)) + stops.flush() == whole.partition(stop)[0]
    assert stops.stopped == (stop in whole)
