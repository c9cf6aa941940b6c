"""Apicurio Registry, in memory, through its copy of Confluent's API."""

from urllib.request import ProxyHandler, build_opener

from confluent_kafka.schema_registry import SchemaRegistryClient

from tests.services import install
from tests.services.service import LocalService


class Apicurio(LocalService):
    program = "java"

    @property
    def url(self) -> str:
        return f"http://{self.address}/apis/ccompat/v6"

    def executable(self) -> str:
        return "java"

    def arguments(self) -> list[str]:
        listening = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={self.port}"]
        return ["-XX:TieredStopAtLevel=1", "-Xmx400m", *listening, "-jar", str(install.apicurio_jar())]

    def ready(self) -> bool:
        try:
            with build_opener(ProxyHandler({})).open(f"{self.url}/subjects", timeout=30):
                return True
        except OSError:
            return False

    def client(self) -> SchemaRegistryClient:
        return SchemaRegistryClient({"url": self.url})
