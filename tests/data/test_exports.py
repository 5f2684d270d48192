import json

import pytest

from data_builder import read_conversations

HEART = "❤\ufe0f"
LRM = "\u200e"
ROW = [(["flat bread"], "sell it\u0020as a tile", "ha 😂", "😂")]

STAMPS = [
    "3/7/24, 6:0{}\u202fPM - ",
    "07/03/2024, 18:0{} - ",
    "07.03.24, 18:0{} - ",
    "7/3/24 6:0{}\xa0p.\xa0m. - ",
    "07/03/2024 à 18:0{} - ",
    "07-03-2024 18:0{} - ",
    "2024-03-07 18:0{} - ",
    "7.3.2024 klo 18.0{} - ",
    "07/03/24 18.0{} - ",
    "2024/3/7 下午6:0{} - ",
    "2024. 3. 7. 오후 6:0{} - ",
    "07.03.24, 6:0{} nachm. - ",
    "07/03/24, 6:0{} da tarde - ",
    "2024-03-07, 18 h 0{} - ",
    "7.03.2024 г., 18:0{} - ",
    "18:0{}, 07/03/2024 - ",
    "\u200f٧\u200f/٣\u200f/٢٠٢٤، ٦:٠{} م - ",
    "[3/7/24, 6:0{}:05\u202fPM] ",
    "[07.03.24, 18:0{}:05] ",
    f"{LRM}[07/03/2024 18:0{{}}:05] ",
    "[2024/3/7 下午6:0{}:05] ",
    "[7.3.2024 klo 18.0{}.05] ",
    "[18:0{}, 07/03/2024] ",
    "07/03/2024, 18:0{}:05: ",
    "7 Mar 2024, 18:0{} - ",
]


def whatsapp(stamp, *lines):
    return "".join(f"{stamp.format(index % 10)}{line}\r\n" for index, line in enumerate(lines))


@pytest.mark.parametrize("stamp", STAMPS)
def test_whatsapp_in_any_locale(write, build, stamp):
    lines = ["Messages are encrypted.", "Orla: flat bread", "\u202a+49 151 2345 6789\u202c: sell it\r\n\r\nas a tile"]
    text = whatsapp(stamp, *lines, "Orla: ha 😂") + whatsapp(stamp.replace("24", "25").replace("٢٤", "٢٥"), "Tobin: hi")
    built = build(write("chat with Val.txt", "\ufeff" + text))
    assert built.examples == ROW
    assert built.report.conversations == 2


@pytest.mark.parametrize(
    ("stamp", "line"),
    [
        *[
            (STAMPS[0], line)
            for line in [
                "Orla: <Media omitted>",
                "Orla: <Без медиафайлов>",
                f"Orla: {LRM}IMG-20240307-WA0001.jpg (Datei angehängt)",
                "Orla: Mein Rezept.pdf (file attached)",
                "Orla: This message was deleted",
                "Orla: Se eliminó este mensaje.",
                "Orla: null",
                "Orla: ",
                "Orla: ubicación: https://maps.google.com/?q=52.5,13.4",
                "Orla: POLL:\nCake?\nOPTION: yes (1 vote)\nOPTION: no (0 votes)",
                'Orla changed the subject to "Plan: cake"',
                "Orla hat Tobin hinzugefügt",
            ]
        ],
        *[
            (STAMPS[18], line)
            for line in [
                f"Orla: {LRM}Bild weggelassen",
                f"Orla: {LRM}<attached: 00000012-PHOTO-2024-03-07.jpg>",
                f"Orla: Rezept.pdf • {LRM}3 Seiten {LRM}Dokument weggelassen",
                f"Orla: {LRM}Voice call, {LRM}3 min",
                f"Tile Club: {LRM}Orla added Tobin",
            ]
        ],
    ],
)
def test_whatsapp_notices_and_media_are_no_turns(write, build, stamp, line):
    text = whatsapp(stamp, "Orla: flat bread", "Tobin: sell it", line, "Tobin: as a tile", "Orla: ha 😂")
    assert build(write("_chat.txt", text)).examples == ROW


