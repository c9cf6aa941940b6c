"""The job in Faust as its manual teaches it: an agent a topic, and one table write an event."""

import asyncio
import json
import sys
from datetime import datetime

import faust

broker, prefix, folder = sys.argv[1:]


async def main() -> None:
    app = faust.App(
        f"{prefix}-faust",
        broker=f"kafka://{broker}",
        datadir=f"{folder}/state",
        topic_partitions=4,
        topic_disable_leader=True,
        web_enabled=False,
        producer_linger=0.1,
        stream_recovery_delay=0,
    )
    halves = app.Table("halves")
    counts = app.Table("counts", default=int)

    def join(case_id: str, half: list, partition: int) -> None:
        other = halves.get(case_id)
        if other is None:
            halves[case_id] = half
        else:
            counts[json.dumps([partition, *(other + half if len(half) == 1 else half + other)])] += 1

    @app.agent(app.topic(f"{prefix}.predictions"))
    async def predictions(stream):
        async for event in stream.events():
            p = event.value
            day = int(datetime.fromisoformat(p["decided_at"]).timestamp()) // 86_400
            half = [p["model_version"], day, p["region"], p["age"] > 40, p["score"] >= 0.5]
            join(p["case_id"], half, event.message.partition)

    @app.agent(app.topic(f"{prefix}.labels"))
    async def labels(stream):
        async for event in stream.events():
            join(event.value["case_id"], [event.value["genuine"]], event.message.partition)

    @app.timer(2.0)
    async def publish():
        with open(f"{folder}/counts.jsonl", "a") as out:
            for key, total in counts.items():
                partition, *cell = json.loads(key)
                print(json.dumps({"partition": partition, "cell": cell, "count": total}), file=out)

    # Not Faust's own command line, which opens a web server on every interface.
    app.finalize()
    await app.start()
    await asyncio.Event().wait()


asyncio.run(main())
