import pytest

from crosswire.protocol import WireError, jsonio


def test_big_integers_stay_exact():
    text = b'{"id":123456789012345678901234567890}'
    assert jsonio.dumps(jsonio.loads(text)) == text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r'"a\ud83d"', "a\ufffd"),
        (r'"\uDE00 \ud83d\ude00"', "\ufffd 😀"),
        (r'"\ud83d\ud83d\ude00"', "\ufffd😀"),
        (r'"\\ud83d \ud83d\n"', "\\ud83d \ufffd\n"),
    ],
)
def test_half_of_a_surrogate_pair_becomes_the_replacement_character(text, value):
    assert jsonio.loads(text) == value


def test_a_payload_from_another_parser_loses_its_lone_surrogates():
    assert jsonio.without_lone_surrogates({"a": ["\ud83d", "😀"]}) == {"a": ["\ufffd", "😀"]}


def test_every_beginning_of_an_object_is_known_to_be_unfinished():
    text = r'{"a": [-1.5e3, true, null], "b": "\n\ud83d\ude00"}'
    for end in range(len(text)):
        with pytest.raises(jsonio.UnfinishedJson):
            jsonio.loads(text[:end])


@pytest.mark.parametrize("text", [b'{"secret": NaN}', b'{"secret"}', b'"secret\xff"', b'"secret" 1', b"[" * 100_000])
def test_garbage_is_an_error_that_does_not_quote_it(text):
    with pytest.raises(WireError) as raised:
        jsonio.loads(text)
    assert not isinstance(raised.value, jsonio.UnfinishedJson)
    assert "secret" not in str(raised.value)
