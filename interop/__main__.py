"""Starts a test server for manual use, and prints its URI and the variables that reach it."""

import argparse
import shlex
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from interop.azure import Azure
from interop.cache import SetupError
from interop.hdfs import Hdfs
from interop.s3 import S3

SERVERS: dict[str, Callable[[], AbstractContextManager[Hdfs | S3 | Azure]]] = {
    "hdfs": Hdfs.start,
    "s3": S3.start,
    "azure": Azure.start,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/python -m interop", description=__doc__)
    parser.add_argument("action", choices=["serve"])
    parser.add_argument("server", choices=SERVERS)
    start = SERVERS[parser.parse_args().server]

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), start() as server:
        exports = [f"export {name}={shlex.quote(value)}" for name, value in server.env.items()]
        print(server.uri, *exports, sep="\n", flush=True)
        print("Ctrl-C stops the server and deletes its data.", file=sys.stderr)
        signal.pause()


if __name__ == "__main__":
    try:
        main()
    except SetupError as error:
        sys.exit(str(error))
