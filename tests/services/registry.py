"""A stand-in for Schema Registry: the four calls of its HTTP API that serialisers and readers make.

It keeps schemas as they are sent and checks no compatibility. It is quick, and can be made to fail.
tests/platforms has a real registry.
"""

import json
import ssl
from base64 import b64encode
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, unquote, urlsplit


class SchemaRegistry:
    def __init__(self, *, login: str | None = None, tls: ssl.SSLContext | None = None) -> None:
        """`login` is USER:PASSWORD. While `outage` is set, every answer has that status."""
        self.login, self.outage, self.requests = login, 0, 0
        self.refuses_format = False
        self._schemas: list[dict] = []
        self._subjects: dict[str, list[int]] = defaultdict(list)
        self._server = serve_json(self._answer, tls)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}"

    def add(self, schema: dict | str, kind: str = "AVRO") -> bytes:
        """The five bytes that begin a message of this schema."""
        text = schema if isinstance(schema, str) else json.dumps(schema)
        return b"\0" + self._register("added", {"schema": text, "schemaType": kind}).to_bytes(4)

    def client(self):
        from confluent_kafka.schema_registry import SchemaRegistryClient

        return SchemaRegistryClient({"url": self.url})

    def _register(self, subject: str, schema: dict) -> int:
        if schema not in self._schemas:
            self._schemas.append(schema)
        if (number := self._schemas.index(schema) + 1) not in self._subjects[subject]:
            self._subjects[subject].append(number)
        return number

    def _describe(self, number: int, subject: str | None = None) -> dict:
        schema = {key: value for key, value in self._schemas[number - 1].items() if value != "AVRO"}
        place = {"subject": subject, "version": self._subjects[subject].index(number) + 1} if subject else {}
        return schema | {"id": number} | place

    def _answer(self, request: BaseHTTPRequestHandler, body: bytes) -> tuple[int, dict]:
        self.requests += 1
        if self.outage:
            return self.outage, {"error_code": self.outage, "message": "out of order"}
        if (
            self.login
            and request.headers["Authorization"] != f"Basic {b64encode(self.login.encode()).decode()}"
        ):
            return 401, {"error_code": 401, "message": "Unauthorized"}
        url = urlsplit(request.path)
        query = parse_qs(url.query)
        if self.refuses_format and "format" in query:
            return 400, {"error_code": 400, "message": "Unsupported format"}
        match request.command, [unquote(part) for part in url.path.split("/")[1:]]:
            case "GET", ["schemas", "ids", number] if 0 < int(number) <= len(self._schemas):
                return 200, self._describe(int(number))
            case "GET", ["schemas", "ids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case "GET", ["subjects", subject, "versions", version]:
                return 200, self._describe(self._subjects[subject][int(version) - 1], subject)
            case "POST", ["subjects", subject, *_]:
                number = self._register(subject, json.loads(body))
                return 200, self._describe(number, subject)
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def __enter__(self) -> "SchemaRegistry":
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


def serve_json(answer, tls: ssl.SSLContext | None = None) -> ThreadingHTTPServer:
    """Serves `answer(request, body) -> (status, document)` on 127.0.0.1 until `shutdown`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, document = answer(self, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

        do_POST = do_GET

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    return server
