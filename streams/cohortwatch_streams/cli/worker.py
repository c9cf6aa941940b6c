"""`cohortwatch worker`"""

import argparse
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cohortwatch.errors import BadInput

if TYPE_CHECKING:
    from cohortwatch.monitor.spec import Monitor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--config", type=Path, nargs="+", action="extend", required=True, metavar="FILE", help="monitor files"
    )
    add("--broker", required=True, metavar="HOST:PORT", help="Kafka bootstrap servers, separated by commas")
    add("--redis", metavar="URL", help="where several workers share the latest report")
    add("--host", default="127.0.0.1", help="the address to serve on (default: %(default)s)")
    add("--port", type=int, default=8470, metavar="N", help="(default: %(default)s)")
    add("--no-auth", action="store_true", help="serve beyond loopback without a token")
    add(
        "--data-dir",
        type=Path,
        metavar="DIR",
        help="Faust's folder; it stays empty, as all state is in Kafka",
    )
    add("--replication", type=int, metavar="N", help="of the topics it creates (default: up to 3)")
    add("--shorten-retention", action="store_true", help="confirm that open cases may be closed sooner")
    add("--existing-topics", action="store_true", help="create no topics; only check them")
    add("--embedded-broker", action="store_true", help="the broker is the one that `demo` starts")
    add(
        "--session-timeout",
        type=float,
        default=15,
        metavar="SECONDS",
        help="how long a silent worker keeps its partitions (default: %(default)s)",
    )
    add("--log-level", choices=["debug", "info", "warning"], default="info")


def run(arguments: argparse.Namespace) -> int:
    # The matrices are small, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import asyncio
    import logging
    import signal
    import threading

    monitors, unreadable = _read(arguments.config)

    from cohortwatch_streams.worker.run import run_worker

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("cohortwatch_streams").setLevel(arguments.log_level.upper())
    # Faust logs under the modules of our subclasses too.
    for library in (
        "aiokafka",
        "faust",
        "mode",
        "asyncio",
        "cohortwatch_streams.kafka.driver",
        "cohortwatch_streams.kafka.tables",
    ):
        # They log each retry as an error. What they cannot mend reaches the user as a monitor's failure.
        logging.getLogger(library).setLevel(
            logging.INFO if arguments.log_level == "debug" else logging.CRITICAL
        )

    # The same goes for the thread of a consumer, whose error also reaches its monitor.
    threading.excepthook = lambda failed: logging.getLogger("faust").info("%r", failed.exc_value)

    loop = asyncio.new_event_loop()
    worker = loop.create_task(
        run_worker(
            monitors,
            arguments.broker,
            unreadable=unreadable,
            shorten_retention=arguments.shorten_retention,
            host=arguments.host,
            port=arguments.port,
            redis_url=arguments.redis,
            open_access=arguments.no_auth,
            data_dir=arguments.data_dir,
            replication=arguments.replication,
            create_topics=not arguments.existing_topics,
            embedded=arguments.embedded_broker,
            session_seconds=arguments.session_timeout,
        )
    )
    for signum in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(signum, worker.cancel)
    # Not `asyncio.run`, which would wait for Faust's tasks; they can outlive a broker that is gone.
    with suppress(asyncio.CancelledError):
        loop.run_until_complete(worker)
    return 0


def _read(paths: list[Path]) -> "tuple[list[Monitor], dict[str, str]]":
    """The monitors, and by its name what is wrong with each other file. Raises if none can be run."""
    from cohortwatch_streams.files.monitor import load_monitor

    monitors: dict[str, Monitor] = {}
    unreadable = {}
    for path in paths:
        try:
            monitor = load_monitor(path)
        except BadInput as error:
            unreadable[path.name] = str(error)
            continue
        if monitors.setdefault(monitor.name, monitor) is not monitor:
            unreadable[path.name] = f"{path}: an earlier monitor file has the name {monitor.name} too"
    if not monitors:
        raise BadInput(next(iter(unreadable.values())))
    return list(monitors.values()), unreadable
