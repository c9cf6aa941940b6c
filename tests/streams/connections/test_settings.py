import asyncio

import pytest

from cohortwatch.errors import BadInput
from cohortwatch_streams.connections.kafka import client_options
from cohortwatch_streams.connections.redis import open_redis
from cohortwatch_streams.connections.registry import open_registry
from cohortwatch_streams.connections.secrets import read_secret
from tests.services.registry import serve_json

BROKER = "127.0.0.1:9092"


@pytest.fixture
def kafka_settings(monkeypatch):
    def options(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"COHORTWATCH_KAFKA_{name}", value)
        return client_options(BROKER)

    return options


def test_a_secret_comes_from_a_variable_or_a_file(monkeypatch, tmp_path):
    assert read_secret("A_SECRET") is None
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbf two words \r\n")
    monkeypatch.setenv("A_SECRET_FILE", str(tmp_path / "secret"))
    assert read_secret("A_SECRET") == " two words "
    monkeypatch.setenv("A_SECRET", "other")
    with pytest.raises(BadInput, match="both A_SECRET and A_SECRET_FILE"):
        read_secret("A_SECRET")


@pytest.mark.parametrize("content", [None, b"", b"\n", b"\xff"])
def test_a_secret_file_that_holds_no_secret_is_an_error_rather_than_no_password(
    monkeypatch, tmp_path, content
):
    if content is not None:
        (tmp_path / "hunter2").write_bytes(content)
    monkeypatch.setenv("A_SECRET_FILE", str(tmp_path / "hunter2"))
    with pytest.raises(BadInput, match="A_SECRET_FILE") as raised:
        read_secret("A_SECRET")
    assert "hunter2" not in str(raised.value)


def test_a_password_goes_over_tls_unless_plain_text_is_named(kafka_settings):
    assert kafka_settings()["security_protocol"] == "PLAINTEXT"
    assert kafka_settings(MECHANISM="plain", USERNAME="a", PASSWORD="b")["security_protocol"] == "SASL_SSL"
    assert "ssl_context" not in kafka_settings(PROTOCOL="SASL_PLAINTEXT")


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"USERNAME": "a", "PASSWORD": "hunter2"}, "MECHANISM"),
        ({"PROTOCOL": "SASL_SSL"}, "MECHANISM"),
        ({"PROTOCOL": "TLS"}, "SSL, SASL_SSL"),
        ({"MECHANISM": "PLAIN", "USERNAME": "a"}, "PASSWORD_FILE"),
        ({"MECHANISM": "PLAIN", "PROTOCOL": "SSL"}, "would ignore"),
        ({"PROTOCOL": "PLAINTEXT", "CA_FILE": __file__}, "would ignore"),
        ({"CA_FILE": __file__}, "CA_FILE"),
        ({"CERT_FILE": __file__, "KEY_PASSWORD": "hunter2"}, "CERT_FILE"),
        ({"KEY_FILE": __file__}, "CERT_FILE"),
        ({"MECHANISM": "OAUTHBEARER"}, "OAUTH_TOKEN"),
        ({"MECHANISM": "OAUTHBEARER", "OAUTH_URL": "http://login.invalid/token"}, "https://"),
    ],
)
def test_settings_that_cannot_work_are_named(kafka_settings, settings, named):
    with pytest.raises(BadInput, match=named) as raised:
        kafka_settings(**settings)
    assert "hunter2" not in str(raised.value)


def test_a_bad_address_is_not_quoted(monkeypatch):
    monkeypatch.setenv("COHORTWATCH_REGISTRY_URL", "a:hunter2@127.0.0.1")
    for opening in (
        lambda: client_options("a:hunter2@127.0.0.1:1"),
        lambda: open_redis("a:hunter2@127.0.0.1"),
        open_registry,
    ):
        with pytest.raises(BadInput, match="HOST:PORT") as raised:
            opening()
        assert "hunter2" not in str(raised.value)


def test_a_token_file_may_be_rotated(kafka_settings, tmp_path):
    (path := tmp_path / "token").write_text("first")
    options = kafka_settings(MECHANISM="OAUTHBEARER", OAUTH_TOKEN_FILE=str(path), OAUTH_EXTENSIONS="a=1, b=2")
    path.write_text("second")
    assert asyncio.run(options["sasl_oauth_token_provider"].token()) == "second"
    assert options["sasl_oauth_token_provider"].extensions() == {"a": "1", "b": "2"}


def test_a_fetched_token_is_kept_until_it_is_stale(kafka_settings, cleanup):
    grants = iter([("stale", 0), ("fresh", 3600)])
    server = serve_json(
        lambda *_: (200, dict(zip(("access_token", "expires_in"), next(grants), strict=True)))
    )
    cleanup.enter_context(server)
    cleanup.callback(server.shutdown)
    url = f"http://127.0.0.1:{server.server_port}"
    options = kafka_settings(
        MECHANISM="OAUTHBEARER", OAUTH_URL=url, OAUTH_CLIENT_ID="a", OAUTH_CLIENT_SECRET="b"
    )
    assert [asyncio.run(options["sasl_oauth_token_provider"].token()) for _ in range(3)] == [
        "stale",
        "fresh",
        "fresh",
    ]
