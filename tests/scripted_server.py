"""A chat server on loopback that says what a test tells it to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


def body_of(message, reason="stop", **more):
    return json.dumps({"choices": [{"message": message, "finish_reason": reason}], **more}).encode()


@pytest.fixture
def scripted():
    with scripted_server() as server:
        yield server


@contextmanager
def scripted_server():
    """Answers with `server.reply(n)` -> (status, message[, finish_reason]); n counts requests.

    In place of the last two it may give the whole body, as bytes, and then more headers. It lists
    its models if `owner` is a name and not a status, and has `/completions` only if `completes`.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if isinstance(server.owner, int):
                self.send_error(server.owner)
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": [{"id": "m", "owned_by": server.owner}]}).encode())

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not (server.completes or self.path.endswith("/chat/completions")):
                self.send_error(404)
                return
            with lock:
                server.requests.append((self.headers["Authorization"], body))
                server.headers.append({k.lower(): v for k, v in self.headers.items()})
                n = len(server.requests)
            status, message, *given = server.reply(n)
            self.send_response(status)
            if isinstance(payload := message, bytes):
                for name, value in (given[0] if given else {}).items():
                    self.send_header(name, value)
            else:
                reason = given[0] if given else "stop" if message.get("content") else "length"
                payload = body_of(message, reason)
            self.send_header("Content-Type", "application/json")
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(payload)

        def log_message(self, *args):
            pass

    lock = threading.Lock()

    class Server(ThreadingHTTPServer):
        request_queue_size = 128  # the usual 5 drops connections when many requests come at once

    with Server(("127.0.0.1", 0), Handler) as server:
        server.requests, server.headers = [], []
        server.owner, server.completes = 404, False
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.arguments = [
            *("generation=server", f"generation.base_url={server.url}"),
            *("dataset.limit=8", "clustering.k_clu=2", "figures=false", "tracking.mode=deferred"),
        ]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def data_in(body):
    """The lines of JSON in a request to a judge."""
    lines = body["messages"][-1]["content"].split("\n")
    return [json.loads(line) for line in lines if line.startswith("{")]


def as_judge(server, label, write=lambda labels: {"content": json.dumps(labels)}):
    """Make the server a judge that gives each item `label(item)`, where an item is such as
    `{"id": "1", "step": "Let me check."}`. `write` makes the message of the labels by id."""

    def reply(n):
        items = [line for line in data_in(server.requests[n - 1][1]) if "id" in line]
        return 200, write({item["id"]: label(item) for item in items})

    server.reply = reply
    return reply
