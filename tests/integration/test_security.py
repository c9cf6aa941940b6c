"""Real handshakes with Apache Kafka and Redis, what a refused one says, and what a run leaves behind."""

import asyncio
import json
import uuid
from contextlib import ExitStack
from datetime import timedelta
from functools import partial

import pytest
from confluent_kafka.admin import AclOperation, ResourceType

from cohortwatch.errors import Failure
from cohortwatch_streams.connections.kafka import probe
from cohortwatch_streams.connections.redis import open_redis
from cohortwatch_streams.connections.registry import RegistryUnavailable, open_registry
from tests.inputs import TODAY, confusion, label, monitor, prediction, row
from tests.integration import secured
from tests.integration.secured import KEY_PASSWORD, PASSWORD
from tests.integration.workers import Worker
from tests.records import drain, record, send
from tests.services import free_port, wait_until
from tests.services.registry import SchemaRegistry, serve_json
from tests.streams.cli.commands import run, write

WAYS = ["tls", "mutual-tls", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "oauth-token", "oauth-client"]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return secured.Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def broker(certificates):
    with secured.secured_kafka(certificates) as service:
        secured.add_scram_user(service)
        send(service, "in.predictions", [record(prediction(n)) for n in range(5)])
        send(service, "in.labels", [record(label(n)) for n in range(5)])
        yield service


@pytest.fixture(scope="module")
def login(broker, certificates):
    """The address and the environment for a way to log in, with any settings changed."""
    tokens = serve_json(secured.grant_token, certificates.server_context())
    password_file = write(certificates.folder / "password", f"{PASSWORD}\n")
    ways = {
        "tls": ("TLS", {}),
        "mutual-tls": ("MUTUAL", client_certificate(certificates)),
        **{
            name: ("SASL", {"MECHANISM": name, "USERNAME": "monitor", "PASSWORD_FILE": str(password_file)})
            for name in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
        },
        "oauth-token": ("SASL", {"MECHANISM": "OAUTHBEARER", "OAUTH_TOKEN": secured.token()}),
        "oauth-client": (
            "SASL",
            {
                "MECHANISM": "OAUTHBEARER",
                "OAUTH_URL": f"https://127.0.0.1:{tokens.server_port}/token",
                "OAUTH_CA_FILE": certificates.ca,
                "OAUTH_CLIENT_ID": "monitor",
                "OAUTH_CLIENT_SECRET": PASSWORD,
            },
        ),
    }

    def settings(way, **changes):
        listener, usual = ways[way]
        return broker.addresses[listener], prefixed("KAFKA", {"CA_FILE": certificates.ca} | usual | changes)

    yield settings
    tokens.shutdown()
    tokens.server_close()


@pytest.fixture
def use(monkeypatch):
    def set_all(environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)

    return set_all


def prefixed(service, settings):
    return {f"COHORTWATCH_{service}_{name}": value for name, value in settings.items()}


def client_certificate(certificates):
    return {
        "CERT_FILE": certificates.client,
        "KEY_FILE": certificates.client_key,
        "KEY_PASSWORD": KEY_PASSWORD,
    }


def monitor_file(name, topics="in", **predictions):
    sides = {
        "predictions": {"topic": f"{topics}.predictions", **predictions},
        "labels": {"topic": f"{topics}.labels"},
    }
    return json.dumps(monitor(name=name, shards=1, **sides))


@pytest.fixture(scope="module")
def reports(login):
    with ExitStack() as stack:
        workers = {}
        for way in WAYS:
            address, environment = login(way)
            workers[way] = stack.enter_context(
                Worker(address, monitor_file(way), env=environment, session_timeout=30)
            )
        return {way: worker.wait_for_report(way) for way, worker in workers.items()}


@pytest.mark.parametrize("way", WAYS)
def test_a_worker_runs_over(reports, way):
    assert confusion(row(reports[way])) == (5, 0, 0, 0)


def test_a_wrong_password_ends_a_worker_with_one_line(login):
    address, environment = login("SCRAM-SHA-512", PASSWORD_FILE="", PASSWORD="wr0ng-horse")
    with Worker(address, monitor_file("wrong"), env=environment) as worker:
        assert worker.process.wait(60) == 1
        cause = "it refused the user name or password (SCRAM-SHA-512)"
        assert worker.log() == f"cohortwatch: cannot use the Kafka broker at {address}: {cause}\n"


