"""Small HTTP servers on this machine's loopback address."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(respond):
    """Yield the address of a server that calls `respond(handler)` for each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            respond(self)

        do_POST = do_GET

        def send(self, body, status=200, length=None, headers=None):
            self.send_response(status)
            self.send_header("Content-Length", str(length or len(body)))
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


class Received(dict):
    """The JSON body of a request, with the request's `headers`."""


@contextmanager
def json_api(answer):
    """Yields an API's address and the bodies that it receives. `answer(body)` returns (body, status[, headers])."""
    received = []

    def respond(handler):
        sent = Received(json.loads(handler.rfile.read(int(handler.headers["Content-Length"]))))
        sent.headers = handler.headers
        received.append(sent)
        body, status, *headers = answer(sent)
        handler.send(json.dumps(body).encode(), status, headers={"Content-Type": "application/json", **dict(*headers)})

    with serving(respond) as address:
        yield address, received


def said(content=None, reason="stop", usage=None, **message):
    """Returns a chat API's answer, for `json_api`."""
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": content, **message}}
    return {"choices": [choice], "usage": usage}, 200


def failed(status, message, headers=None):
    """Returns an API's error, for `json_api`."""
    return {"error": {"message": message}}, status, headers or {}
