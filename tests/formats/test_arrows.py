import pytest

from softcount.formats import arrows


@pytest.mark.parametrize("comment", ["plain", "we think, c", "c; d", "b -> c", 'a "cause'])
@pytest.mark.parametrize("text", ["a -> b # %s", "a -> b\n  # %s", '# %s\na -> "b" # too'])
def test_a_comment_runs_to_the_end_of_its_line(text, comment):
    assert arrows.parse(text % comment) == {"a": [], "b": ["a"]}


def test_a_mark_within_a_name_begins_no_comment():
    assert arrows.parse('item#1 -> "item #2"') == {"item#1": [], "item #2": ["item#1"]}
