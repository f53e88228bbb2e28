import cv2
import numpy as np
import pytest
from composed import Placed, identities, paste
from hypothesis import given
from hypothesis import strategies as st
from tracking import tally

from facereel import (
    Align,
    ChainError,
    Detect,
    Embed,
    Faces,
    FinishedTrack,
    Frame,
    Frames,
    Select,
    Smooth,
    Stage,
    Templates,
    Track,
    Video,
    Write,
    WriteTracks,
    analyse,
    build_chain,
    face_stages,
)
from facereel.stages.face.quality import QUALITY_FLOOR

BLANK = np.zeros((36, 64, 3), np.uint8)


def faces_at(*centres):
    boxes = [[x - 20, y - 20, x + 20, y + 20] for x, y in centres]
    return Faces.from_detections(boxes, [0.9] * len(boxes), np.zeros((len(boxes), 6, 2)))


class Scripted(Stage):
    """A detector that reports ``script(frame)``: centres, or (confident, faint) centres."""

    gives = frozenset({"faces"})

    def __init__(self, script):
        self.script = script

    def process(self, frames):
        for frame in frames:
            centres = self.script(frame)
            confident, faint = centres if isinstance(centres, tuple) else (centres, [])
            frame.faces = faces_at(*confident)
            frame.faces.faint = faces_at(*faint)


def ids(script, count=50, fps=25, images=None):
    chain = Frames(images or [BLANK] * count, fps=fps) | Scripted(script) | Track()
    return [frame.faces.tracks.tolist() for frame in chain]


@given(st.sampled_from([10, 25, 60]), st.floats(60, 200), st.floats(0, 25))
def test_faces_that_cross_keep_their_ids_at_any_frame_rate(fps, speed, offset):
    def script(frame):
        x = speed * (frame.time - 1)
        return [(x, 0)] if abs(x) < 12 else [(x, 0), (-x, offset)]

    # While one hides the other, nothing here says which is in front.
    assert all(own == [1, 2] for own in ids(script, 2 * fps, fps) if len(own) == 2)


@pytest.mark.parametrize(("gap", "afterwards"), [(0.5, 1), (1.2, 2)])
def test_a_moving_face_keeps_its_id_through_a_short_gap_only(gap, afterwards):
    tracks = ids(lambda f: [] if 0.5 < f.time < 0.5 + gap else [(300 * f.time, 0)])
    assert (tracks[0], tracks[-1]) == ([1], [afterwards])


def test_frames_far_apart_are_not_a_gap():
    assert ids(lambda frame: [(0, 0)], count=4, fps=0.2) == [[1]] * 4


def test_faint_detections_continue_a_track_for_a_while_and_never_start_one():
    tracks = ids(
        lambda frame: ([(0, 0)], [(300, 0)]) if frame.index < 5 else ([], [(0, 0), (300, 0)])
    )
    assert tracks == [[1]] * 30 + [[]] * 20


