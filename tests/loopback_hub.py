"""Enough of the Hub's HTTP interface, on loopback, for the real client to push and download."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_loopback"


class LoopbackHub(ThreadingHTTPServer):
    """`files` and `private` are keyed by ("models" or "datasets", "owner/name"), and `branches` by that and a name."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.private, self.large_files, self.branches = {}, {}, {}, {}
        self.refuse_commits = False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def environment(self, home):
        """What a client process needs, before it imports huggingface_hub."""
        return {"HF_ENDPOINT": self.url, "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": "1", "HF_HOME": str(home)}

    def serve_this_process(self, monkeypatch, home):
        """The same for a client that is imported already, and has read its environment."""
        from huggingface_hub import constants, hf_api

        for name, value in self.environment(home).items():
            monkeypatch.setenv(name, value)
        template = self.url + "/{repo_id}/resolve/{revision}/{filename}"
        settings = {"ENDPOINT": self.url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": str(home / "hub")}
        for name, value in (settings | {"HF_HUB_DISABLE_XET": True, "HF_HUB_OFFLINE": False}).items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(hf_api.api, "endpoint", self.url)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)
        monkeypatch.setattr("datasets.config.HF_ENDPOINT", self.url)

    def tree(self, repo, revision):
        """The files at a branch or commit, or None."""
        branches = {name: files for (owner, name), files in self.branches.items() if owner == repo}
        branches |= {"main": self.files[repo], "": self.files[repo]}
        return (branches | {commit_of(files): files for files in branches.values()}).get(revision)


def commit_of(files):
    return hashlib.sha1(b"".join(name.encode() + data for name, data in sorted(files.items()))).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def answer(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def do_PUT(self):
        self.server.large_files[self.path.rpartition("/")[2]] = self.body()
        self.answer({})

    def do_POST(self):
        hub, path, body = self.server, urlsplit(self.path).path, self.body()
        if path == "/api/validate-yaml":
            return self.answer({})
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.answer({"error": "Invalid credentials"}, 401)
        if path == "/api/repos/create":
            request = json.loads(body)
            kind, name = request.get("type", "model") + "s", f"{request['organization'] or 'user'}/{request['name']}"
            hub.files.setdefault((kind, name), {})
            hub.private.setdefault((kind, name), request.get("private") or request.get("visibility") == "private")
            return self.answer({"url": f"{hub.url}/{'' if kind == 'models' else 'datasets/'}{name}"})
        if path.endswith("/lfs/objects/batch"):
            objects = json.loads(body)["objects"]
            uploads = [item | {"actions": {"upload": {"href": f"{hub.url}/lfs/{item['oid']}"}}} for item in objects]
            return self.answer({"transfer": "basic", "objects": uploads})
        kind, name, action, branch = re.match(r"/api/(\w+)/([^/]+/[^/]+)/([\w-]+)/?(.*)", unquote(path)).groups()
        files = hub.tree((kind, name), branch)
        if action == "branch":
            if files is not None:
                return self.answer({"error": "Reference already exists"}, 409)
            hub.branches[(kind, name), branch] = dict(hub.files[kind, name])
            return self.answer({})
        if files is None:
            return self.answer({"error": "Invalid rev id"}, 404, X_Error_Code="RevisionNotFound")
        if action == "preupload":
            mode = lambda file: "lfs" if file["path"].endswith((".safetensors", ".parquet")) else "regular"  # noqa: E731
            modes = [
                {"path": f["path"], "uploadMode": mode(f), "shouldIgnore": False} for f in json.loads(body)["files"]
            ]
            return self.answer({"files": modes})
        if action != "commit":
            return self.answer([])
        if hub.refuse_commits:
            return self.answer({"error": "Storage quota exceeded"}, 403)
        if "create_pr" in urlsplit(self.path).query:
            files = hub.branches[(kind, name), "refs/pr/1"] = dict(files)
        for line in map(json.loads, body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                files[value["path"]] = hub.large_files[value["oid"]]
            elif line["key"] == "deletedFile":
                del files[value["path"]]
        revision = commit_of(files)
        urls = {"commitUrl": f"{hub.url}/{name}/commit/{revision}", "pullRequestUrl": f"{hub.url}/{name}/discussions/1"}
        return self.answer({**urls, "commitOid": revision})

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        if path == "/api/whoami-v2":
            return self.answer({"name": "user", "type": "user", "orgs": []})
        match = re.match(r"(/api)?(?:/(models|datasets))?/([^/]+/[^/]+)/?(\w*)/?([^/]*)/?(.*)", path)
        repo = match and (match[2] or "models", match[3])
        if repo not in hub.files:
            return self.answer({"error": "Repository not found"}, 404, X_Error_Code="RepoNotFound")
        files, action, name = hub.tree(repo, match[5]), match[4], match[6]
        if files is None:
            return self.answer({"error": "Invalid rev id"}, 404, X_Error_Code="RevisionNotFound")
        revision = commit_of(files)
        if action == "tree":
            entry = lambda file: {"type": "file", "path": file, "size": len(files[file]), "oid": revision}  # noqa: E731
            return self.answer([entry(file) for file in files if file.startswith(name)])
        if action != "resolve":
            return self.answer(
                {
                    "id": repo[1],
                    "private": hub.private[repo],
                    "sha": revision,
                    "siblings": [{"rfilename": file} for file in files],
                }
            )
        if name not in files:
            return self.answer({"error": "Entry not found"}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=revision)
        return self.answer(files[name], ETag=hashlib.sha1(files[name]).hexdigest(), X_Repo_Commit=revision)

    do_HEAD = do_GET
