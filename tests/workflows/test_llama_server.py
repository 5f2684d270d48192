"""Train, export, serve with llama.cpp, and rank its replies. A relay in front of the server adds the usual faults."""

import json
import re
import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tiny
import tiny_gguf
from huggingface_hub.utils import httpx

from emoelicitor_cli import main
from modeling_emoelicitor import as_conversation
from modeling_emoelicitor.loading import open_pipeline
from modeling_emoelicitor.workflows import OpenAIWriter, export_checkpoint

pytestmark = pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp's llama-server")
SLOTS, CHAT = 4, as_conversation(["where is my lunch"])
ANGRY = {"temperature": 0, "extra_body": {"chat_template_kwargs": {"reaction": "anger"}}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, backbone_folder, corpus_folder):
    folder = tmp_path_factory.mktemp("served") / "model"
    options = "--latents none --bf16 false --max_steps 120 --eval_steps 120 --learning_rate 1e-2 --disable_tqdm true"
    words = f"train --data {corpus_folder} --backbone {backbone_folder('llama')} --output_dir {folder} {options}"
    assert main(words.split()) == 0
    return folder


@pytest.fixture(scope="module")
def server(trained):
    export_checkpoint(trained, trained.with_name("stock"))
    model = tiny_gguf.convert(trained.with_name("stock"), trained.with_name("tiny.gguf"))
    command = f"llama-server -m {model} --host 127.0.0.1 --port 0 -np {SLOTS} -t 1 -c 2048".split()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as process:
        try:
            log = ""
            while not (address := re.search(r"is listening on (http://127\.0\.0\.1:\d+)", log)):
                log += (line := process.stdout.readline())
                assert line, log
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield address[1]
        finally:
            process.kill()


class Relay(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((dict(body), self.headers))
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault == "silence":
            return self.rfile.read(1)  # until the client hangs up
        if fault == "ignores n":
            del body["n"]
        status, answer = 429, {"error": {"message": "Slow down."}}
        if fault != 429:
            response = self.server.upstream.post(self.path, json=body)
            status, answer = response.status_code, response.json()
        if isinstance(fault, dict):
            answer["choices"][0]["message"].update(fault)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def relay(server):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay, httpx.Client(base_url=server) as relay.upstream:
        relay.requests, relay.faults = [], []
        relay.writer = lambda **more: OpenAIWriter(f"http://127.0.0.1:{relay.server_port}/v1", "tiny", **ANGRY | more)
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        yield relay
        relay.shutdown()


def test_llama_cpp_reads_the_template_as_we_do(server, trained):
    tokenizer = open_pipeline(trained).tokenizer
    chat = as_conversation(["who", "the cat", "we lost"], system="you did so well")
    body = {"messages": chat, "chat_template_kwargs": {"reaction": ":joy:"}}
    expected = tokenizer.apply_chat_template(chat, reaction="😂", add_generation_prompt=True, tokenize=False)
    assert httpx.post(f"{server}/apply-template", json=body).json()["prompt"] == expected


def test_the_servers_replies_are_ranked_from_the_command_line(server, trained, capsys):
    words = ["reply", "I am so tired", "--model", str(trained), "--all-reactions", "--json", "--seed", "0"]
    assert main([*words, "--writer", f"{server}/v1", "--temperature", "0.3"]) == 0
    assert {item["reaction"]: item["reply"] for item in json.loads(capsys.readouterr().out)} == tiny.REPLIES


@pytest.mark.parametrize(
    ("faults", "count", "asked"),
    [([], 3, [3]), (["ignores n"], 3, [3, 1, 1]), ([], SLOTS + 1, [SLOTS + 1] + [1] * 5), ([429, 429], 2, [2, 2, 2])],
    ids=["takes n", "ignores n", "refuses n", "429"],
)
def test_the_writer_gets_all_its_replies(relay, faults, count, asked):
    relay.faults += faults
    assert relay.writer(seed=5)(CHAT, count) == [tiny.REPLIES["anger"]] * count
    assert [body.get("n", 1) for body, _ in relay.requests] == asked
    seeds = [body["seed"] for body, _ in relay.requests if "n" not in body]
    assert len(set(seeds)) == len(seeds)


def test_empty_answers_and_reasoning_are_left_out(relay):
    relay.faults += [{"content": None}, {"content": "<think>hm</think> oh"}]
    assert [relay.writer()(CHAT, 2), relay.writer()(CHAT, 1)] == [[tiny.REPLIES["anger"]], ["oh"]]


@pytest.mark.parametrize(
    ("faults", "options", "cause"),
    [
        ([429] * 3, {}, "status 429: Slow down."),
        (["silence"], {"timeout": 0.1, "max_retries": 0}, "did not answer within 0.1 seconds"),
        ([{"content": " "}], {}, "only empty answers"),
        ([], {"max_tokens": 2}, "Raise max_tokens"),
        ([], {"extra_body": {"chat_template_kwargs": {"reaction": "glee"}}, "max_retries": 0}, "status [45]00"),
    ],
)
def test_a_failure_names_the_server_and_the_cause(relay, faults, options, cause):
    relay.faults += faults
    with pytest.raises(OSError, match=rf"The writer at 127\.0\.0\.1:\d+/v1 .*{cause}"):
        relay.writer(**options)(CHAT, 1)


def test_only_a_key_that_was_given_is_sent(relay, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: secret")
    relay.writer()(CHAT, 1)
    relay.writer(api_key="given")(CHAT, 1)
    assert [headers["Authorization"] for _, headers in relay.requests] == [None, "Bearer given"]
    assert not any("secret" in str(headers) for _, headers in relay.requests)


def test_the_safety_rules_cover_the_servers_replies(relay, elicit):
    assert elicit("hopeless", reaction="anger", writer=relay.writer())[0]["notice"] == "distress"
    assert not relay.requests
    relay.faults.append({"content": "that is your own fault, idiot"})
    results = elicit(CHAT, reaction="anger", writer=relay.writer(), num_candidates=2, num_replies=2)
    assert [(item["reply"], item["notice"]) for item in results] == [(tiny.REPLIES["anger"], "unsafe_withheld")]


def test_a_server_that_is_down_is_named_without_its_password():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        writer = OpenAIWriter(f"http://kim:secret@127.0.0.1:{not_listening.getsockname()[1]}/v1", max_retries=0)
        with pytest.raises(ConnectionError, match=r"The writer at 127\.0\.0\.1:\d+/v1 cannot be reached"):
            writer(CHAT, 1)


@pytest.mark.parametrize("address", ["", None, "localhost:8080"])
def test_there_is_no_default_server(address):
    with pytest.raises(ValueError, match="must be a URL"):
        OpenAIWriter(address)
