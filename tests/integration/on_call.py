"""The two ends of a paging test: a live feed whose misses can be turned up, and a webhook."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from random import Random

from confluent_kafka import Producer

REGIONS = ["north", "east", "south", "west", "coast", "hills", "lakes", "plains"]


@contextmanager
def feeding(broker, name):
    """Yields the set of regions in which v1 misses half of the genuine claims. Elsewhere it misses 2%."""
    failing, stop = set(), threading.Event()
    producer, random, ids = Producer({"bootstrap.servers": broker}), Random(7), count()

    def send(topic, **event):
        producer.produce(f"{name}.{topic}", json.dumps(event | {"at": datetime.now(UTC).isoformat()}))

    def feed():
        while not stop.wait(0.1):
            producer.poll(0)
            for region in REGIONS * 6:
                case, genuine, luck = next(ids), random.random() < 0.8, random.random()
                for version, misses in ("v1", 0.5 if region in failing else 0.02), ("v2", 0.02):
                    send(
                        "predictions",
                        id=case,
                        version=version,
                        region=region,
                        score=0.9 if genuine and luck > misses else 0.1,
                    )
                send("labels", id=case, genuine=genuine)
        producer.flush(10)

    thread = threading.Thread(target=feed)
    thread.start()
    try:
        yield failing
    finally:
        stop.set()
        thread.join()


@contextmanager
def webhook():
    """Yields its URL and the list of notifications that it has had."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", received
        finally:
            server.shutdown()
