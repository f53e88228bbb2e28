import threading
import time
from collections import Counter
from functools import partial

import pytest

from facereel.pipeline import (
    LiveFeed,
    Marker,
    Pipeline,
    Source,
    SourceEnded,
    SourceError,
    SourceGap,
    StageError,
)


class Ticking(Source):
    """Each feed offers (feed, number) at its own rate, with a marker after every tenth."""

    several = True
    open_ended = False

    def __init__(self, *pauses, count=100):
        self.live = self
        self._feeds = [
            LiveFeed(str(n), n, partial(self.run, n, pause, count))
            for n, pause in enumerate(pauses)
        ]

    def current(self):
        return self._feeds

    def run(self, feed, pause, count, inlet):
        for number in range(count):
            if inlet.stopped.wait(pause):
                return
            inlet.offer(partial(tuple, (feed, number)))
            if number % 10 == 0:
                inlet.mark(SourceGap(str(feed), feed))


def test_a_slow_stage_drops_and_counts_old_items_but_never_markers():
    pipeline = Pipeline(Ticking(0.01)) | (lambda item: time.sleep(0.1))
    entries = list(pipeline.events())
    numbers = [entry[1] for entry in entries if not isinstance(entry, Marker)]
    assert numbers == sorted(numbers) and numbers[-1] == 99 and len(numbers) < 60
    assert pipeline.stats["Ticking"].dropped == 100 - len(numbers)
    assert sum(isinstance(entry, SourceGap) for entry in entries) == 10


def test_a_busy_feed_gets_no_more_turns_than_a_calm_one():
    counts = Counter()
    for feed, _ in Pipeline(Ticking(0.001, 0.01, count=10**6)) | (lambda item: time.sleep(0.02)):
        counts[feed] += 1
        if counts.total() == 50:
            break
    assert counts[1] >= 20


def test_a_feed_that_fails_ends_alone_and_a_bug_ends_the_run():
    def failing(error, inlet):
        raise error

    source = Ticking(0.001, count=5)
    source.current().append(LiveFeed("bad", 1, partial(failing, SourceError("bad", "gone"))))
    pipeline = Pipeline(source)
    assert len(list(pipeline)) == 5 and [error.reason for error in pipeline.errors] == ["gone"]
    source.current().append(LiveFeed("bug", 2, partial(failing, KeyError())))
    with pytest.raises(StageError, match="KeyError"):
        pipeline.run()


def test_stopping_does_not_wait_for_a_stuck_feed():
    source, release = Ticking(), threading.Event()
    source.current().append(LiveFeed("stuck", 0, lambda inlet: release.wait()))
    pipeline = Pipeline(source)
    for entry in pipeline.events():  # noqa: B007 - the last is checked
        pipeline.stop()
    release.set()
    assert isinstance(entry, SourceEnded) and entry.outcome == "stopped"
