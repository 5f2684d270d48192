import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from datetime import date, time

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, List, Value
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from data_builder import files
from data_builder.readers.json_stream import JsonStream

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=60),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(max_size=3), values, max_size=3),
    max_leaves=8,
)
TURNS = [("Ann", "I lost my keys", "sadness"), ("Bob", 'Try "the café", then', "neutral"), ("Ann", "Yes!", "happiness")]
EXPECTED = [(["I lost my keys"], 'Try "the café", then', "Yes!", "happiness")]
MESSAGES = [{"role": speaker, "content": text, "label": label} for speaker, text, label in TURNS]
ROWS = [{"conversation_id": 7} | message for message in MESSAGES]
TEXTS = [text for _, text, _ in TURNS]
HEADER = "conversation_id,speaker,text,label\n"
BODY = '7,Ann,I lost my keys,sadness\n7,Bob,"Try ""the café"", then",neutral\n7,Ann,Yes!,happiness\n'
CSV = HEADER + BODY
DIALOGUE = 'I lost my keys __eou__ Try " the café " , then __eou__ Yes ! __eou__\n'


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


FILES = {
    "lines.jsonl": [{"messages": MESSAGES}],
    "bare.jsonl": [MESSAGES, []],
    "lines.json": [{"Messages": MESSAGES}, {"messages": []}],
    "lines.txt": [{"messages": MESSAGES}],
    "system.jsonl": [{"messages": [{"role": "system", "content": "Be kind."}, *MESSAGES]}],
    "parts.jsonl": [[message | {"content": [{"type": "text", "text": message["content"]}]} for message in MESSAGES]],
    "flat.jsonl": ROWS,
    "lists.jsonl": [{"dialog": TEXTS, "emotion": ["sadness", None, "happiness"]}],
    "array.json": json.dumps([{"messages": MESSAGES}], indent=2),
    "single.json": json.dumps([message | {"id": index} for index, message in enumerate(MESSAGES)]),
    "flat.json": json.dumps([*({"id": 1} | message for message in MESSAGES), {"id": 2} | MESSAGES[0]]),
    "wrapped.json": json.dumps({"version": 2, "conversations": [{"messages": MESSAGES}]}),
    "pretty.jsonl": json.dumps({"messages": MESSAGES}, indent=1) + "\n" + json.dumps({"messages": []}, indent=1),
    "topical.json": json.dumps(
        {"t_1": {"config": "B", "content": [{"agent": s, "message": t, "sentiment": e} for s, t, e in TURNS]}}
    ),
    "plain.csv": CSV,
    "excel.CSV": "\ufeff" + ("Chats, May\n\nConversation ID,Speaker,TEXT,Label\n,,,\n" + BODY).replace("\n", "\r\n"),
    "semicolons.csv": "id;speaker;text;label;\n" + "".join(f"7;{';'.join(turn)};\n" for turn in TURNS),
    "tabs.tsv": "id\tspeaker\ttext\tlabel\n"
    + "".join("\t".join(["7", *turn]) + "\n" for turn in TURNS)
    + '8\tA\t"Hi" x',
    "table.txt": CSV,
    "unsorted.csv": "id,turn,speaker,text,label\n7,10,Ann,Yes!,happiness\n8,1,Cy,Hi,\n"
    '7,9,Bob,"Try ""the café"", then",\n7,8,Ann,I lost my keys,\n',
    "a.csv.gz": gzip.compress(CSV.encode()),
    "a.csv.bz2": bz2.compress(CSV.encode()),
    "a.csv.xz": lzma.compress(CSV.encode()),
    "a.zip": zipped({"README.txt": "Hello", "__MACOSX/._a.csv": b"\xff", "chats/a.csv": CSV}),
    "dailydialog.zip": zipped({"d/dialogues_train.txt": DIALOGUE, "d/dialogues_emotion_train.txt": "5 0 4 \n"}),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_row(write, build, name):
    built = build(write(name, FILES[name]))
    assert built.examples == EXPECTED
    assert built.report.malformed == 0


def test_fields_named_by_options(write, build):
    record = {"log": [{"who": speaker, "said": text, "felt": label} for speaker, text, label in TURNS]}
    path = write("a.data", json.dumps([record]))
    names = {"messages_column": "log", "speaker_column": "who", "text_column": "said", "label_column": "felt"}
    assert build(path, format="json", **names).examples == EXPECTED
    with pytest.raises(ValueError, match=r"line 1: no speaker column such as 'name' among \[who, said, felt\]"):
        build(path, format="json", **names | {"speaker_column": "name"})


def test_plain_text_threads_are_parted_by_blank_lines(write, build):
    built = build(write("a.txt", "a\nb\nc 😂\n \n\nd\ne\nf 😭"), turn_words=(1, 9), context_words=(1, 9))
    assert built.examples == [(["a"], "b", "c 😂", "😂"), (["d"], "e", "f 😭", "😭")]


def test_a_processed_record_is_one_example(write, build):
    record = {"dialog": ["a", "b", "c 😂"], "golden_response": "d", "last": "e \ud83d 😭"}
    built = build(write("a.json", [record]), turn_words=(1, 9), context_words=(1, 9))
    assert built.examples == [(["a", "b", "c 😂"], "d", "e 😭", "😭")]


def test_datasets_in_memory_give_label_names(build):
    emotion = ClassLabel(names=["neutral", "sadness", "happiness"])
    lists = Features(dialog=List(Value("string")), emotion=List(emotion))
    for dataset in (
        Dataset.from_list([{"messages": MESSAGES}]),
        Dataset.from_list(ROWS).class_encode_column("label"),
        DatasetDict(train=Dataset.from_list([{"dialog": TEXTS, "emotion": [1, 0, 2]}], features=lists)),
    ):
        assert build(dataset).examples == EXPECTED


def test_dailydialog_has_its_seven_labels_and_skips_a_line_that_lacks_one(write, build):
    write("d/dialogues_emotion_train.txt", "5 0 4\n5 0\n")
    write("d/dialogues_act_train.txt", "1 1 1\n1 1 1\n")
    write("d/dialogues_text.txt", "the same dialogues again __eou__\n")
    built = build(write("d/dialogues_train.txt", DIALOGUE * 2).parent)
    assert built.labels == ["neutral", "anger", "disgust", "fear", "happiness", "sadness", "surprise"]
    assert built.report.problems == ["dialogues_train.txt, line 2: 3 turns but 2 labels"]


def test_a_few_malformed_records_are_skipped_with_their_lines(write, build, chats):
    good = "".join(json.dumps(chat) + "\n" for chat in chats(4))
    path = write("a.jsonl", '{"messages": [{"role": "us\n' + good + "\n42\n")
    report = build(path).report
    assert (report.conversations, report.malformed) == (4, 2)
    assert [problem.split(":")[0] for problem in report.problems] == ["a.jsonl, line 1", "a.jsonl, line 7"]
    with pytest.raises(ValueError, match="2 of 6 records read, and --max-malformed allows 0"):
        build(path, max_malformed=0)


def test_a_record_in_a_json_document_is_reported_by_line(write, build):
    path = write("a.json", f'[\n{json.dumps({"messages": MESSAGES})},\n\n{{"messages": [1]}}\n]')
    assert build(path).report.problems[0].startswith("a.json, line 4:")


@pytest.mark.parametrize("broken", ["8,B,well, no,joy", "8,B,well, no,", ",B,no,joy", "8,,no,joy", '8,B,"open'])
def test_a_broken_row_takes_its_conversation_with_it(write, build, broken):
    built = build(write("a.csv", f"{CSV}8,A,a,joy\n{broken}\n8,A,b,joy\n8,B,c,joy\n8,A,d,joy\n"))
    assert built.examples == EXPECTED
    assert built.report.malformed == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", [{"messages": MESSAGES}, {"x": 1}, {"x": 2}], "a.jsonl, line 2: no messages column.*2 of 3"),
        ("a.jsonl", "", "a.jsonl yields no row"),
        ("a.jsonl", [MESSAGES[:2]], "yields no row.*fewer than three turns: 1"),
        ("a.jsonl", [TEXTS], "no emoji of the label set: 1.*--label-column"),
        ("a.jsonl", [["a" * 100_001]], "limit of 100,000 characters"),
        ("a.json", '[\n{"messages": []},\n{oops}]', "a.json, line 3: not valid JSON"),
        ("a.csv", "thread,speaker,said\n1,A,hi\n", r"among \[thread, speaker, said\]: name it with --text-column"),
        ("a.csv", "id,turn,text\n1,1,a\n1,NaN,b\n", "line 3: a turn's place in the order is not a number"),
        ("a.csv", "speaker,text\nA,hi\n", "--id-column"),
        ("a.csv", "id,text,text\n1,a,b\n", "two columns are named 'text'"),
        ("a.csv", CSV.encode("cp1252"), "a.csv, line 3: not utf-8 text.*--encoding"),
        ("a.txt", "hi\nyes\nno".encode("utf-16-le"), "NUL.*--encoding"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-12], "a.csv.gz cannot be read"),
        ("a.zip", "not a zip", "a.zip cannot be read"),
        ("a.zip", zipped({"dialogues_train.txt": DIALOGUE}), "dialogues_emotion_train.txt"),
        ("a.zip", zipped({"dialogues_dev.txt": DIALOGUE * 2, "dialogues_emotion_dev.txt": "0 0 0"}), "do not match"),
        ("a.xlsx", "x", "a.xlsx cannot be read"),
        ("a.parquet", "x", "a.parquet cannot be read"),
        ("a.pdf", "x", "'pdf' is not a known format"),
        ("messages.html", "x", "must be exported as JSON"),
        ("a.csv", "id,text,label,emotion\n1,a,1,joy\n", "both 'label' and 'emotion'.*--label-column"),
        ("a.jsonl", [[{"text": "a", "label": 1, "emotion": "joy"}]], "a.jsonl, line 1: both 'label' and 'emotion'"),
        ("a.csv", "id,text,sentiment\n1,a,1.0\n1,b,-0.73\n", "line 3: the label -0.73 is a score"),
        ("a.csv", "case_ref,time,speaker,text\n1,10:00,A,hi\n", "--id-column"),
        ("a.json", '{"a": [["x"]], "a": [["y"]]}', "the key 'a' is repeated"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_file_fails_with_cause_and_place(write, build, name, content, message):
    with pytest.raises((ValueError, OSError), match=message):
        build(write(name, content))


def test_another_encoding_is_an_option(write, build):
    assert build(write("a.csv", CSV.encode("utf-16")), encoding="utf-16").examples == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_an_encoding_leaves_the_utf_8_files_of_the_build_alone(write, build, encoding):
    paths = [write("a.csv", CSV.encode(encoding)), write("b.csv", CSV.replace("keys", "clés 🔑"))]
    assert build(paths, encoding=encoding).values("context", "response") == [
        (["I lost my clés 🔑"], TEXTS[1]),
        (["I lost my keys"], TEXTS[1]),
    ]


@pytest.mark.parametrize("reply", ['"Early" is a first', '"Never closed', 'It is 5" long'])
def test_a_stray_quotation_mark_is_text(write, build, reply):
    rows = f'8,A,a,\n8,B,{reply},\n8,A,it said "c",joy\n'
    assert build(write("a.csv", HEADER + rows + BODY)).examples == [*EXPECTED, (["a"], reply, 'it said "c"', "joy")]


def test_workbooks_are_read_sheet_by_sheet(tmp_path, build):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes only"])
    for title, first in (("May", TEXTS[0]), ("June", 42)):
        sheet = workbook.create_sheet(title)
        sheet["B2"] = "Chats"
        sheet.append([None, "Ticket ID", "Date", "Time", "Speaker", "Text", "Label"])
        for minute, (speaker, text, label) in reversed(list(enumerate(TURNS))):
            sheet.append([None, 7, date(2024, 5, 1), time(10, minute), speaker, text if minute else first, label])
    workbook.save(tmp_path / "a.xlsx")
    built = build(tmp_path / "a.xlsx")
    assert built.examples == [(["42"], *EXPECTED[0][1:]), *EXPECTED]
    assert "Passed over: a.xlsx, sheet Sheet" in str(built.report)


@pytest.mark.parametrize("rows", [ROWS, [{"messages": MESSAGES}]])
def test_parquet_holds_turns_or_conversations(tmp_path, build, rows):
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert build(tmp_path / "a.parquet").examples == EXPECTED


def test_nested_fields_are_named_by_their_path(write, build):
    turns = [{"from": {"name": who}, "say": {"text": text}, "meta": {"felt": felt}} for who, text, felt in TURNS]
    names = {"speaker_column": "from.name", "text_column": "say.text", "label_column": "meta.felt"}
    assert build(write("a.jsonl", [{"log": {"all": turns}}]), messages_column="log.all", **names).examples == EXPECTED
    table = "id\ttext\tmeta\n" + "".join(f'7\t{text}\t{{"felt": "{felt}"}}\n' for _, text, felt in TURNS)
    assert build(write("a.tsv", table), label_column="meta.felt").examples == EXPECTED


def test_a_corpus_is_rebuilt_from_its_own_columns(write, build, chats, tmp_path):
    longer = [[{"role": "system", "content": "Be kind."}, *MESSAGES, *MESSAGES[1:]]]
    first = build(write("a.jsonl", chats(20) + longer), license="cc-by-4.0")
    columns = list(first.rows[0])
    again = build(tmp_path / "corpus-0")
    assert sorted(map(str, again.rows)) == sorted(map(str, first.rows))
    assert "license: cc-by-4.0" in again.card

    table = io.StringIO()
    csv.writer(table).writerows([columns, *((r | {"context": json.dumps(r["context"])}).values() for r in first.rows)])
    for path in (write("b.jsonl", first.rows), write("b.csv", table.getvalue())):
        assert build(path).examples == first.examples
    bare = write("c.csv", "context,response,reaction\nhi,hello,joy\n")
    assert build(bare).examples == [(["hi"], "hello", "", "joy")]


def test_text_whose_lines_name_their_speakers_is_a_transcript(write, build):
    path = write("a.txt", "Sam: hey\nMe: hi Sam\nMe: all well?\nSam: yes 😂\n")
    built = build(path, turn_words=(1, 9), context_words=(1, 9))
    assert built.examples == [(["hey"], "hi [name] all well?", "yes 😂", "😂")]


@settings(derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))
@given(JSON_VALUES, st.sampled_from([None, 1]))
def test_a_json_document_streams_as_the_standard_library_reads_it(write, monkeypatch, value, indent):
    def walk(stream):
        if stream.peek() == "[":
            return [walk(stream) for _ in stream.items()]
        return {key: walk(stream) for key in stream.keys()} if stream.peek() == "{" else stream.take()[0]  # noqa: SIM118

    monkeypatch.setattr(files, "_CHUNK_CHARACTERS", 3)
    text = json.dumps([value, value], indent=indent)
    stream = JsonStream(files.File(write("a.json", text + "\n7")), "utf-8")
    assert walk(stream) == json.loads(text)
    assert stream.line == text.count("\n") + 2


@pytest.mark.parametrize("name", [name for name, content in FILES.items() if name.endswith(".json")])
def test_a_document_too_large_to_hold_gives_the_same_row(write, build, monkeypatch, name):
    look = JsonStream.look
    monkeypatch.setattr(files, "_CHUNK_CHARACTERS", 16 if isinstance(FILES[name], str) else 1_000)
    monkeypatch.setattr(JsonStream, "look", lambda self, limit=100: look(self, limit))
    assert build(write(name, FILES[name])).examples == EXPECTED


def test_a_file_without_rows_fails_only_if_the_user_named_it(write, build):
    paths = [write("chats/a.csv", CSV), write("chats/b.csv", HEADER)]
    assert "No row came from: b.csv" in str(build(paths[0].parent).report)
    with pytest.raises(ValueError, match=r"b\.csv yields no row"):
        build(paths)
