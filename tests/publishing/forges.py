"""Loopback servers that act as GitHub and GitLab, with real git behind them.

Paths, parameters, fields and statuses follow the vendors' OpenAPI descriptions. An answer has only
the fields that a plugin may need. A parameter or field that is not listed here is a 400.
"""

import base64
import json
import os
import re
import subprocess
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

_GIT_ENV = {"PATH": os.defpath, "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass
class Pull:
    repo: str
    number: int
    title: str
    body: str
    branch: str
    target: str
    draft: bool = False
    state: str = "open"
    #: Whether its branch is in a fork.
    forked: bool = False


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes
    time: float


class FakeForge:
    token = "made-up-forge-token-0123456789"

    def __init__(self, folder):
        self.folder = Path(folder)
        self.pulls, self.requests, self.repos = [], [], []
        #: Called with each request first. What it returns is the answer: status, data, headers.
        self.intercept = lambda request: None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.api_url = self.url + self.prefix

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def bare(self, repo):
        return self.folder / f"{repo}.git"

    def add_repo(self, repo, source):
        """Serve a copy of a local repository, and return its URL."""
        argv = ["git", "clone", "-q", "--bare", "--template=", source, self.bare(repo)]
        subprocess.run(argv, env=_GIT_ENV, check=True)
        self.repos.append(repo)
        return f"{self.url}/{repo}.git"

    def git(self, repo, *args):
        argv = ["git", "--git-dir", self.bare(repo), *args]
        return subprocess.run(argv, env=_GIT_ENV, capture_output=True, text=True).stdout.strip()

    def writes(self):
        """The API calls that change something, and the pushes."""
        return [r for r in self.requests if r.method != "GET" and "upload-pack" not in r.path]

    def answer(self, request):
        if ".git/" in request.path:
            return self._serve_git(request)
        if request.headers.get("authorization") != f"Bearer {self.token}":
            return 401, {"message": self.unauthorized}, self.headers
        path = request.path.removeprefix(self.prefix)
        fields = {**request.query, **json.loads(request.body or "{}")}
        for method, pattern, name, known in self.routes:
            if method == request.method and (found := re.fullmatch(pattern, path)):
                if unknown := fields.keys() - known:
                    return 400, {"message": f"unknown: {unknown}"}, self.headers
                if repo := self.repo_of(unquote(found[1])):
                    pulls = [pull for pull in reversed(self.pulls) if pull.repo == repo]
                    if found.lastindex == 1:
                        return *getattr(self, name)(repo, pulls, **fields), self.headers
                    for pull in (pull for pull in pulls if pull.number == int(found[2])):
                        return *getattr(self, name)(pull, **fields), self.headers
        return 404, {"message": "Not Found"}, self.headers

    def add_pull(self, repo, title, body, branch, target, draft):
        """Returns None if the branches are missing or have an open pull request."""
        same = (p for p in self.pulls if (p.repo, p.branch, p.target) == (repo, branch, target))
        refs = (self.git(repo, "rev-parse", "--verify", f"heads/{b}") for b in (branch, target))
        if any(pull.state == "open" and not pull.forked for pull in same) or not all(refs):
            return None
        number = 1 + sum(pull.repo == repo for pull in self.pulls)
        self.pulls.append(Pull(repo, number, title, body, branch, target, draft))
        return self.pulls[-1]

    def _serve_git(self, request):
        login = base64.b64encode(f"{self.git_user}:{self.token}".encode()).decode()
        if request.headers.get("authorization") != f"Basic {login}":
            return 401, b"", {"WWW-Authenticate": 'Basic realm="git"'}
        env = _GIT_ENV | {
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
            "REMOTE_USER": "me",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": "&".join(map("=".join, request.query.items())),
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        argv = ["git", "http-backend"]
        output = subprocess.run(argv, env=env, input=request.body, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return int(headers.pop("Status", "200")[:3]), body, headers


class GitHub(FakeForge):
    """It has the paths of GitHub Enterprise Server."""

    name, prefix, git_user, unauthorized = "github", "/api/v3", "x-access-token", "Bad credentials"
    headers = (("X-GitHub-Enterprise-Version", "3.17.0"),)
    _REPO = "/repos/([^/]+/[^/]+)"
    routes = (
        ("GET", _REPO, "get_repo", set()),
        ("GET", f"{_REPO}/pulls", "list", {"head", "state", "per_page"}),
        ("POST", f"{_REPO}/pulls", "create", {"head", "base", "title", "body", "draft"}),
        ("GET", rf"{_REPO}/pulls/(\d+)", "get", set()),
        ("PATCH", rf"{_REPO}/pulls/(\d+)", "update", {"title", "body"}),
    )

    @property
    def env(self):
        return {"GITHUB_TOKEN": self.token, "GITHUB_SERVER_URL": self.url}

    def repo_of(self, name):
        return name if name in self.repos else None

    def get_repo(self, repo, pulls):
        return 200, {"full_name": repo, "default_branch": "main"}

    def list(self, repo, pulls, head, state="open", per_page=30):
        owner, _, branch = head.partition(":")
        found = [p for p in pulls if (p.branch, owner) == (branch, repo.partition("/")[0])]
        return 200, [self.shown(pull) for pull in found if state in ("all", pull.state)]

    def create(self, repo, pulls, head, base, title, body=None, draft=False):
        if pull := self.add_pull(repo, title, body, head, base, draft):
            return 201, self.shown(pull)
        error = {"resource": "PullRequest", "code": "custom", "message": "It already exists."}
        return 422, {"message": "Validation Failed", "errors": [error]}

    def get(self, pull):
        return 200, self.shown(pull)

    def update(self, pull, **fields):
        vars(pull).update(fields)
        return 200, self.shown(pull)

    def shown(self, pull):
        return {
            "number": pull.number,
            "html_url": f"{self.url}/{pull.repo}/pull/{pull.number}",
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": "2026-01-02T03:04:05Z" if pull.state == "merged" else None,
            "draft": pull.draft,
            "title": pull.title,
            "body": pull.body or None,
            "head": {"ref": pull.branch, "repo": {"full_name": pull.repo + "-fork" * pull.forked}},
            "base": {"ref": pull.target},
        }


class GitLab(FakeForge):
    name, prefix, git_user, unauthorized = "gitlab", "/api/v4", "oauth2", "401 Unauthorized"
    headers = (("X-Gitlab-Meta", '{"correlation_id":"01","version":"1"}'),)
    _LIST = "/projects/([^/]+)/merge_requests"
    routes = (
        ("GET", "/projects/([^/]+)", "get_repo", set()),
        ("GET", _LIST, "list", {"source_branch", "state", "per_page"}),
        ("POST", _LIST, "create", {"source_branch", "target_branch", "title", "description"}),
        ("GET", rf"{_LIST}/(\d+)", "get", set()),
        ("PUT", rf"{_LIST}/(\d+)", "update", {"title", "description"}),
    )

    @property
    def env(self):
        return {"GITLAB_TOKEN": self.token, "GITLAB_HOST": self.url}

    def repo_of(self, name):
        return next((r for id, r in enumerate(self.repos, 1) if name in (r, str(id))), None)

    def get_repo(self, repo, pulls):
        return 200, {"id": self.repos.index(repo) + 1, "default_branch": "main"}

    def list(self, repo, pulls, source_branch, state="all", per_page=20):
        found = (self.shown(pull) for pull in pulls if pull.branch == source_branch)
        return 200, [each for each in found if state in ("all", each["state"])]

    def create(self, repo, pulls, source_branch, target_branch, title, description=None):
        if pull := self.add_pull(repo, "", "", source_branch, target_branch, False):
            return 201, self.update(pull, title, description)[1]
        return 409, {"message": ["Another open merge request already exists for this branch"]}

    def get(self, pull):
        return 200, self.shown(pull)

    def update(self, pull, title, description):
        pull.draft, pull.title = title.startswith("Draft: "), title.removeprefix("Draft: ")
        pull.body = description.replace("\r", "").rstrip()
        return 200, self.shown(pull)

    def shown(self, pull):
        return {
            "iid": pull.number,
            "web_url": f"{self.url}/{pull.repo}/-/merge_requests/{pull.number}",
            "state": "opened" if pull.state == "open" else pull.state,
            "title": "Draft: " * pull.draft + pull.title,
            "description": pull.body or None,
            "source_branch": pull.branch,
            "target_branch": pull.target,
            "source_project_id": self.repos.index(pull.repo) + 1 + 1000 * pull.forked,
        }


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        forge, url = self.server.forge, urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        query = dict(parse_qsl(url.query))
        request = Request(self.command, url.path, query, headers, body, time.monotonic())
        forge.requests.append(request)
        status, data, headers = forge.intercept(request) or forge.answer(request)
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(data)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_PUT = handle_any

    def log_message(self, *args):
        pass
