import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from f5bench import testsets
from f5bench.core import InputError
from f5bench.core.settings.evaluation import TestSetSpec
from f5bench.testsets import lists, recipes
from tests.support import write_tone

FORMS = {
    "pipes": ['a|Hi there.|p.wav|"An open quote', "b|Hi there.|p.wav|Next row."],
    "tabs": ['1-2-3\t2.5\tHi there.\t1-2-4\t4\t"An open quote', "1-2-3\t2.5\tHi there.\t1-2-5\t4\tNext row."],
    "jsonl": [
        json.dumps({"id": name, "text": text, "prompt_audio": "p.wav", "prompt_text": "Hi there."})
        for name, text in (("a", '"An open quote'), ("b", "Next row."))
    ],
}


def read(folder, text):
    (folder / "list.lst").write_bytes(text.encode() if isinstance(text, str) else text)
    return lists.read(folder / "list.lst")


def load(folder, *rows, **options):
    (folder / "list.lst").write_text("\n".join(rows))
    return testsets.load(TestSetSpec(str(folder / "list.lst"), **options))


@given(
    form=st.sampled_from(list(FORMS)),
    mark=st.sampled_from(["", "\ufeff"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    blanks=st.lists(st.sampled_from(["", " ", "\t\t\t", "|||"]), max_size=2),
    trailing=st.integers(0, 2),
)
def test_a_list_reads_the_same_however_it_was_saved(form, mark, ending, blanks, trailing, tmp_path):
    clean = read(tmp_path, "\n".join(FORMS[form]) + "\n")
    assert [case.text.strip() for case in clean] == ['"An open quote', "Next row."]
    first, second = (row + {"pipes": "|", "tabs": "\t", "jsonl": " "}[form] * trailing for row in FORMS[form])
    assert read(tmp_path, mark + ending.join([*blanks, first, *blanks, second, *blanks])) == clean


@given(st.text(alphabet='a1,;|\t{}":-./\\\n\0 ', max_size=30))
def test_any_text_gives_cases_or_a_clear_error(tmp_path, text):
    try:
        cases = read(tmp_path, text)
    except InputError as error:
        assert "list.lst" in str(error)
    else:
        assert all(case.id and "/" not in case.id and case.text for case in cases)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a|Hi.|p.wav|left | right", "line 1: 'right' stands where the recording"),
        ("a|Hi.|p.wav|left | " + "long " * 80, "line 1: 'long .* stands where the recording"),
        ("a|Hi.|p.wav|One\n\nA.wav|Hi.|p.wav|Two", "lines 1 and 3 have the same id"),
        ("a|Hi.|p.wav|One\nb|Hi.|p.wav|", "line 2: .* the text to say, is empty"),
        ("a|Hi.|p.wav|\nb|Hi.|p.wav||", "(?s)line 1: .* is empty.*line 2: .* is empty"),
        ("a|Hi.|p.wav|One\nb|Hi.|p.wav", "line 2: .* only one text"),
        ("a|One|p.wav\nb|Two", "line 2: .* no prompt audio"),
        ('// mine\n{"id": "a", "text": "One"}', "line 1: not JSON"),
        ("a|\x1b[32mOne", "line 1: .* colour codes"),
        ("a|p.wav", "line 1: the file name 'p.wav' stands where the text"),
        ("My list, again\na|Well, yes.|p.wav", "line 2: it is separated by pipes"),
        ("id,prompt_text,prompt_audio,text\na,Hi.,p.wav,", "line 2: no text"),
        ("id,text\na,Well, yes.", "line 2: more fields than the header"),
        ("id,text,speeker\na,One,me", "unknown field 'speeker'"),
        ("id,text,Text\na,One,Two", "names text twice"),
        ("id,prompt_audio\na,p.wav", "no text column"),
        ('id,text\na,"Open\nb,Closed"', "line 2: a quote closes on a later line"),
        ('{"id": "a", "text": NaN}', "line 1: text must be text in double quotes, not NaN"),
        ('{"id": "a", "text": 1.50}', "line 1: text must be text"),
        ('{"id": "a", "text": "One", "speaker": -Infinity}', "line 1: speaker must be text"),
        ('{"id": "a", "text": "One \\ud83d"}', "line 1: text holds .* half of a character"),
        ('{"id": "\\udc00", "text": "One"}', "line 1: id holds .* half of a character"),
        ("\u00e9|One\ne\u0301|Two", "lines 1 and 2 have the same id"),
        ("../a|Hi.|p.wav|One", "no slash"),
        ("a|Hi.|p.wav|...", "no word to score"),
        ("Only a sentence.", "line 1: 1 field"),
        ("1-2-3\t2\tHi\t1-2-4\t4", "5 fields, not LibriSpeech"),
        ('[\n {"id": "a"}\n]', "each line holds one"),
        ('{"id": "a", "txt": "One"}', "choose from id, text"),
        ("a|Hi.|p.wav|" + "x" * 5001, "limit"),
        ("a|Hi.|p.wav|café".encode("cp1252"), "line 1: the text is not UTF-8"),
        ("\n\n", "0 rows"),
    ],
)
def test_a_bad_list_names_its_fault(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@given(
    separator=st.sampled_from(",;|\t"),
    header=st.sampled_from(
        [[], ["id", "prompt_text", "prompt_audio", "text"], ["ID", "Prompt Text", "prompt-audio", "Text"]]
    ),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    text=st.text(alphabet='a ,;|"', max_size=8),
)
def test_a_spreadsheet_reads_alike_with_any_separator(separator, header, quoting, text, tmp_path):
    rows = [["a", "Late, again; so.", "p.wav", 'She said "no", and left.'], ["b", "Hi.", "p.wav", f"x{text}x"]]
    csv.writer(saved := io.StringIO(), delimiter=separator, quoting=quoting).writerows([header, *rows])
    cases = read(tmp_path, saved.getvalue())
    assert [[case.id, case.prompt_text, case.prompt.name, case.text] for case in cases] == rows


@pytest.mark.parametrize(
    ("saved", "texts"),
    [
        ('a|"Hello there."\nb|"Yes," he said, "go."', ['"Hello there."', '"Yes," he said, "go."']),
        ('a|"Hi.|p.wav|Bye."', ['Bye."']),
        ('id|text\na|"Open\nb|Closed"', ['"Open', 'Closed"']),
        ('a,"Open\nb,Next', ['"Open', "Next"]),
        ('a|"left | right"\nb|Next', ["left | right", "Next"]),
        ('id,text\na,"Two\nlines"\nb,Next', ["Two lines", "Next"]),
        ("My list;;\n\n;text;id\n0;Well, yes.;a", ["Well, yes."]),
        ("sep=;\na;One", ["One"]),
        ("id,remarks,text\na,checked,One", ["One"]),
        ('{"id": "a", "text": "One", "duration": NaN}', ["One"]),
        ("a,1|Well; yes.", ["Well; yes."]),
    ],
)
def test_quotes_and_separators_inside_a_text(saved, texts, tmp_path):
    assert [case.text for case in read(tmp_path, saved)] == texts


@pytest.mark.parametrize(
    "row", ["{}|Say this.", "{}\tSay this.\t", "{},Say this.", '{{"id": "{}", "text": "Say this."}}']
)
def test_a_list_needs_no_prompts(row, tmp_path):
    found = load(tmp_path, row.format("a"), row.format("b"))
    assert [(case.speaker, case.text, case.prompt_audio) for case in found.cases] == [
        (name, "Say this.", None) for name in "ab"
    ]
    assert found.prompts == {}


def test_one_prompt_is_one_speaker_however_its_path_is_spelled(tmp_path):
    (tmp_path / "link.wav").symlink_to(prompt := write_tone(tmp_path / "p.wav"))
    paths = ["p.wav", "./p.wav", f"../{tmp_path.name}/p.wav", prompt, "link.wav", "q.wav"]
    cases = read(tmp_path, "\n".join(f"{index}|One|{path}" for index, path in enumerate(paths)))
    assert [case.speaker for case in cases] == ["p.wav"] * 5 + ["q.wav"]
    named_rows = "id,text,prompt_audio,speaker\na,One,p.wav,Ann\nb,Two,p.wav,Bo"
    assert [case.speaker for case in read(tmp_path, named_rows)] == ["Ann", "Bo"]


@pytest.mark.parametrize(
    ("row", "published"),
    [
        ("1-2-3\t2\tHi\t1-2-4\t4\tIt's so.", True),
        ("1-2-3\t2\tHi\t1-2-4\t4\tIt’s so.", False),
        ("common_voice_en_1-common_voice_en_2|Hi|p.wav|It’s so.", True),
        ("a|Hi|p.wav|It's so.", False),
    ],
)
def test_published_rows_are_known_without_their_name(row, published, tmp_path):
    assert read(tmp_path, row)[0].published == published
    assert lists.read(tmp_path / "list.lst", published=True)[0].published


def test_any_white_space_parts_words(tmp_path):
    assert read(tmp_path, "a|Hi\u00a0there.|p.wav|Say\u00a0this.") == read(tmp_path, "a|Hi there.|p.wav|Say this.")


def test_short_seed_rows_and_ids_with_a_suffix(tmp_path):
    recording = write_tone(tmp_path / "wavs" / "a.wav")
    [case] = read(tmp_path, "a.wav|Say this.|prompts\\p.wav")
    assert (case.id, case.text, case.prompt_text, case.recording) == ("a", "Say this.", None, recording)
    assert case.prompt_audio == tmp_path / "prompts" / "p.wav"


def test_every_bad_prompt_is_found_at_once(tmp_path):
    write_tone(tmp_path / "silent.wav", level=0)
    write_tone(tmp_path / "short.wav", 0.1)
    (tmp_path / "text.wav").write_text("no audio")
    with pytest.raises(InputError, match=r"(?s)is silent.*lasts 0.10 s.*cannot be read.*does not exist"):
        load(tmp_path, *(f"{name}|Hi.|{name}.wav|One" for name in ("silent", "short", "text", "absent")))


def test_the_language_is_that_of_the_whole_list(tmp_path):
    german = ["a|Hotel", "b|Der Zug fährt heute später, weil es über Nacht geschneit hat."]
    assert load(tmp_path, *german, limit=1).language == "de"
    assert testsets.language(TestSetSpec(str(tmp_path / "list.lst"), limit=1)) == "de"
    mixed = ["a|请打开wifi", "b|Open it"]
    assert load(tmp_path, *mixed, lang="zh").language == "zh"
    with pytest.raises(InputError, match=r"(?s)list.lst: .*give --lang.*b \(English\)"):
        load(tmp_path, *mixed, limit=1)


def test_digits_alone_are_in_the_language_of_their_prompt(tmp_path):
    write_tone(tmp_path / "p.wav")
    assert load(tmp_path, "a|今天天气很好|p.wav|2024").language == "zh"
    with pytest.raises(InputError, match="give --lang"):
        load(tmp_path, "a|2024")


def test_a_named_set_has_its_own_language():
    assert testsets.language(TestSetSpec("mini", lang="en")) == "en"
    with pytest.raises(InputError, match="mini is in English"):
        testsets.language(TestSetSpec("mini", lang="zh"))


def test_mini_is_complete_only_when_whole():
    whole = testsets.load(TestSetSpec("mini"))
    assert (len(whole.cases), whole.complete, whole.synthetic) == (24, True, True)
    assert not testsets.load(TestSetSpec("mini", limit=23)).complete


def test_only_the_published_rows_are_librispeech_pc(real_data, tmp_path):
    assert recipes.librispeech_pc(real_data).complete
    name = "librispeech_pc_test_clean_cross_sentence.lst"
    (tmp_path / name).write_text((real_data / name).read_text().replace("Bill", "Jill"))
    assert not recipes.librispeech_pc(tmp_path).complete


def test_an_absent_recording_stops_an_evaluation_but_not_the_reading_of_its_list(tmp_path):
    (path := tmp_path / "list.csv").write_text("id,text,recording\na,Good morning to you.,gone.wav\n")
    assert testsets.listed(str(path), None).cases[0].recording == tmp_path / "gone.wav"
    with pytest.raises(InputError, match=r"(?s)recordings do not exist.*gone\.wav"):
        testsets.load(TestSetSpec(str(path)))
