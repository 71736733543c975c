"""The two modes of a client script, for drivers that block."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

READERS = int(os.environ["READERS"])
IDS = range(1, int(os.environ["READS"]) + 1)


def main(check: Callable[[], None], read: Callable[[], Iterable[int]]) -> None:
    """`read` opens a connection and yields the price of each item in IDS."""
    if sys.argv[1] == "check":
        check()
        return
    with ThreadPoolExecutor(READERS) as pool:
        print(sum(pool.map(lambda _: sum(read()), range(READERS))))
