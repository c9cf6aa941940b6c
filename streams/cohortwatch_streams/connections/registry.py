"""Schemas from a Schema Registry, through Confluent's client."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from cohortwatch.errors import BadInput, Failure
from cohortwatch_streams.connections.secrets import read_secret, require_secret
from cohortwatch_streams.connections.tls import key_password, tls_context, tls_files

PREFIX = "COHORTWATCH_REGISTRY"
_SCHEMA_NOT_FOUND = 40403


class RegistryUnavailable(Failure):
    """No fault of the message at hand: read it again later."""


class Schema(NamedTuple):
    type: str
    text: str  # for Protobuf, its source or a file descriptor in base64
    imports: dict[str, str]  # the text of each schema that it refers to, by name, dependencies first


class Registry:
    def __init__(self, settings: dict[str, Any]) -> None:
        from confluent_kafka.schema_registry import SchemaRegistryClient

        for name in ("httpx", "httpx2"):  # they log each address, with any password in it
            logging.getLogger(name).setLevel(logging.WARNING)
        # The client blocks its caller, who does the waiting and retrying.
        self._client = SchemaRegistryClient(settings | {"timeout": 3, "max.retries": 0})

    def schema(self, schema_id: int) -> Schema | None:
        """None only if the registry itself says that it has no such schema."""
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        with _outages():
            try:
                found = _serialized_if_offered(self._client.get_schema, schema_id, None)
            except SchemaRegistryError as error:
                if error.error_code == _SCHEMA_NOT_FOUND:
                    return None
                raise
            return Schema(found.schema_type or "AVRO", found.schema_str or "", self._imports(found, {}))

    def _imports(self, schema: Any, imports: dict[str, str]) -> dict[str, str]:
        for reference in schema.references or ():
            if reference.name not in imports:
                place = reference.subject, reference.version
                found = _serialized_if_offered(self._client.get_version, *place, True).schema
                self._imports(found, imports)
                imports[reference.name] = found.schema_str or ""
        return imports


def _serialized_if_offered(get: Callable[..., Any], *arguments: Any) -> Any:
    """Only Protobuf has a serialized form. For the rest, a registry may refuse the word."""
    from confluent_kafka.schema_registry.error import SchemaRegistryError

    try:
        return get(*arguments, fmt="serialized")
    except SchemaRegistryError as error:
        if error.http_status_code not in (400, 422):
            raise
    return get(*arguments)


def open_registry() -> Registry | None:
    """None when no registry is set up. Nothing is sent until a schema is needed."""
    url = read_secret(f"{PREFIX}_URL")
    if not url:
        return None
    settings: dict[str, Any] = {"url": url}
    if user := read_secret(f"{PREFIX}_USERNAME"):
        settings["basic.auth.user.info"] = f"{user}:{require_secret(f'{PREFIX}_PASSWORD')}"
    files = tls_files(PREFIX)
    if any(files):
        tls_context(PREFIX)  # names a bad file better than the client would
        settings |= {"ssl.ca.location": files.ca, "ssl.certificate.location": files.certificate}
        if files.certificate:
            settings |= {"ssl.key.location": files.key, "ssl.key.password": key_password(PREFIX)}
    try:
        return Registry(settings)
    except ValueError:
        raise BadInput(f"write {PREFIX}_URL as https://HOST:PORT, with the user and password apart") from None


@contextmanager
def _outages() -> Iterator[None]:
    """The client passes on whatever its HTTP library raises, with text that may quote the address."""
    try:
        yield
    except Exception as error:
        status = getattr(error, "http_status_code", None)
        if status in (401, 403):
            cause = f"refused the credentials ({status}); check {PREFIX}_USERNAME and {PREFIX}_PASSWORD"
        elif "CERTIFICATE_VERIFY_FAILED" in str(error):
            cause = f"has a certificate that is not trusted; check {PREFIX}_CA_FILE"
        else:
            cause = f"answered {status}" if status else f"cannot be reached ({type(error).__name__})"
        raise RegistryUnavailable(f"the schema registry {cause}") from None
