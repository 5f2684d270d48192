"""Who answered whom: times, links, silences and roles."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from data_builder import read_conversations
from data_builder.readers.times import as_moment

SAID = [("customer", "late", "annoyed"), ("agent", "refunded", ""), ("customer", "thanks", "pleased")]
ROW = [(["late"], "refunded", "thanks", "pleased")]
EVENING = datetime(2024, 3, 17, 18, 2, tzinfo=UTC).timestamp()


def table(header, rows):
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in [header.split(), *rows])


def timed(times, ticket=1):
    return [(ticket, time, *said) for time, said in zip(times, SAID, strict=True)]


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-17 18:02", "2024-03-17T20:02:00.000+02:00", "2024-03-17 18:02:00 UTC", "2024/03/17 6:02 pm"),
        *("17/03/2024 18:02", "3/17/24 6:02:00 PM", "17.03.2024, 18:02 Uhr", "17-03-2024 18.02", "20240317180200"),
        *("Sun Mar 17 18:02:00 +0000 2024", "Sun, 17 Mar 2024 13:02:00 EST", "March 17th, 2024 at 6:02 p.m."),
        *("17-Mar-24 06:02 PM", "17. März 2024 18:02", "17 de marzo de 2024, 18:02", "17 mars 2024 à 18h02"),
        *("2024年3月17日 下午6:02", "Sun Mar 17 2024 19:02:00 GMT+0100 (Central European Time)"),
        *("1710698520", "1710698520000", "1.71069852e18"),
    ],
)
def test_usual_spellings_of_a_time(text):
    assert set(as_moment(text)) - {None} == {EVENING}


@pytest.mark.parametrize(
    "times",
    [
        ["9:59 AM", "10:00 AM", "1:00 PM"],
        ["31/01/2024 23:59", "01/02/2024 00:01", "01/02/2024 9:00"],
        ["1/2/2024 9:00", "1/2/2024 10:00", "1/3/2024 8:00"],
        ["Dec 31, 2023", "Jan 1, 2024", "Jan 2, 2024"],
        ["23:58", "23:59", "00:01"],
        ["2024-05-01 10:00", "2024-05-01 10:00", "2024-05-01 10:01"],
        [45413.9, 45413.95, 45414.1],
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_times_give_the_order_in_tables_and_in_json(write, build, times, step):
    rows, header = timed(times)[::step], "ticket_id created_at speaker text emotion"
    assert build(write("a.csv", table(header, rows))).examples == ROW
    messages = [dict(zip(header.split()[1:], row[1:], strict=True)) for row in rows]
    assert build(write("a.jsonl", [{"messages": messages}])).examples == ROW


def test_dates_whose_order_is_in_doubt_need_an_option(write, build):
    path = write("a.csv", table("id when speaker text emotion", timed(["10/01/24", "11/01/24", "01/02/24"])[::-1]))
    with pytest.raises(ValueError, match="--date-order dmy"):
        build(path, order_column="when")
    assert build(path, order_column="when", date_order="dmy").examples == ROW


def test_what_is_no_time_is_named_and_can_be_passed_by(write, build):
    path = write("a.csv", table("id time speaker text emotion", timed(["dawn", "noon", "dusk"])))
    with pytest.raises(ValueError, match="line 2: 'dawn' in 'time' is not a time"):
        build(path)
    assert build(path, order_column="none").examples == ROW
    with pytest.raises(ValueError, match="no order column such as 'sent'"):
        build(write("a.jsonl", [[{"text": "a"}]]), order_column="sent")


def test_a_long_chat_is_parted_at_silences_and_fills_three_splits(write, build):
    start = datetime(2024, 1, 1, 9)
    rows = [
        (start + timedelta(days=day, minutes=minute), "AB"[minute % 2], f"day {day} turn {minute}", "joy")
        for day in range(20)
        for minute in range(4)
    ]
    for path in (
        write("a.csv", table("time speaker text label", rows)),
        write("b.csv", table("chat_id time speaker text label", [(1, *row) for row in rows])),
    ):
        built = build(path)
        assert built.report.rows == {"train": 32, "validation": 4, "test": 4}
        assert all(row["context"][0].split()[1] == row["next_utterance"].split()[1] for row in built.rows)
    assert build(path, max_silence=48).report.rows == {"train": 78}


def test_a_ticket_may_wait_days_for_its_answer_but_an_id_of_last_year_is_another(write, build):
    rows = timed(["2023-05-01", "2023-05-04", "2023-05-09"]) + timed(["2024-05-01"] * 3)
    report = build(write("a.csv", table("ticket_id date speaker text emotion", rows))).report
    assert (report.conversations, report.dropped) == (2, {"duplicate": 1})


def test_reused_ids_do_not_merge_conversations(write):
    def sizes(*parts):
        return [len(chat.messages) for chat in read_conversations(write("a.csv", "".join(parts)))]

    def export(header, *turns):
        return table(header, [(*turn, "AB"[index % 2], "hi") for index, turn in enumerate(turns)])

    numbered, plain = "id turn speaker text", "id speaker text"
    assert sizes(export(numbered, (1, 1), (1, 2), (2, 1), (1, 1), (1, 2), (1, 3))) == [2, 3, 1]
    assert sizes(export(numbered, (1, 1), (1, 1), (1, 2), (1, 2))) == [4]
    assert sizes(export(numbered, (1, 1), (1, 2)), export(numbered, (1, 3))) == [3]
    assert sizes(export(plain, [1], [1], [2]), export(plain, [1], [2])) == [2, 1, 1, 1]
    assert sizes(export(plain, [1], [1], [2]), export(plain, [2], [3])) == [2, 2, 1]
    assert sizes(export(plain, [1], [2]), "Text,ID,Speaker\nhi,1,A\nhi,1,B\n") == [1, 2, 1]
    assert sizes(export("id session speaker text", (1, 1), (1, 1), (2, 1))) == [2, 1]
    with pytest.raises(ValueError, match="line 5: the header and the id '1' are repeated"):
        sizes(export(plain, [1], [1]), export(plain, [1], [1]))


@pytest.mark.parametrize("form", ["tweets.csv", "convokit.jsonl", "record.jsonl"])
def test_links_give_the_same_replies_however_the_rows_are_shuffled(write, form):
    generator = random.Random(0)
    parents, roots = {}, {}
    for number in range(1, 200):
        parents[number] = generator.randrange(1, number) if number > 5 else None
        roots[number] = roots.get(parents[number], number)
    numbers = generator.sample(list(parents), len(parents))
    turns = [{"id": n, "reply-to": parents[n], "speaker": f"s{n}", "text": str(n)} for n in numbers]
    content = {
        "tweets.csv": table(
            "tweet_id author_id text in_response_to_tweet_id",
            [(n, n, n, float(parents[n]) if parents[n] else "") for n in numbers + numbers[:9]],
        ),
        "convokit.jsonl": [turn | {"conversation_id": roots[turn["id"]]} for turn in turns],
        "record.jsonl": [{"messages": [turn for turn in turns if roots[turn["id"]] == root]} for root in range(1, 6)],
    }
    chats = list(read_conversations(write(form, content[form])))
    found = {int(reply.text): int(reply.context[-1]["content"]) for chat in chats for reply in chat.replies()}
    assert len(chats) == 5
    assert found == {number: parent for number, parent in parents.items() if parent}


def test_a_first_message_may_leave_out_the_link_field(write):
    turns = [{"id": "a", "user": 1, "text": "root"}, *({"id": i, "reply_to": "a", "user": i, "text": i} for i in "bc")]
    for content in (turns, [{"messages": turns}], json.dumps(turns)):
        (chat,) = read_conversations(write("a.json", content))
        assert [message.parent for message in chat.messages] == [-1, 0, 0]


def test_links_in_a_circle_and_reused_message_ids_are_named(write, build):
    header = "id parent_id speaker text"
    with pytest.raises(ValueError, match="line 2: messages answer each other in a circle"):
        build(write("a.csv", table(header, [(1, 2, "A", "a"), (2, 1, "B", "b")])))
    with pytest.raises(ValueError, match="line 3: an earlier message has the id '1' too"):
        build(write("a.csv", table(header, [(1, "", "A", "a"), (1, "", "B", "b")])))


@pytest.mark.parametrize(
    ("header", "sides", "options"),
    [
        ("role", [["user"], ["assistant"]], {}),
        ("from", [["Human"], ["GPT"]], {}),
        ("speaker", [["customer"], ["Dana"]], {}),
        ("user_id sender_type", [[7, "end-user"], [7, "Agent"]], {}),
        ("author_id inbound", [[115712, True], ["sprintcare", False]], {}),
        ("speaker", [["Orla"], ["Tobin Rusk"]], {"replier": "tobin rusk"}),
        ("speaker", [["USER"], ["SYSTEM"]], {"replier": "system"}),
        ("other", [[""], [""]], {"replier": "B"}),
    ],
)
def test_only_the_assistants_turns_are_replies(write, build, header, sides, options):
    rows = [(1, *sides[index % 2], f"turn {index}", "joy") for index in range(5)]
    built = build(write("a.csv", table(f"id {header} text label", rows)), **options)
    assert built.values("response") == [("turn 1",), ("turn 3",)]


def test_the_replier_can_be_both_sides_but_not_nobody(write, build):
    path = write("a.csv", table("id role text label", [(1, ["user", "bot"][i % 2], i, "joy") for i in range(5)]))
    assert len(build(path, replier=["user", "bot"]).rows) == 3
    with pytest.raises(ValueError, match=r"nobody is called 'agent'\. Among the speakers are: user, bot"):
        build(path, replier=["bot", "agent"])


@pytest.mark.parametrize(
    "machine",
    [
        [{"role": "assistant", "content": None, "tool_calls": [{}]}, {"role": "tool", "content": "{}"}],
        [
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm"}, {"type": "tool_use"}]},
            {"role": "user", "content": [{"type": "tool_result", "content": "{}"}]},
        ],
        [{"type": "function_call", "arguments": "{}"}, {"type": "function_call_output", "output": "{}"}],
        [
            {"role": "assistant", "content": "<think>hm</think>\n<tool_call>{}</tool_call>"},
            {"role": "user", "content": "<tool_response>{}</tool_response>"},
        ],
        [{"role": "System", "content": "An agent joined"}, {"role": "developer", "content": "Be brief"}],
    ],
)
def test_system_and_tool_text_is_no_turn(write, build, machine):
    first, *rest = (
        {"role": r, "content": t, "label": e} for r, (_, t, e) in zip(["user", "assistant", "user"], SAID, strict=True)
    )
    built = build(write("a.json", json.dumps({"system": "# Rules\nBe kind.", "messages": [first, *machine, *rest]})))
    assert built.examples == ROW
    assert built.rows[0]["system"] == "# Rules\nBe kind."


def test_a_tool_between_two_human_turns_is_no_reply(write):
    turns = [{"from": who, "value": "text"} for who in ("human", "tool", "human")]
    (chat,) = read_conversations(write("a.jsonl", [{"conversations": turns}]))
    assert list(chat.replies()) == []
