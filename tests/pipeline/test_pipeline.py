import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from toys import Counting, Item, Jitter, running_threads, wait_until_still

from facereel.pipeline import (
    ChainError,
    DamagedSourceError,
    Filter,
    Pipeline,
    SourceEnded,
    SourceError,
    Stage,
    StageError,
    core_budget,
)


def numbers(pipeline):
    return [item.number for item in pipeline]


def test_functions_keep_replace_or_drop_items():
    def double(item):
        return Item(item.feed, item.number * 2)

    seen = []
    pipeline = Pipeline(Counting(5)) | seen.append | double | Filter(lambda item: item.number != 4)
    assert numbers(pipeline) == [0, 2, 6, 8]
    assert [item.number for item in seen] == [0, 1, 2, 3, 4]
    assert pipeline.stats["Filter(<lambda>)"].dropped == 1


def test_a_predicate_given_without_filter_is_explained():
    with pytest.raises(StageError, match="wrap the function in Filter"):
        (Pipeline(Counting(2)) | (lambda item: item.number > 0)).run()


def test_stages_join_without_a_source():
    tail = Jitter() | Jitter() | Filter(lambda item: item.number)
    assert [(i.number, i.visits) for i in Pipeline(Counting(3)) | tail] == [(1, 2), (2, 2)]


class Reverse(Stage):
    def open(self):
        self.held = []

    def process(self, items):
        self.held += items
        return []

    def on_marker(self, marker):
        return [*self.flush(), marker] if isinstance(marker, SourceEnded) else [marker]

    def flush(self):
        held, self.held = self.held, []
        return reversed(held)


def test_a_stage_can_hold_back_more_than_its_queue_holds():
    assert numbers(Pipeline(Counting(100, 2)) | Reverse()) == [*range(99, -1, -1), 1, 0]


def test_held_items_survive_an_error_upstream():
    seen = []
    with pytest.raises(StageError):
        (Pipeline(Counting(9)) | Jitter(fail_at=3) | Reverse() | seen.append).run()
    assert [item.number for item in seen] == [2, 1, 0]


def test_stateless_batches_span_sources():
    source = Counting(*[1] * 9)

    class Late(Jitter):
        def process(self, items):
            wait_until_still(lambda: source.produced)
            super().process(items)

    stage = Late(batch_size=8)
    (Pipeline(source) | stage).run()
    assert max(len({feed for feed, _ in batch}) for batch in stage.batches) >= 4


def test_a_slow_item_does_not_keep_the_other_worker_from_later_ones():
    overtaken = threading.Event()

    class Uneven(Jitter):
        def process(self, items):
            if items[0].number == 0:
                assert overtaken.wait(20)
            elif items[0].number == 3:
                overtaken.set()

    assert numbers(Pipeline(Counting(9)) | Uneven(workers=2)) == list(range(9))


def test_one_failed_source_among_several_is_listed():
    error = SourceError("feed1", "unreadable")
    pipeline = Pipeline(Counting(2, 2, 2, fail_at=(1, 1), error=error))
    assert numbers(pipeline) == [0, 1, 0, 0, 1]
    assert list(map(str, pipeline.errors)) == ["feed1: unreadable"]


def test_a_single_failed_source_raises():
    with pytest.raises(SourceError, match="feed0: unreadable"):
        Pipeline(Counting(2, fail_at=(0, 0), error=SourceError("feed0", "unreadable"))).run()


def test_a_single_damaged_source_delivers_what_survives(caplog):
    pipeline = Pipeline(Counting(5, fail_at=(0, 3), error=DamagedSourceError("feed0", "cut")))
    assert numbers(pipeline) == [0, 1, 2]
    assert len(pipeline.errors) == 1 and "feed0: cut" in caplog.text


def test_building_starts_nothing_and_a_pipeline_runs_again():
    source, stage = Counting(3), Jitter()
    pipeline = Pipeline(source) | stage
    assert (source.produced, stage.opened, running_threads()) == (0, 0, [])
    assert numbers(pipeline) == numbers(pipeline) == [0, 1, 2]


def test_leaving_a_with_block_ends_a_run_that_is_still_held():
    with Pipeline(Counting(10**9)) | Jitter() as pipeline:
        items = iter(pipeline)
        next(items)
        with pytest.raises(ChainError, match="already running"):
            next(iter(pipeline))
    assert running_threads() == []
    assert list(items) == []


def test_a_failed_open_closes_the_earlier_stages_and_reads_nothing():
    class Broken(Stage):
        def open(self):
            raise FileNotFoundError("model")

    source, first = Counting(3), Jitter()
    with pytest.raises(FileNotFoundError, match="while opening Broken"):
        (Pipeline(source) | first | Broken()).run()
    assert (source.produced, first.closed) == (0, 1)


def test_a_blocked_reader_does_not_hold_up_the_caller():
    release = threading.Event()

    class Silent(Counting):
        def read(self, feed):
            yield Item(0, 0)
            release.wait()

    for _ in Pipeline(Silent(1)):
        break
    (reader,) = running_threads()
    release.set()
    reader.join()


def test_a_script_that_abandons_a_run_closes_its_stages_and_exits():
    script = """
from toys import *
from facereel.pipeline import Pipeline
class Loud(Jitter):
    def close(self): print("closed")
items = iter(Pipeline(Counting(10**9)) | Loud(workers=2))
next(items)
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "closed\n", "")


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Jitter, r"write Jitter\(\)"),
        ("Jitter", "expected a stage or a function, not str"),
        (Jitter(workers=2, stateless=False), "must set stateless"),
        (Jitter(batch_size=0), "at least 1"),
        ([Jitter()] * 2, "twice"),
    ],
)
def test_mistakes_are_caught_when_building(step, message):
    with pytest.raises(ChainError, match=message):
        Pipeline(Counting(1)) | step


@pytest.mark.parametrize("slow", ["first", "second", "loop"])
def test_the_report_names_the_bottleneck(slow):
    def pause(name):
        time.sleep(0.01 if name == slow else 0)

    def first(_):
        pause("first")

    def second(_):
        pause("second")

    pipeline = Pipeline(Counting(30)) | first | second
    for _ in pipeline:
        pause("loop")
    assert pipeline.stats.bottleneck == slow
    assert pipeline.stats[slow].p50_ms >= 10
    assert [stage.items for stage in pipeline.stats.stages] == [30] * 4
    assert f"bottleneck: {slow}" in str(pipeline.stats) == repr(pipeline.stats)


def test_the_thread_budget_can_be_set(monkeypatch):
    monkeypatch.setenv("FACEREEL_THREADS", "7")
    assert core_budget() == 7
    monkeypatch.setenv("FACEREEL_THREADS", "many")
    with pytest.raises(ValueError, match="FACEREEL_THREADS"):
        core_budget()


def test_a_stage_can_close_its_own_pipeline_while_the_loop_does():
    entered = threading.Event()

    def close_late(item):
        if item.number == 1:
            entered.set()
            time.sleep(0.05)
            pipeline.close()

    pipeline = Pipeline(Counting(10**9)) | close_late
    for _ in pipeline:
        entered.wait()
        break
    assert running_threads() == []


def test_two_runs_cannot_share_a_stage_that_keeps_state():
    base = Pipeline(Counting(10**9)) | Jitter(stateless=False)
    with base | Jitter() as first, pytest.raises(ChainError, match="in use by another run"):
        next(zip(first, base | Jitter(), strict=True))
