"""Sources and stages over plain values, for testing the runtime."""

import random
import threading
import time
from dataclasses import dataclass
from functools import partial

from facereel.pipeline import Feed, Source, Stage


@dataclass
class Item:
    feed: int
    number: int
    nbytes: int = 0
    visits: int = 0


class Counting(Source):
    """One feed for each length. ``fail_at`` is the (feed, number) at which to raise ``error``."""

    max_bytes = 1000

    def __init__(
        self, *lengths, parallel=1, readers=1, nbytes=0, burst=1, fail_at=None, error=None
    ):
        self.burst = burst
        self.lengths, self.nbytes, self.fail_at, self.error = lengths, nbytes, fail_at, error
        self.parallel, self.readers, self.several = parallel, readers, len(lengths) > 1
        self.produced = 0
        self.open_feeds = set()

    def feeds(self):
        return [Feed(f"feed{i}", i, partial(self.read, i)) for i in range(len(self.lengths))]

    def read(self, feed):
        self.open_feeds.add(feed)
        try:
            for number in range(self.lengths[feed]):
                if (feed, number) == self.fail_at:
                    raise self.error
                self.produced += 1
                yield Item(feed, number, self.nbytes)
        finally:
            self.open_feeds.remove(feed)

    def weigh(self, item):
        return item.nbytes


class Jitter(Stage):
    """Visits each item after a random pause, so that workers finish out of order."""

    def __init__(self, batch_size=1, workers=1, stateless=True, fail_at=None, seed=0):
        self.batch_size, self.workers, self.stateless = batch_size, workers, stateless
        self.fail_at = fail_at
        self.random = random.Random(seed)
        self.batches = []
        self.opened = self.closed = 0

    def open(self):
        self.opened += 1

    def process(self, items):
        time.sleep(self.random.choice([0, 0, 0.0005]))
        self.batches.append([(item.feed, item.number) for item in items])
        for item in items:
            if item.number == self.fail_at:
                raise ZeroDivisionError(f"item {item.number}")
            item.visits += 1

    def close(self):
        self.closed += 1


def running_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("facereel-")]


def wait_until_still(read):
    """Return ``read()`` once it has stopped changing."""
    previous = None
    while previous != (current := read()):
        previous = current
        time.sleep(0.03)
    return current
