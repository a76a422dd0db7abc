import pytest

from recbole_guesr.cells import spreadsheet_safe


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+1", "-A1()", "-a!b", "@A1", " =A1", "\tx", "\rx", "\uff1dA1"]
)
def test_a_formula_becomes_text(text):
    assert spreadsheet_safe(text) == "'" + text


@pytest.mark.parametrize("text", ["", "007", "-12", "-0.5", "a;b=c", "it's", "-a_B.c-9", "--9e1ONYQuAa"])
def test_other_text_is_unchanged(text):
    assert spreadsheet_safe(text) == text


@pytest.mark.parametrize(
    ("text", "safe"), [("a;=1+1", "a;'=1+1"), ('a\t"@A1', "a\t'\"@A1"), ("-a\n =1", "'-a\n' =1")]
)
def test_a_formula_after_another_separator_becomes_text(text, safe):
    assert spreadsheet_safe(text) == safe
