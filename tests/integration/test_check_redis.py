"""`check --redis` against servers that let a worker in and then refuse it."""

import pytest

from tests.services import Redis, free_port
from tests.streams.cli.commands import ADULT, run

RIGHTS = ["+eval", "+hget", "+hmget", "+hset", "+expire"]


def check(*options):
    with Redis(options) as redis:
        return run("check", "--config", ADULT / "monitor.yaml", "--redis", redis.url)


def as_user(*rights, keys="~cohortwatch:*"):
    return check("--user", "default", "on", "nopass", keys, "-@all", "+hello", *rights)


def test_the_documented_rights_are_enough():
    done = as_user(*RIGHTS)
    assert done.status == 0 and "a report can be written and read" in done.out


@pytest.mark.parametrize("lacking", RIGHTS)
def test_each_of_them_is_needed(lacking):
    done = as_user(*(right for right in RIGHTS if right != lacking))
    assert done.status == 2 and "a worker needs EVAL" in done.out


def test_so_are_the_keys():
    assert "a worker needs EVAL" in as_user(*RIGHTS, keys="~other:*").out


def test_a_cluster():
    done = check("--cluster-enabled", "yes", "--cluster-port", str(free_port()))
    assert done.status == 2 and "Redis Cluster" in done.out


def test_a_replica(redis):
    done = check("--replicaof", "127.0.0.1", str(redis.port))
    assert done.status == 2 and "replica" in done.out