@pytest.mark.parametrize(
    ("way", "changes", "cause"),
    [
        ("PLAIN", {"PASSWORD_FILE": "", "PASSWORD": "wr0ng-horse"}, "refused the user name or password"),
        ("SCRAM-SHA-256", {"USERNAME": "nobody"}, "refused the user name or password"),
        ("oauth-token", {"OAUTH_TOKEN": secured.token(-3600)}, "refused the token"),
        ("oauth-client", {"OAUTH_CLIENT_SECRET": "wr0ng-horse"}, "answered 401"),
        ("oauth-client", {"OAUTH_CA_FILE": ""}, "gave no token"),
        ("tls", {"CA_FILE": "", "PROTOCOL": "SSL"}, "certificate is not trusted"),
        ("tls", {"CA_FILE": ""}, "speaks PLAINTEXT"),
        ("tls", {"MECHANISM": "PLAIN", "USERNAME": "a", "PASSWORD": "wr0ng-horse"}, "does not offer PLAIN"),
        ("PLAIN", {"MECHANISM": "", "USERNAME": ""}, "speaks SSL"),
        ("mutual-tls", {"CERT_FILE": "", "KEY_FILE": ""}, "client certificate"),
    ],
)
def test_a_failed_handshake_names_its_cause(login, use, caplog, way, changes, cause):
    address, environment = login(way, **changes)
    use(environment)
    with pytest.raises(Failure, match=cause) as raised:
        asyncio.run(probe(address))
    assert "\n" not in str(raised.value) and "horse" not in str(raised.value)
    assert not caplog.records


def test_the_name_on_the_certificate_is_checked(login, use):
    address, environment = login("tls")
    use(environment)
    with pytest.raises(Failure, match="not valid for 'localhost'"):
        asyncio.run(probe(address.replace("127.0.0.1", "localhost")))


def test_the_first_broker_of_a_list_may_be_down(broker):
    closed = f"127.0.0.1:{free_port()}"
    asyncio.run(probe(f"{closed},{broker.address}"))
    with pytest.raises(Failure, match="connection refused"):
        asyncio.run(probe(closed))


def test_check_names_each_missing_right_and_the_documented_ones_are_enough(broker, login, use, tmp_path):
    address, environment = login("PLAIN", USERNAME="guest")
    use(environment)
    config = write(tmp_path / "monitor.yaml", monitor_file("rights"))

    def check():
        return run("check", "--config", config, "--broker", address)

    assert "topic in.predictions does not exist, or this user may not see it" in check().err
    secured.allow(broker, ResourceType.TOPIC, "in.", AclOperation.DESCRIBE)
    assert wait_until(lambda: "may not read topic in.predictions" in check().err)
    secured.allow(broker, ResourceType.TOPIC, "in.", AclOperation.READ)
    secured.allow(broker, ResourceType.TOPIC, "cohortwatch.rights.", AclOperation.READ, AclOperation.CREATE)
    secured.allow(broker, ResourceType.GROUP, "cohortwatch.rights", AclOperation.DESCRIBE)
    lacking = wait_until(lambda: (done := check()).status == 2 and done.out, seconds=20)
    assert "lacks Write, DescribeConfigs on topic cohortwatch.rights.facts" in lacking
    assert "lacks Read on consumer group cohortwatch.rights" in lacking

    secured.allow(
        broker, ResourceType.TOPIC, "cohortwatch.rights.", AclOperation.WRITE, AclOperation.DESCRIBE_CONFIGS
    )
    secured.allow(broker, ResourceType.GROUP, "cohortwatch.rights", AclOperation.READ)
    wait_until(lambda: check().status == 0, seconds=20)
    with Worker(address, config.read_text()) as worker:
        assert confusion(row(worker.wait_for_report("rights"))) == (5, 0, 0, 0)
    assert "agrees with the state" in check().out
    write(config, monitor_file("rights", threshold=0.6))
    changed = check()
    assert changed.status == 2 and "threshold" in changed.out


@pytest.fixture(scope="module")
def locked_redis(certificates):
    with secured.secured_redis(certificates) as service:
        account = {"CA_FILE": certificates.ca, "USERNAME": "monitor", "PASSWORD": PASSWORD}
        yield service.url, prefixed("REDIS", account | client_certificate(certificates))


def test_redis_wants_a_trusted_certificate_and_the_password(locked_redis, certificates, use, tmp_path):
    url, environment = locked_redis
    config = write(tmp_path / "monitor.yaml", monitor_file("redis"))
    for changes, said in [
        ({}, "can be written and read"),
        ({"PASSWORD": "wr0ng-horse"}, "refused the login"),
        ({"CA_FILE": certificates.other_ca}, "certificate verify failed"),
    ]:
        use(environment | prefixed("REDIS", changes))
        done = run("check", "--config", config, "--redis", url)
        assert said in done.out and "horse" not in done.out + done.err
        assert done.status == (2 if changes else 0)


def test_the_registry_wants_a_trusted_certificate_and_the_password(certificates, use):
    with SchemaRegistry(login=f"monitor:{PASSWORD}", tls=certificates.server_context()) as registry:
        registry.add("{}", "JSON")
        usual = {"URL": registry.url, "CA_FILE": certificates.ca, "USERNAME": "monitor", "PASSWORD": PASSWORD}
        use(prefixed("REGISTRY", usual))
        assert open_registry().schema(1).type == "JSON"
        for changes, cause in [
            ({"PASSWORD": "wrong"}, "refused"),
            ({"CA_FILE": certificates.other_ca}, "not trusted"),
        ]:
            use(prefixed("REGISTRY", usual | changes))
            with pytest.raises(RegistryUnavailable, match=cause):
                open_registry().schema(1)


