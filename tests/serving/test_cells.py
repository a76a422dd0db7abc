import pytest

from recbole_guesr.cells import spreadsheet_safe


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+1", "-A1()", "-a!b", "-a\n=1", "@A1", " =A1", "\tx", "\rx", "\uff1dA1"]
)
def test_a_formula_becomes_text(text):
    assert spreadsheet_safe(text) == "'" + text


@pytest.mark.parametrize("text", ["", "007", "-12", "-0.5", "a=b", "it's", "-a_B.c-9", "--9e1ONYQuAa"])
def test_other_text_is_unchanged(text):
    assert spreadsheet_safe(text) == text
