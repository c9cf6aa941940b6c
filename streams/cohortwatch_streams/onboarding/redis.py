"""Whether Redis lets a worker in."""

import asyncio

from redis.exceptions import AuthenticationError, RedisError

from cohortwatch_streams.connections.redis import PREFIX, open_redis
from cohortwatch_streams.onboarding.remarks import Remarks


def check_redis(url: str, remarks: Remarks) -> None:
    async def ping() -> None:
        async with open_redis(url) as client:
            await client.ping()

    remarks.heading("Redis")
    try:
        asyncio.run(ping())
        remarks.fine("it answers")
    except AuthenticationError:
        remarks.problem(f"it refused the login; check {PREFIX}_USERNAME and {PREFIX}_PASSWORD")
    except RedisError as error:
        remarks.problem(str(error))
