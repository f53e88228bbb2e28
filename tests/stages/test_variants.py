"""Files as people really have them give the clean file's result, or say why not."""

import numpy as np
import pytest
from peer import overlap

from facereel import SourceError, SourceGap, Video, build_chain

SAME_IDENTITY = 0.45


def relative_boxes(frame):
    return frame.faces.boxes / np.tile([frame.width, frame.height], 2)


def test_readable_variants_give_the_clean_faces_at_the_same_times(variants):
    clean = {
        round(frame.time, 2): frame
        for frame in build_chain(variants / "ok-clean.mp4", embed="every")
    }
    files = sorted(variants.glob("ok-*"))
    assert len(files) >= 50
    faults = {}
    for file in files:
        chain = build_chain(file, embed="every")
        frames = list(chain)
        count = 1 if "still" in file.name else 25 if "vfr" in file.name else 50
        assert (len(frames), chain.errors) == (count, []), file.name
        assert [frame.index for frame in frames] == list(range(count))
        overlaps, cosines = [], []
        for frame in frames:
            expected = clean[round(frame.time, 2)]
            assert frame.width / frame.height == pytest.approx(
                expected.width / expected.height, 0.01
            )
            overlaps.append(overlap(relative_boxes(expected)[0], relative_boxes(frame))[0])
            cosines.append(frame.faces.embeddings[0] @ expected.faces.embeddings[0])
        recoloured = "grey" in file.name or "hdr" in file.name
        if min(overlaps) < 0.8 or min(cosines) < (SAME_IDENTITY if recoloured else 0.8):
            faults[file.name] = (min(overlaps), min(cosines))
    assert faults == {}


def test_readable_variants_give_the_clean_picture(variants):
    clean = next(iter(Video(variants / "ok-clean.mp4"))).image.astype(float)
    for file in variants.glob("ok-*"):
        if not any(word in file.name for word in ("grey", "odd-size")):
            error = np.abs(next(iter(Video(file))).image - clean).mean()
            assert error < (25 if "hdr" in file.name else 7), file.name


@pytest.mark.parametrize("threads", ["1", "4"])
@pytest.mark.parametrize(
    ("name", "at_least", "message"),
    [
        ("truncated-faststart.mp4", 20, "cut short"),
        ("truncated-fragmented.mp4", 20, "damaged"),
        ("truncated.mkv", 20, "cut short"),
        ("truncated.ts", 20, None),  # It states no length, so a clean cut leaves no trace.
        ("packet-header.mp4", 49, "could not be decoded: 1"),
        ("packet-payload.mp4", 50, "corrupt"),
        ("starts-mid-gop.ts", 40, "before the first key frame: 6"),
    ],
)
def test_damaged_variants_give_what_survives(
    variants, monkeypatch, threads, name, at_least, message
):
    monkeypatch.setenv("FACEREEL_THREADS", threads)
    chain = Video(variants / f"damaged-{name}") | []
    frames = list(chain)
    assert len(frames) >= at_least
    assert [frame.index for frame in frames] == [round(frame.time * 25) for frame in frames]
    if message:
        (error,) = chain.errors
        assert message in error.reason


def test_a_lost_frame_leaves_a_gap_marker_in_its_place(variants, monkeypatch):
    monkeypatch.setenv("FACEREEL_THREADS", "1")
    entries = list((Video(variants / "damaged-packet-header.mp4") | []).events())
    (gap,) = (n for n, entry in enumerate(entries) if isinstance(entry, SourceGap))
    assert (entries[gap - 1].index, entries[gap + 1].index) == (22, 24)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("empty.mp4", "empty"),
        ("text.mp4", "not a video or image"),
        ("truncated-no-faststart.mp4", "index is missing"),
        ("header-only.mp4", "no frame"),
        ("audio-only.m4a", "sound but no video"),
        ("audio-with-cover.m4a", "sound but no video"),
        ("concat-playlist.mp4", "playlist"),
        ("hls-playlist.m3u8", "playlist"),
        ("huge-dimensions.gif", "too large.*40 megapixels"),
    ],
)
def test_unreadable_variants_name_the_cause(variants, name, cause):
    with pytest.raises(SourceError, match=rf"^\S+: [^\n]*{cause}[^\n]*$"):
        list(Video(variants / f"bad-{name}"))
