"""Real servers on 127.0.0.1 for tests, benchmarks and `make services`. Each is a context manager."""

from tests.services.kafka import Kafka
from tests.services.prometheus import Alertmanager, Prometheus
from tests.services.redis import Redis
from tests.services.service import free_port, wait_until

__all__ = ["Alertmanager", "Kafka", "Prometheus", "Redis", "free_port", "wait_until"]
