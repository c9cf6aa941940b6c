"""How to reach Kafka, and why it cannot be reached."""

import asyncio
import logging
import os
import re
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from cohortwatch.errors import BadInput, Failure
from cohortwatch_streams.connections.oauth import NoToken, token_provider
from cohortwatch_streams.connections.secrets import read_secret, require_secret
from cohortwatch_streams.connections.tls import tls_context, tls_files

PREFIX = "COHORTWATCH_KAFKA"
PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
PROBE_SECONDS = 10


def client_options(broker: str) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client."""
    mechanism = _choice("MECHANISM", MECHANISMS)
    has_tls = any(tls_files(PREFIX))
    # Credentials cross the network in the clear only when SASL_PLAINTEXT is asked for by name.
    protocol = _choice("PROTOCOL", PROTOCOLS) or (
        "SASL_SSL" if mechanism else "SSL" if has_tls else "PLAINTEXT"
    )
    if not mechanism and (protocol.startswith("SASL") or read_secret(f"{PREFIX}_USERNAME")):
        raise BadInput(f"set {PREFIX}_MECHANISM to one of {', '.join(MECHANISMS)}")
    if (mechanism and not protocol.startswith("SASL")) or (has_tls and not protocol.endswith("SSL")):
        raise BadInput(f"{PREFIX}_PROTOCOL is {protocol}, which would ignore the other {PREFIX} settings")

    options: dict[str, Any] = {"bootstrap_servers": _addresses(broker), "security_protocol": protocol}
    if protocol.endswith("SSL"):
        options["ssl_context"] = tls_context(PREFIX)
    if mechanism:
        options["sasl_mechanism"] = mechanism
    if mechanism == "OAUTHBEARER":
        options["sasl_oauth_token_provider"] = token_provider()
    elif mechanism:
        options["sasl_plain_username"] = require_secret(f"{PREFIX}_USERNAME")
        options["sasl_plain_password"] = require_secret(f"{PREFIX}_PASSWORD")
    return options


async def probe(broker: str) -> None:
    """Returns once any of the brokers has answered. aiokafka's own bootstrap only logs why none did."""
    await ask(broker, None)


async def ask(broker: str, request: Any) -> Any:
    """The response of the first broker that gives one."""
    options = client_options(broker)
    hosts = collect_hosts(options.pop("bootstrap_servers"), randomize=False)
    with silenced():
        for host, port, _ in hosts:
            try:
                async with asyncio.timeout(PROBE_SECONDS):
                    connection = await create_conn(host, port, **options)
                    try:
                        if (await connection.send(MetadataRequest([]))).brokers:
                            return request and await connection.send(request)
                    finally:
                        connection.close()
                # Kafka is still waiting for a login. aiokafka gives no other sign of a bad token.
                cause = (
                    "it refused the token" if "sasl_mechanism" in options else f"it wants {PREFIX}_MECHANISM"
                )
            except (OSError, errors.KafkaError, ValueError) as error:
                cause = _cause(error, options)
    raise Failure(f"cannot use the Kafka broker at {broker}: {cause}")


@asynccontextmanager
async def open_admin(options: Mapping[str, Any]) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**options)
    try:
        await admin.start()
        yield admin
    finally:
        await admin.close()


@contextmanager
def silenced() -> Iterator[None]:
    """For work whose errors are reported in one line, where aiokafka would also log them at length."""
    logger = logging.getLogger("aiokafka")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _cause(error: Exception, options: dict[str, Any]) -> str:
    protocol, mechanism = options["security_protocol"], options.get("sasl_mechanism")
    match error:
        case NoToken():
            return str(error.args[0])
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message}); check {PREFIX}_CA_FILE"
        case errors.UnsupportedSaslMechanismError() | errors.IllegalSaslStateError():
            return f"it does not offer {mechanism} on this port; check {PREFIX}_MECHANISM"
        case errors.SaslAuthenticationFailed() | ValueError() if mechanism:
            return f"it refused the user name or password ({mechanism})"
        case TimeoutError():
            return f"no answer within {PROBE_SECONDS} s"
        case ssl.SSLError() | ConnectionResetError() | errors.KafkaError():
            suspects = [f"that this port speaks {protocol} ({PREFIX}_PROTOCOL)"]
            if protocol.endswith("SSL"):
                suspects.append(f"whether it wants a client certificate ({PREFIX}_CERT_FILE)")
            return f"it closed the connection; check {', and '.join(suspects)}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower() if error.errno > 0 else "its name does not resolve"
    return "nothing accepts the connection"


def _choice(name: str, choices: tuple[str, ...]) -> str:
    value = os.environ.get(f"{PREFIX}_{name}", "").strip().upper()
    if value and value not in choices:
        raise BadInput(f"{PREFIX}_{name} must be one of {', '.join(choices)}")
    return value


def _addresses(broker: str) -> list[str]:
    addresses = [address.strip() for address in broker.split(",")]
    for address in addresses:
        found = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::(\d{1,5}))?", address)
        if not found or int(found[1] or 0) > 65535:
            # Not quoted, since an address with more in it may hold a password.
            raise BadInput("write the broker as HOST:PORT, or several of them with commas between")
    return addresses