@pytest.mark.parametrize(
    ("stamp", "line", "text"),
    [
        (STAMPS[0], "IMG-20240307-WA0001.jpg (file attached)\nlook: bread", "look: bread"),
        (STAMPS[0], "bread <Diese Nachricht wurde bearbeitet.>", "bread"),
        (STAMPS[0], "I <3 it, use <b>", "I <3 it, use <b>"),
        (STAMPS[0], "<sigh>\nwell <insert joke>", "<sigh>\nwell <insert joke>"),
        (STAMPS[0], "she wrote\n[07.03.24, 18:00:05] Cy: no", "she wrote\n[07.03.24, 18:00:05] Cy: no"),
        (STAMPS[18], f"bread {LRM}image omitted", "bread"),
        (STAMPS[18], f"bread {LRM}<This message was edited>", "bread"),
    ],
)
def test_whatsapp_keeps_what_was_typed(write, stamp, line, text):
    (chat,) = read_conversations(write("a.txt", whatsapp(stamp, f"~\u202fOrla: {line}")))
    assert chat.messages == [("Orla", text, -1)]


def telegram(number, who, text, **fields):
    date = f"2024-03-07T18:{number:02}:00"
    return {"id": number, "type": "message", "date": date, "from": who, "from_id": f"user{who}", "text": text} | fields


def by(*people):
    return [{"type": "emoji", "count": 1, "emoji": "❤", "recent": [{"from_id": f"user{who}"} for who in people]}]


def test_telegram_follows_replies_and_keeps_an_accounts_chats_apart(write, build):
    group = [
        telegram(1, "Orla", "flat bread"),
        telegram(2, "Cy", "anyone for chess?"),
        telegram(3, "Tobin", "sell it as a tile", reply_to_message_id=1),
        telegram(4, "Cy", "news 😭", forwarded_from="A channel"),
        telegram(5, "Cy", "", photo="a.jpg"),
        telegram(6, "Orla", "ha 😂"),
    ]
    chats = [{"name": "Group", "messages": group}, {"name": "Tobin", "messages": [telegram(7, "Tobin", "hi 😭")]}]
    export = {"about": "", "contacts": {"list": [{"first_name": "Cy"}]}, "chats": {"about": "", "list": chats}}
    assert build(write("result.json", json.dumps(export))).examples == ROW


def test_a_telegram_forums_topics_are_chats_of_their_own(write, build):
    messages = [
        telegram(1, "Orla", "", type="service", action="topic_created"),
        telegram(2, "Orla", "flat bread", reply_to_message_id=1),
        telegram(3, "Tobin", "sell it as a tile", reply_to_message_id=1),
        telegram(4, "Orla", "in the general topic 😭"),
        telegram(5, "Orla", "ha 😂", reply_to_message_id=3),
    ]
    assert build(write("result.json", json.dumps({"messages": messages}))).examples == ROW


def test_a_reaction_counts_only_from_the_person_who_was_answered(write, build):
    messages = [
        telegram(1, "Orla", "one", reactions=by("Tobin")),
        telegram(2, "Tobin", "two", reactions=by("Cy", "Tobin")),
        telegram(3, "Orla", "three", reactions=by("Tobin")),
        telegram(4, "Orla", "four"),
        telegram(5, "Tobin", "five 😭", reactions=[{"type": "emoji", "count": 1, "emoji": "👍"}]),
        telegram(6, "Orla", "six", reactions=by("Tobin")),
    ]
    built = build(write("result.json", json.dumps({"messages": messages})))
    assert built.values("response", "next_utterance", "reaction") == [
        ("six", "", HEART),
        ("three four", "five 😭", HEART),
    ]
    assert "1 reactions are not used" in built.card


def meta(second, who, content=None, **fields):
    message = {"sender_name": who, "timestamp_ms": 1_700_000_000_000 + 1_000 * second} | fields
    return message | ({"content": content} if content else {})


def mojibake(messages):
    return json.dumps(
        json.loads(
            json.dumps({"participants": [], "messages": messages}, ensure_ascii=False).encode().decode("latin-1")
        )
    )


def test_a_meta_export_is_read_across_its_files_without_its_notices(write, build):
    newer = [
        meta(8, "Zoë", "Reacted 😆 to your message "),
        meta(7, "Zoë", "Zoë sent an attachment.", share={"link": "https://x.org"}),
        meta(6, "Zoë", "Zoë hat einen Anhang gesendet.", share={}),
        meta(5, "Zoë", "The video call ended.", call_duration=0),
        meta(4, "Zoë", photos=[{"uri": "a.jpg"}]),
        meta(3, "Zoë", "Liked a message"),
        meta(2, "Tobin", "sell it, Zoe", reactions=[{"reaction": "😆", "actor": "Zoë"}], is_unsent=False),
    ]
    write("meta/inbox/test/message_1.json", mojibake(newer))
    write("meta/inbox/test/message_2.json", mojibake([meta(1, "Zoë", "flat bread")]))
    folder = write("meta/posts.json", json.dumps([{"title": "a post"}])).parent
    built = build(folder)
    assert built.examples == [(["flat bread"], "sell it, [name]", "", "😆")]
    assert "Passed over: posts.json" in str(built.report)


