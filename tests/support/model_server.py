"""Serves scripted replies on loopback, in the place of a language model's HTTP API."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 50}


@dataclass
class Raw:
    """A response as it goes on the wire. `chunks` may be a generator, to take its time.

    A chunk of None cuts the connection.
    """

    chunks: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def sse(*pieces, done=True):
    lines = [
        p if isinstance(p, str) else f"data: {json.dumps(p, ensure_ascii=False)}" for p in pieces
    ]
    return Raw([f"{line}\n\n".encode() for line in [*lines, *["data: [DONE]"] * done]])


def delta(text=None, finish=None, **more):
    return {"choices": [{"delta": {"content": text, **more}, "finish_reason": finish}]}


def streamed(text, finish="stop", **usage):
    half = len(text) // 2
    return sse(
        delta(text[:half]), delta(text[half:], finish), {"choices": [], "usage": USAGE | usage}
    )


def claude(text):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 100}}}
    block = {"type": "content_block_delta", "delta": {"text": text}}
    end = {
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn"},
        "usage": {"output_tokens": 50},
    }
    return sse(start, block, end, {"type": "message_stop"}, done=False)


def plain(body, status=200, headers=None):
    return Raw([json.dumps(body).encode()], status, headers or {})


def error(status, message, headers=None, **details):
    return plain({"error": {"message": message, **details}}, status, headers)


def fenced(code, language="python"):
    return f"```{language}\n{code}\n```"


def prompt_of(body):
    content = (body.get("messages") or body["input"])[-1]["content"]
    return content if isinstance(content, str) else "".join(block["text"] for block in content)


def asks_for_tactics(prompt):
    return "different tactics, as a numbered list" in prompt


class ModelServer(ThreadingHTTPServer):
    """`script` is a list of answers, the last of which repeats, or a function of the prompt.

    A list is kept for proposals: a question about tactics gets an empty answer.
    """

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = [""]
        self.listing = plain({"data": [{"id": "scripted"}]})
        self.bodies, self.headers, self.paths = [], [], []
        self.questions = 0
        self.lock = threading.Lock()

    @property
    def prompts(self):
        return [prompt_of(body) for body in self.bodies]

    @property
    def flags(self):
        return ["--model", "scripted", "--base-url", self.url]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        listing = self.server.listing
        self._send(listing(self.path) if callable(listing) else listing)

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            if not server.bodies:  # A test may have emptied the list, to start the script again.
                server.questions = 0
            number = len(server.bodies) - server.questions
            server.questions += asks_for_tactics(prompt_of(body))
            server.bodies.append(body)
            server.headers.append({name.lower(): value for name, value in self.headers.items()})
            server.paths.append(self.path)
        script = server.script
        if callable(script):
            answer = script(prompt_of(body))
        else:
            answer = (
                "" if asks_for_tactics(prompt_of(body)) else script[min(number, len(script) - 1)]
            )
        self._send(streamed(answer) if isinstance(answer, str) else answer)

    def _send(self, raw):
        if raw is None:
            self.close_connection = True
            return
        self.send_response(raw.status)
        for name, value in {"Transfer-Encoding": "chunked", **raw.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in raw.chunks:
            if chunk is None:
                self.close_connection = True
                return
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
