"""Judges whose replies a test writes: in process, and behind a loopback server."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lm_eval_ext.sources.source import cache_folder


def fenced(prompt, name):
    """Returns the task, reference or answer in a judge's prompt."""
    found = re.search(rf"<{name}-(\w{{12}})>\n(.*)\n</{name}-\1>", prompt, re.DOTALL)
    return found and found[2]


def strict(prompt):
    """Rates an answer 100 if it equals the reference, and otherwise 20."""
    return json.dumps({"rating": 100 if fenced(prompt, "answer") == fenced(prompt, "reference") else 20})


@contextmanager
def chat_server(script=strict, refuse=lambda body, headers: None):
    """Yields the options of that judge, and the bodies received. `refuse` may return a status and a message."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append(body)
            status, message = refuse(body, self.headers) or (200, None)
            if message:
                answer = {"error": {"message": message}}
            else:
                text = script("\n".join(turn["content"] for turn in body["messages"]))
                answer = {"choices": [{"index": 0, "message": {"content": text}, "finish_reason": "stop"}]}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1/chat/completions"
        try:
            yield {"judge": "local-chat-completions", "judge_args": f"model=referee,base_url={url}"}, received
        finally:
            server.shutdown()


def use_own_cache(monkeypatch, folder):
    """Gives the pack an empty cache, except for the index of lm-eval's tasks, which is slow to build."""
    index = cache_folder() / "task-index-1"
    index.mkdir(parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    (folder / index.name).symlink_to(index)
    monkeypatch.setenv("LM_EVAL_EXT_CACHE", str(folder))