def test_messengers_encrypted_chats_have_other_fields(write, build):
    said = [("Orla", "flat bread"), ("Tobin", "sell it as a tile"), ("Orla", "ha 😂")]
    messages = [{"senderName": s, "text": t, "timestamp": 1.7e12 + i, "type": "text"} for i, (s, t) in enumerate(said)]
    assert build(write("a.json", json.dumps({"participants": ["Orla"], "messages": messages}))).examples == ROW


def test_discord_json_leaves_out_notices_and_bots_unless_one_is_the_replier(write, build):
    def message(number, who, content, **fields):
        author = {"id": who, "name": who, "nickname": f"{who} the Great", "isBot": who == "dice"}
        time = f"2024-03-07T18:0{number}:00.1+01:00"
        return {"id": str(number), "type": "Default", "timestamp": time, "content": content, "author": author} | fields

    messages = [
        message(1, "orla", "flat bread"),
        message(2, "dice", "You rolled 4"),
        message(3, "orla", "Pinned a message.", type="ChannelPinnedMessage"),
        message(4, "cy", "chess?"),
        message(5, "tobin", "@orla the Great sell it as a tile", type="Reply", reference={"messageId": "1"}),
        message(6, "orla", "ha 😂"),
    ]
    messages[4]["mentions"] = [messages[0]["author"]]
    path = write("a.json", json.dumps({"guild": {}, "messages": messages}))
    assert build(path).examples == ROW
    (chat,) = read_conversations(path, replier="dice")
    assert [reply.text for reply in chat.replies()] == ["You rolled 4"]


@pytest.mark.parametrize("date", ["2024-03-07T18:0{}:00.1230000+01:00", "07-Mar-24 06:0{} PM"])
def test_discord_csv(write, build, date):
    said = [("1", "flat bread"), ("2", "sell it"), ("1", "Pinned a message."), ("2", "as a tile"), ("1", "ha 😂")]
    rows = [f'"{who}","name{who}#0001","{date.format(i)}","{text}","","👍 (1)"\n' for i, (who, text) in enumerate(said)]
    assert build(write("a.csv", "AuthorID,Author,Date,Content,Attachments,Reactions\n" + "".join(rows))).examples == ROW


def test_slack_joins_days_follows_threads_and_knows_its_users(write, build):
    def message(second, user, text, **fields):
        return {"type": "message", "user": user, "text": text, "ts": f"{1_700_000_000 + second}.000100"} | fields

    thread = {"thread_ts": "1700000001.000100"}
    thumb = [{"name": "+1::skin-tone-3", "users": ["U1"]}, {"name": "partyparrot", "users": ["U1"]}]
    first = [
        message(0, "U3", "<@U3> has joined the channel", subtype="channel_join"),
        message(1, "U1", "flat bread", **thread),
        message(2, "U3", "<@U1> poor Orla &amp; <mailto:a@b.org|a@b.org>", **thread),
        message(3, "U2", "sell it as a tile"),
        message(4, None, "Build passed", subtype="bot_message", bot_id="B1"),
    ]
    second = [message(5, "U1", "ha :joy:"), message(90_000, "U3", "or not", reactions=thumb, **thread)]
    write("slack/dev/2023-11-14.json", json.dumps(first))
    write("slack/dev/2023-11-15.json", json.dumps(second))
    write("slack/integration_logs.json", "[]")
    users = write("slack/users.json", json.dumps([{"id": "U1", "name": "ovenn", "real_name": "Orla Venn"}]))
    built = build(users.parent)
    assert built.examples == [(["flat bread"], "poor [name] & [email] or not", "", "👍"), *ROW]


def test_chatgpts_export_gives_a_row_for_the_branch_that_was_answered(write, build):
    def node(parent, role, text, **fields):
        content = {"content_type": "text", "parts": [text]}
        return {"parent": parent, "message": {"author": {"role": role}, "content": content} | fields}

    mapping = {
        "f": node("e", "user", "ha 😂"),
        "root": {"parent": None, "message": None},
        "a": node("root", "user", "flat bread"),
        "b": node("a", "assistant", "a regenerated answer"),
        "c": node("a", "assistant", "search('bread')", recipient="browser"),
        "d": node("c", "tool", "3 results"),
        "e": node("d", "assistant", "sell it as a tile"),
    }
    path = write("conversations.json", json.dumps([{"title": "Bread", "mapping": mapping}]))
    assert build(path, turn_words=(1, 9), context_words=(1, 9)).examples == ROW
