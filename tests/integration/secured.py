"""Kafka, Redis and a token server that ask for certificates, passwords and tokens."""

import json
import ssl
import time
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import parse_qs

import trustme
from confluent_kafka import admin
from cryptography.hazmat.primitives import serialization

from tests.services import Kafka, Redis, free_port

# With characters that a URL, a shell or SCRAM's own syntax could trip over.
PASSWORD = "c0rrect,horse=battery/st@ple"
KEY_PASSWORD = "k3y-passw0rd-of-the-client"
_LOGIN = "org.apache.kafka.common.security.{}LoginModule required {};"


class Certificates:
    def __init__(self, folder):
        self.folder = folder
        authority = trustme.CA()
        self.ca = self._write("ca", authority.cert_pem.bytes())
        self.other_ca = self._write("other-ca", trustme.CA().cert_pem.bytes())
        self._server = authority.issue_cert("127.0.0.1")
        self.server = self._write("server", _key(self._server) + self._server.cert_chain_pems[0].bytes())
        client = authority.issue_cert("monitor.invalid", common_name="monitor")
        self.client = self._write("client", client.cert_chain_pems[0].bytes())
        self.client_key = self._write("client-key", _key(client, KEY_PASSWORD))

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._server.configure_cert(context)
        return context

    def _write(self, name, pem):
        (self.folder / f"{name}.pem").write_bytes(pem)
        return str(self.folder / f"{name}.pem")


def _key(certificate, password=None):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = (
        serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    )
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)


def secured_kafka(certificates):
    """`monitor` may do anything, `guest` only what `allow` grants. Setting up uses the plain port."""
    users = f'user_monitor="{PASSWORD}" user_guest="{PASSWORD}"'
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificates.server,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates.ca,
        "ssl.principal.mapping.rules": "RULE:^.*CN=([a-z]+).*$/$1/",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.plain.sasl.jaas.config": _LOGIN.format("plain.Plain", users),
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": _LOGIN.format("scram.Scram", ""),
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": _LOGIN.format("scram.Scram", ""),
        "listener.name.sasl.oauthbearer.sasl.jaas.config": _LOGIN.format(
            "oauthbearer.OAuthBearer", 'unsecuredLoginStringClaim_sub="broker"'
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:monitor",
    }
    return Kafka(
        settings, listeners={"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"}, reads=[certificates.folder]
    )


def add_scram_user(kafka):
    client = kafka.admin()
    for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
        user = admin.UserScramCredentialUpsertion(
            "monitor", admin.ScramCredentialInfo(mechanism, 4096), PASSWORD.encode()
        )
        client.alter_user_scram_credentials([user])["monitor"].result(30)


def allow(kafka, kind, prefix, *operations):
    client, pattern, allowed = (
        kafka.admin(),
        admin.ResourcePatternType.PREFIXED,
        admin.AclPermissionType.ALLOW,
    )
    bindings = [
        admin.AclBinding(kind, prefix, pattern, "User:guest", "*", one, allowed) for one in operations
    ]
    for future in client.create_acls(bindings).values():
        future.result(30)


def secured_redis(certificates):
    port = free_port()
    files = {"cert": certificates.server, "key": certificates.server, "ca-cert": certificates.ca}
    options = ["--port", "0", "--tls-port", str(port), "--user", "default", "off"]
    options += [word for name, path in files.items() for word in (f"--tls-{name}-file", path)]
    options += ["--user", "monitor", "on", f">{PASSWORD}", "~*", "+@all"]
    service = Redis(options, port=port, reads=[certificates.folder])
    service.url = f"rediss://{service.address}"
    return service


def token(seconds=3600):
    """Unsigned, which is what Kafka's built-in validator takes. It checks the subject and the expiry."""
    now = int(time.time())
    parts = [{"alg": "none"}, {"sub": "monitor", "iat": now - 7200, "exp": now + seconds}]
    return "".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


def grant_token(request, body):
    """OAuth 2's client credentials grant, for `serve_json`."""
    expected = "Basic " + b64encode(b"monitor:c0rrect%2Chorse%3Dbattery%2Fst%40ple").decode()
    if request.headers["Authorization"] != expected or parse_qs(body.decode())["grant_type"] != [
        "client_credentials"
    ]:
        return 401, {"error": "invalid_client"}
    return 200, {"access_token": token(), "token_type": "bearer", "expires_in": 3600}
