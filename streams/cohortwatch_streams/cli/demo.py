"""`cohortwatch demo`"""

import argparse
import os
import signal
import sys
import threading

from cohortwatch.errors import BadInput, Failure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=int, default=8470, metavar="N", help="of the page (default: %(default)s)"
    )
    parser.add_argument("--exit-when-done", action="store_true", help="stop once the story is told")


def run(arguments: argparse.Namespace) -> int:
    """The `worker` command takes the main thread, so that no process can outlive the demo."""
    if not 0 < arguments.port < 65_536:
        raise BadInput("--port must be from 1 to 65535")
    # Settings meant for a real broker or registry must not reach the embedded one.
    for name in [name for name in os.environ if name.startswith("COHORTWATCH_")]:
        del os.environ[name]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    import asyncio

    from cohortwatch_streams.cli.main import main
    from cohortwatch_streams.demo.claims import MONITOR_FILE
    from cohortwatch_streams.demo.show import embedded_broker, perform

    page, history_sent = f"http://127.0.0.1:{arguments.port}/", threading.Event()

    def beside_the_worker(broker: str) -> None:
        try:
            asyncio.run(perform(broker, page, history_sent.set, then_stop=arguments.exit_when_done))
        except Exception as error:
            if isinstance(error, Failure | BrokenPipeError):
                print(f"cohortwatch: {error}", file=sys.stderr, flush=True)
            else:
                sys.excepthook(type(error), error, error.__traceback__)
            os._exit(1)
        os.kill(os.getpid(), signal.SIGTERM)  # the worker stops in order, with status 0

    with embedded_broker() as broker:
        threading.Thread(target=beside_the_worker, args=[broker], daemon=True).start()
        history_sent.wait()
        options = [f"--config={MONITOR_FILE}", f"--broker={broker}", f"--port={arguments.port}"]
        return main(["worker", *options, "--embedded-broker", "--log-level=warning"])
