"""A chat server on loopback that says what a test tells it to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def scripted():
    """Answers with `server.reply(n)` -> (status, message[, finish_reason]); n counts requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                server.requests.append((self.headers["Authorization"], body))
                n = len(server.requests)
            status, message, *given = server.reply(n)
            reason = given[0] if given else "stop" if message.get("content") else "length"
            payload = json.dumps({"choices": [{"message": message, "finish_reason": reason}]})
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(payload.encode())

        def log_message(self, *args):
            pass

    lock = threading.Lock()

    class Server(ThreadingHTTPServer):
        request_queue_size = 128  # the usual 5 drops connections when many requests come at once

    with Server(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.arguments = [
            *("generation=server", f"generation.base_url={server.url}"),
            *("dataset.limit=8", "clustering.k_clu=2", "figures=false", "tracking.mode=deferred"),
        ]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
