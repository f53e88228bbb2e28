"""Order, bounds and shutdown, over random pipelines of toy stages."""

from hypothesis import given
from hypothesis import strategies as st
from pytest import raises
from toys import Counting, Item, Jitter, running_threads, wait_until_still

from facereel.pipeline import Pipeline, SourceEnded, SourceStarted, StageError
from facereel.pipeline.run import ENTRIES_PER_SLOT, MIN_SLOTS

HUGE = 10**9  # Over the byte budget, so that items travel one at a time.
ENDLESS = 10**9


@st.composite
def stages(draw):
    stateless = draw(st.booleans())
    workers = draw(st.integers(1, 3)) if stateless else 1
    return Jitter(draw(st.integers(1, 5)), workers, stateless, seed=draw(st.integers(0, 9)))


chains = st.lists(stages(), min_size=1, max_size=4)
sizes = st.sampled_from([0, HUGE])


def assert_shut_down(source, chain):
    assert running_threads() == []
    assert source.open_feeds == set()
    assert all(stage.opened == stage.closed == 1 for stage in chain)


@given(chains, st.lists(st.integers(0, 15), max_size=5), st.integers(1, 3), sizes)
def test_each_feed_arrives_whole_and_in_order_between_its_markers(chain, lengths, parallel, size):
    source = Counting(*lengths, parallel=parallel, readers=3, nbytes=size, burst=3)
    entries = list(Pipeline(source, chain).events())

    for feed, length in enumerate(lengths):
        own = [e for e in entries if (e.feed if isinstance(e, Item) else e.source_id) == feed]
        assert isinstance(own[0], SourceStarted)
        assert own[1:-1] == [Item(feed, n, size, visits=len(chain)) for n in range(length)]
        assert isinstance(own[-1], SourceEnded) and own[-1].outcome == "finished"
    firsts = [e.feed for e in entries if isinstance(e, Item) and e.number == 0]
    assert firsts == sorted(firsts)
    if parallel == 1:
        feeds = [e.feed for e in entries if isinstance(e, Item)]
        assert feeds == sorted(feeds)
    assert all(len(batch) <= stage.batch_size for stage in chain for batch in stage.batches)
    assert_shut_down(source, chain)


@given(chains, st.sampled_from([1, 300, HUGE]))
def test_a_stalled_consumer_bounds_what_is_read(chain, size):
    source = Counting(ENDLESS, nbytes=size)
    slots = [max(s.batch_size * s.workers, MIN_SLOTS) for s in chain] + [MIN_SLOTS]
    room = min(sum(slots) * ENTRIES_PER_SLOT, max(source.max_bytes // size, 1))
    for _ in Pipeline(source, chain):
        # One item is in the consumer's hand and one in the reader's.
        assert wait_until_still(lambda: source.produced) <= room + 2
        break
    assert_shut_down(source, chain)


@given(chains, st.data(), st.integers(0, 12), sizes)
def test_an_error_in_any_stage_follows_the_items_before_it(chain, data, fail_at, size):
    failing = data.draw(st.sampled_from(chain))
    failing.fail_at = fail_at
    source = Counting(ENDLESS, nbytes=size)
    seen = []
    with raises(StageError, match=f"Jitter failed: ZeroDivisionError: item {fail_at}") as caught:
        for item in Pipeline(source, chain):
            seen.append(item.number)

    lost_batch = next(batch for batch in failing.batches if (0, fail_at) in batch)
    assert seen == list(range(lost_batch[0][1]))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert_shut_down(source, chain)


@given(chains, st.integers(0, 1), st.integers(0, 8), sizes)
def test_an_error_in_the_source_follows_the_items_before_it(chain, feed, number, size):
    source = Counting(
        9, 9, 9, readers=3, nbytes=size, burst=4, fail_at=(feed, number), error=KeyError("x")
    )
    seen = []
    with raises(StageError, match="Counting failed: KeyError"):
        for item in Pipeline(source, chain):
            seen.append(item)
    assert len(seen) == 9 * feed + number
    assert_shut_down(source, chain)


@given(chains, st.integers(0, 20), st.sampled_from([None, KeyboardInterrupt, ValueError]), sizes)
def test_leaving_the_loop_anywhere_stops_everything(chain, leave_at, exception, size):
    source = Counting(ENDLESS, ENDLESS, ENDLESS, parallel=2, readers=3, nbytes=size)
    try:
        for count, _ in enumerate(Pipeline(source, chain)):
            if count == leave_at:
                if exception:
                    raise exception
                break
    except (KeyboardInterrupt, ValueError):
        assert exception
    assert_shut_down(source, chain)


@given(chains, st.integers(0, 20), sizes)
def test_stop_delivers_everything_already_read(chain, stop_at, size):
    source = Counting(ENDLESS, ENDLESS, nbytes=size)
    pipeline = Pipeline(source, chain)
    entries = []
    for entry in pipeline.events():
        entries.append(entry)
        if isinstance(entry, Item) and entry.number == stop_at:
            pipeline.stop()
    assert [item.number for item in entries[1:-1]] == list(range(source.produced))
    assert entries[-1].outcome == "stopped"
    assert_shut_down(source, chain)
