"""`make services`: runs the four servers until interrupted. --install-tools only installs."""

import signal
import sys
from contextlib import ExitStack, suppress

from tests.services import Alertmanager, Kafka, Prometheus, Redis, install
from tests.services.service import in_containers

RULES = install.HOME.parent / "deploy" / "prometheus"


def install_all() -> None:
    install.tools()
    if not in_containers():
        for name in install.PACKAGES:
            install.program(name)
        install.kafka_jars()


def serve() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as running:
        kafka = running.enter_context(Kafka({"auto.create.topics.enable": "true"}))
        redis = running.enter_context(Redis())
        routes = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}
        alertmanager = running.enter_context(Alertmanager(routes))
        config = {
            "global": {"scrape_interval": "5s", "evaluation_interval": "5s"},
            "rule_files": [RULES / "rules.yml"],
            "scrape_configs": [
                {"job_name": "cohortwatch", "static_configs": [{"targets": ["127.0.0.1:8470"]}]}
            ],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
        }
        prometheus = running.enter_context(Prometheus(config, reads=[RULES]))
        print(f"Kafka         {kafka.address}")
        print(f"Redis         {redis.url}")
        print(f"Prometheus    {prometheus.url}  (scrapes a worker on 127.0.0.1:8470)")
        print(f"Alertmanager  {alertmanager.url}", flush=True)
        while True:
            signal.pause()


if __name__ == "__main__":
    install_all() if "--install-tools" in sys.argv else serve()
