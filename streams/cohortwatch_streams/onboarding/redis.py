"""Whether Redis lets a worker share its reports."""

import asyncio
from contextlib import suppress
from typing import Any

from redis.exceptions import AuthenticationError, ReadOnlyError, RedisError, ResponseError

from cohortwatch_streams.connections.redis import PREFIX, open_redis
from cohortwatch_streams.onboarding.remarks import Remarks
from cohortwatch_streams.status.reports import KEY, STORE_IF_NEWER

_TRIAL_SECONDS = 5


def check_redis(url: str, monitor: str, remarks: Remarks) -> None:
    remarks.heading("Redis")
    try:
        if asyncio.run(_share_a_trial(url, monitor)):
            remarks.fine("a report can be written and read")
        else:
            remarks.problem(
                "it is a Redis Cluster, whose redirections workers do not follow; use one primary"
            )
    except AuthenticationError:
        remarks.problem(f"it refused the login; check {PREFIX}_USERNAME and {PREFIX}_PASSWORD")
    except ReadOnlyError:
        remarks.problem("it is a read-only replica; give the address of its primary")
    except ResponseError as error:
        needs = f"a worker needs EVAL, HGET, HMGET, HSET and EXPIRE on {KEY.format(monitor='*')}"
        remarks.problem(f"it refused a command ({str(error)[:200]}); {needs}")
    except RedisError as error:
        remarks.problem(str(error))


async def _share_a_trial(url: str, monitor: str) -> bool:
    """A worker's commands, on a key that no monitor can have and that soon expires. False for a cluster."""
    client: Any = open_redis(url)
    async with client:
        with suppress(ResponseError):  # a worker needs no right to ask this
            if (await client.info("cluster")).get("cluster_enabled"):
                return False
        key = KEY.format(monitor=f"{monitor}:check")
        await client.eval(STORE_IF_NEWER, 1, key, b"0", b"{}", _TRIAL_SECONDS)
        await client.hget(key, "stamp")
        await client.hmget(key, "stamp", "report")
    return True
