"""Bytes become the text that was saved, however short the file is."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vecsched import InvalidInput
from vecsched._text import decode

FILES = [
    "{}: 1\n",
    "queues:\n  - name: a # {}\n",
    "id,submit,runtime\n{},0,1\n",
    "id,submit,runtime\n" + "job,0,1\n" * 60 + "{},0,1\n",
]
WORDS = ["Zürich", "São Paulo", "“prod”", "€5", "naïve – ok", "20°C", "œuvre", "café…", "é", "µs"]
# Latin letters, Greek and Cyrillic, punctuation and currencies, arrows and mathematics, Chinese, and emoji.
BLOCKS = [
    (0xA0, 0x180),
    (0x391, 0x450),
    (0x2010, 0x20C0),
    (0x2190, 0x2300),
    (0x4E00, 0x4E40),
    (0x1F600, 0x1F640),
]


def misread(texts, encoding):
    return [text for text in texts if decode(text.encode(encoding), "f") != text]


@pytest.mark.parametrize("file", FILES, ids=range(len(FILES)))
def test_utf8_with_one_symbol_is_never_taken_for_a_code_page(file):
    assert misread((file.format(chr(code)) for block in BLOCKS for code in range(*block)), "utf-8") == []


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_any_utf8_is_read_rightly_or_refused(text):
    try:
        assert decode(text.encode(), "f") == text
    except InvalidInput:
        assert not text.replace("\n", "").replace("\t", "").isprintable()


@pytest.mark.parametrize(
    "text",
    ["", "a", "é", "# coding: latin-1\nname: é\n", '<meta charset="cp1252">é', "+AGE-: 1\n", "~{ab~}: 1\n"],
)
def test_utf8_that_hints_at_another_encoding_is_still_utf8(text):
    assert decode(text.encode(), "f") == text


@pytest.mark.parametrize("file", FILES, ids=range(len(FILES)))
def test_every_character_of_windows_1252_is_read(file):
    characters = bytes(range(128, 256)).decode("cp1252", "ignore")
    assert misread(map(file.format, [*characters, *WORDS]), "cp1252") == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_the_other_forms_of_unicode_are_read(encoding):
    assert misread((file.format(word) for file in FILES for word in [*WORDS, "东京", "🚀"]), encoding) == []


def test_a_short_file_with_a_control_character_is_refused_and_not_taken_for_utf16():
    with pytest.raises(InvalidInput, match="^f: .* holds control characters"):
        decode(b"queues: \x07\n", "f")


def test_a_file_that_mixes_encodings_is_read_wholly_as_windows_1252():
    assert decode("Zürich\n".encode() + "Évry\n".encode("cp1252"), "f") == "ZÃ¼rich\nÉvry\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_cut_inside_a_character_is_refused_with_its_line(encoding):
    with pytest.raises(InvalidInput, match="^f:2: the text is damaged, cut off"):
        decode("Zürich\ncafé".encode(encoding)[:-1], "f")
