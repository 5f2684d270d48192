import emoji
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_builder import Options
from data_builder.cleaning import Cleaner, comparable, unescape
from data_builder.emojis import MOJITALK, emoji_name, find_emoji, strip_emoji
from data_builder.readers.dailydialog import detokenize

HEART = "❤\ufe0f"
QUICK = settings(derandomize=True, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("thanks ❤", [HEART]),
        ("thanks ❤\ufe0f", [HEART]),
        ("thanks ❤\ufe0f\ufe0f", [HEART]),
        ("👍🏽👍", ["👍", "👍"]),
        ("💁\u200d♀\ufe0f and 💁🏿\u200d♂", ["💁", "💁"]),
        ("❤\ufe0f\u200d🔥", ["❤\ufe0f\u200d🔥"]),
        ("❤\u200d🔥", ["❤\ufe0f\u200d🔥"]),
        ("😂\u200d😭", ["😂", "😭"]),
        ("🇫🇷🇩🇪", ["🇫🇷", "🇩🇪"]),
        ("take 1\ufe0f\u20e3 or 2", ["1\ufe0f\u20e3"]),
        ("café 你好 #1", []),
    ],
)
def test_emoji_are_found_under_one_name(text, names):
    assert list(find_emoji(text)) == names


def test_every_emoji_of_the_library_is_one_emoji_and_strips_to_nothing():
    for form, data in emoji.EMOJI_DATA.items():
        assert strip_emoji(f"a{form}b {form}") == "a b", ascii(form)
        if data["status"] != emoji.STATUS["component"]:
            (name,) = find_emoji(f"a{form}b")
            assert emoji.EMOJI_DATA[name]["status"] == emoji.STATUS["fully_qualified"]
            assert emoji_name(name) == name


def test_mojitalk_has_64_emoji():
    assert len(set(find_emoji(MOJITALK))) == 64


@QUICK
@given(st.text(st.sampled_from("a .❤👍💁♀🔥🏽\ufe0f\u200d"), max_size=12))
def test_stripping_leaves_no_part_of_an_emoji(text):
    stripped = strip_emoji("👍" + text.replace("\u200d", "❤\u200d"))
    assert set(stripped) <= set("a .")
    assert stripped.count("a") == text.count("a")


def test_stripping_closes_the_gap_and_spares_the_joiners_of_a_script():
    assert strip_emoji("it is here 🙄 🙄. Got😂it") == "it is here. Got it"
    assert strip_emoji("ශ්\u200dරී 😂") == "ශ්\u200dරී"


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("tea &amp; cake &lt;3", "tea & cake <3"),
        ("rock&notes &#128514;", "rock&notes 😂"),
        ("@sam_k wow!@Jo mail a@b.org", "wow! mail [email]"),
        ("hi <@U012AB> and @mary-jane.", "hi and ."),
        ("soooooo good!!!!!! 1000000", "sooo good!!! 1000000"),
        (HEART * 5, HEART * 3),
        ("#tbt we are #1 in C# #a#b", "we are #1 in C#"),
        ("see https://x.org/@me?a=1#top, WWW.x.org or pic.twitter.com/abc😂", "see [link], [link] or [link]😂"),
        ("and/or 1/2 awww.", "and/or 1/2 awww."),
        ("so good \ud83d", "so good"),
        ("\x1b[32mtwo\x1b[0m\r\n\tlines\0", "two lines"),
        ("cafe\u0301", "café"),
    ],
)
def test_cleaning(text, cleaned):
    assert Cleaner(Options())(unescape(text)) == cleaned


def test_kept_links_are_not_cleaned_like_prose():
    text = "https://x.org/aaaaa/@me#top a@b.org"
    assert Cleaner(Options(keep_links=True))(f"@sam {text}") == text


def test_column_labelled_text_keeps_its_hashtags_and_repeats_but_not_its_mentions():
    assert Cleaner(Options(labels_from="column"))("@sam soooooo #tired") == "soooooo #tired"


@QUICK
@given(st.text(st.characters() | st.sampled_from("@#&;/. \n\ud83d")))
def test_any_text_comes_out_on_one_line_as_valid_unicode(text):
    cleaned = Cleaner(Options())(unescape(text))
    assert cleaned.encode().decode() == " ".join(cleaned.split())


def test_comparison_ignores_case_and_punctuation_only():
    assert comparable("I’m FINE, thanks!") == comparable("i'm fine thanks")
    assert len({comparable(text) for text in ("你好", "再见", "?", "!", "2 cats", "3 cats")}) == 6


@pytest.mark.parametrize(
    ("spaced", "plain"),
    [
        (" I ’ m fine . ", "I'm fine."),
        ("Good.Let ' s go , I ’ Ve $ 2,699 . 00 ( or so ) !", "Good. Let's go, I've $2,699.00 (or so)!"),
        ("He said \" no \" to ' Jaws ' at 8: 30 .", "He said \"no\" to 'Jaws' at 8:30."),
        ("My parents ’ house is on Stars.com", "My parents' house is on Stars.com"),
    ],
)
def test_dailydialog_spacing_is_undone(spaced, plain):
    assert detokenize(spaced) == plain