def test_a_run_leaves_no_id_unmapped_field_or_secret_behind(broker, login, locked_redis, use, cleanup):
    registry = cleanup.enter_context(SchemaRegistry(login=f"monitor:{PASSWORD}"))
    head, ids = registry.add({}, "JSON"), [uuid.uuid5(uuid.NAMESPACE_OID, str(n)) for n in range(300)]
    private = {"email": "private@example.invalid", "notes": {"diagnosis": "private-diagnosis"}}
    private["at"] = (TODAY - timedelta(3)).isoformat()  # findings are about recent cases
    private |= {"shop": "private-shop", "buyer": "private-buyer", "amount": "4321.125", "chance": "0.8671875"}
    requests = [
        {"id": str(one), "plan": ["paid", "private-plan"][n % 2]} | private for n, one in enumerate(ids)
    ]
    requests += [{"id": "private-stray", "plan": "paid"} | private, {"plan": "private-no-id"}]
    send(broker, "leaks.attributes", map(record, requests))
    events = [prediction(str(one), **private | {"buyer": f"private-{n % 100}"}) for n, one in enumerate(ids)]
    events += [
        prediction(str(ids[0]), "private-score", **private),
        prediction("private-id", region="private-region", **private),
    ]
    events += [
        prediction("private-2", **private | {key: "private-no-number"}) for key in ("amount", "chance")
    ]
    payloads = [*(head + json.dumps(event).encode() for event in events), head + b'{"private-fragment']
    send(
        broker,
        "leaks.predictions",
        [record(one, "private-key", {"user": "private-header"}) for one in payloads],
    )
    labels = [label(str(one), **private) for one in ids]
    labels += [
        label(str(ids[1]), 0, at=TODAY.isoformat(), shop="private-shop"),
        label(str(ids[2]), "private-word", **private),
        label("private-orphan", **private),
    ]
    send(broker, "leaks.labels", map(record, labels))

    (address, environment), (redis_url, redis_login) = login("SCRAM-SHA-512"), locked_redis
    environment |= redis_login | prefixed(
        "REGISTRY", {"URL": registry.url, "USERNAME": "monitor", "PASSWORD": PASSWORD}
    )
    environment["COHORTWATCH_TOKEN"] = "private-token-of-the-status-page"
    config = json.loads(monitor_file("leaks", "leaks", format="registry"))
    config["predictions"] |= {
        "id": ["id", "shop"],
        "cluster": "buyer",
        "weight": "amount",
        "weight_cap": 5000,
    }
    config["predictions"] |= {"observed_chance": "chance"}
    config["labels"]["id"], config["attributes"] = None, {"topic": "leaks.attributes"}
    config["cohorts"]["plan"] = {"from": "attributes", "values": ["paid"]}
    config["budgets"] = [{"metric": "flag_rate", "max": 0.1}]
    worker = Worker(
        address, json.dumps(config), redis=redis_url, env=environment, arguments=["--log-level", "debug"]
    )
    cleanup.enter_context(worker)
    bearer = {"Authorization": f"Bearer {environment['COHORTWATCH_TOKEN']}"}
    own = [f"cohortwatch.leaks.{name}" for name in ("alerts", "corrections", "rejects")]
    worker.wait_until_ready()
    for topic in own:
        wait_until(partial(drain, broker, topic), f"an event in {topic}", 30)

    async def dump_redis():
        async with open_redis(redis_url) as client:
            await client.config_set("rdbcompression", "no")
            return b"".join([key + await client.dump(key) for key in await client.keys()])

    use(redis_login)
    places = {"redis": wait_until(lambda: asyncio.run(dump_redis()), "a report in Redis", 30)}
    for path in ("/", "/metrics", "/api/v1/monitors/leaks/report"):
        status, places[path] = worker.get(path, bearer)
        assert status == 200
    assert worker.stop() == 0
    places["log and data folder"] = b"".join(
        path.read_bytes() for path in worker.folder.rglob("*") if path.is_file()
    )
    for topic in broker.admin().list_topics(timeout=30).topics:
        if "leaks." in topic:
            places[topic] = b"".join(
                (m.key() or b"") + (m.value() or b"") + repr(m.headers()).encode()
                for m in drain(broker, topic)
            )

    needles = [b"private-", b"private@", b"diagnosis", b"horse", b"4321.125", KEY_PASSWORD.encode()]
    needles += [spelling for one in ids for spelling in (str(one).encode(), one.hex.encode(), one.bytes)]
    assert all(places.values()) and len(places) >= 15
    assert b"north" in places["redis"]
    assert row(json.loads(places["/api/v1/monitors/leaks/report"]), plan="paid")["eligible"] == 150
    leaking = [name for name, content in places.items() if any(needle in content for needle in needles)]
    assert sorted(leaking) == ["leaks.attributes", "leaks.labels", "leaks.predictions"]