def test_a_cut_ends_tracks_and_a_change_of_light_does_not():
    random = np.random.default_rng(0)
    first, second = (
        cv2.resize(random.integers(0, 255, (6, 8, 3), np.uint8), (64, 36)) for _ in "ab"
    )
    tracks = ids(lambda frame: [(0, 0)], images=[first, first, first // 3, first, second, second])
    assert tracks == [[1]] * 4 + [[2]] * 2


def test_a_change_of_resolution_keeps_the_track():
    images = [np.zeros((360, 640, 3), np.uint8)] * 2 + [np.zeros((324, 576, 3), np.uint8)] * 2
    assert (
        ids(lambda frame: [(frame.width * 0.95, frame.height * 0.95)], images=images) == [[1]] * 4
    )


def test_smoothing_steadies_a_still_face_and_keeps_up_with_a_fast_one():
    noise = np.random.default_rng(0).normal(0, 0.1, 100)

    def lefts(speed):
        scripted = Scripted(lambda frame: [(20 + speed * frame.time + noise[frame.index], 0)])
        chain = Frames([BLANK] * 100, fps=25) | scripted | Track() | Smooth()
        return np.array([frame.faces.boxes[0, 0] - speed * frame.time for frame in chain])

    assert lefts(0).std() < 0.5 * noise.std()
    assert np.abs(lefts(200)).max() < 1


def test_smoothing_steadies_the_pose_of_a_real_face(portrait):
    def shake(smooth):
        chain = build_chain(portrait, end=3, embed="off", smooth=smooth)
        return np.abs(np.diff([frame.faces.pose[0] for frame in chain], 2, axis=0)).mean()

    assert shake(True) < 0.6 * shake(False)


def test_composed_clips_give_one_person_a_track(data):
    result = tally(range(1000, 1010))
    assert result.mixed == 0
    assert result.appearances <= len(result.tracks) <= 1.2 * result.appearances
    assert result.embeddings < 0.15 * result.faces


def test_a_new_person_in_the_same_place_gets_a_new_id_at_once(data):
    photos = [cv2.imread(str(files[0]), cv2.IMREAD_COLOR_RGB) for files in identities().values()][
        :30
    ]
    images = []
    for photo in photos:
        canvas = np.full((360, 640, 3), 90, np.uint8)
        canvas[:, ::64] = 255
        paste(canvas, photo, Placed("", 320 + 180j, 100))
        images += [canvas] * 3
    tracks = [frame.faces.tracks.tolist() for frame in Frames(images, fps=25) | face_stages()]
    assert tracks == [[person] for person in range(1, 31) for _ in range(3)]


def test_a_steady_face_is_embedded_about_once_a_second(portrait):
    embedded = [frame.time for frame in build_chain(portrait) if frame.faces.has_embedding.any()]
    assert embedded[0] == 0 and np.diff(embedded).max() <= 1.001 and len(embedded) <= 12


def test_finished_tracks_sum_up_their_frames(street):
    seen, finished = {}, []
    for entry in build_chain(street).events():
        if isinstance(entry, Frame):
            for face in entry.faces:
                assert face.track not in [track.id for track in finished]
                seen.setdefault(face.track, []).append((entry.time, face))
        elif isinstance(entry, FinishedTrack):
            finished.append(entry)

    assert sorted(track.id for track in finished) == list(range(1, len(seen) + 1))
    for track in finished:
        times, faces = zip(*seen[track.id], strict=True)
        assert (track.start, track.end, track.frames) == (times[0], times[-1], len(times))
        embedded = [face for face in faces if face.embedding is not None]
        assert np.array_equal(track.best.crop, max(embedded, key=lambda face: face.quality).crop)
        total = sum(f.quality * f.embedding for f in embedded if f.quality >= QUALITY_FLOOR)
        if track.template is None:
            assert not np.any(total)
        else:
            assert np.allclose(track.template, total / np.linalg.norm(total), atol=1e-5)
    assert {track.template is None for track in finished} == {True, False}


def test_quality_falls_with_size_and_blur(sergey):
    frame = analyse(sergey)
    side = frame.faces.boxes[0, 2] - frame.faces.boxes[0, 0]
    small, tiny = (
        cv2.resize(frame.image, None, fx=s / side, fy=s / side, interpolation=cv2.INTER_AREA)
        for s in (40, 12)
    )
    blurred = cv2.GaussianBlur(frame.image, (0, 0), side / 25)
    sharp, *poorer = (analyse(i).faces.quality[0] for i in (frame.image, small, blurred, tiny))
    assert sharp > 0.8 and max(poorer) < 0.75 * sharp and poorer[-1] < QUALITY_FLOOR


@pytest.mark.parametrize("position", range(1, 8))
def test_a_users_function_may_empty_a_frame_anywhere(portrait, tmp_path, position):
    def empty(frame):
        if frame.index % 2 == 0:
            frame.faces = Faces()

    stages = face_stages(smooth=True)
    stages.insert(position, empty)
    chain = Video(portrait, end=0.2) | stages | Write(tmp_path / "a.csv")
    assert [len(frame.faces) for frame in chain] == [0, 1] * 3


def test_faint_detections_do_not_get_past_a_users_filter(street):
    def only_sure(frame):
        frame.faces = frame.faces[frame.faces.scores > 0.7]

    chain = Video(street, end=2) | Detect() | only_sure | Track()
    assert min(face.score for frame in chain for face in frame.faces) > 0.7


def test_orders_that_would_give_empty_results_are_refused():
    chain = Frames([], fps=1) | Detect() | Track()
    with pytest.raises(ChainError, match="Templates must come after Embed"):
        chain | Select() | Align() | Templates() | Embed()
    with pytest.raises(ChainError, match="WriteTracks must come after Templates"):
        chain | WriteTracks("t.jsonl") | Select() | Align() | Templates()
