"""Visits on scripted scenes, which need no camera."""

import shutil

import cv2
import numpy as np
import pytest
from composed import Placed, paste

from facereel import Event, Frames, Visits, face_stages

FPS = 10
HERE, THERE = 150 + 150j, 500 + 200j


def events(script, linger=2, zones=(), **options):
    """``script`` lists seconds, each with the (photo, place) pairs then on screen."""

    def frames():
        for seconds, *people in script:
            canvas = np.full((360, 640, 3), 110, np.uint8)
            for photo, place in people:
                image = (
                    photo
                    if isinstance(photo, np.ndarray)
                    else cv2.imread(str(photo), cv2.IMREAD_COLOR_RGB)
                )
                paste(canvas, image, Placed("", place, 100))
            yield from [canvas] * round(seconds * FPS)

    detect, track, *rest = face_stages(**options)
    chain = Frames(frames(), fps=FPS) | detect | track | zones | rest | Visits(linger)
    return [entry for entry in chain.events() if isinstance(entry, Event)]


def told(found):
    visits = list(dict.fromkeys(event.visit for event in found))
    return [(visits.index(event.visit), event.kind) for event in found]


@pytest.fixture
def ann(lfw_people):
    return lfw_people["Abdullah_Gul"]


@pytest.fixture
def bob(lfw_people):
    return list(lfw_people.values())[1]


@pytest.fixture
def gallery(ann, tmp_path):
    shutil.copy(ann[5], tmp_path / "Ann.jpg")
    return tmp_path


def test_one_event_of_each_kind_however_often_the_track_breaks(ann, gallery):
    found = events([(1, (ann[0], HERE)), (1.5,), (1, (ann[1], THERE)), (3,)], gallery=gallery)
    assert told(found) == [(0, "enter"), (0, "identified"), (0, "exit")]
    assert (found[2].name, found[2].reason) == ("Ann", "left")
    assert found[2].duration == pytest.approx(3.4)


def test_a_stranger_is_unknown_once_and_only_after_several_views(bob, gallery):
    long = events([(3, (bob[0], HERE)), (1.5,), (3, (bob[1], THERE))], gallery=gallery)
    assert told(long) == [(0, "enter"), (0, "unknown"), (0, "exit")]
    assert long[2].reason == "stopped"
    assert told(events([(0.8, (bob[0], HERE))], gallery=gallery)) == [(0, "enter"), (0, "exit")]


def test_a_glimpse_raises_nothing_and_a_long_absence_is_a_new_visit(ann):
    assert events([(0.3, (ann[0], HERE)), (2,)]) == []
    found = events([(1, (ann[0], HERE)), (3,), (1, (ann[0], HERE))])
    assert told(found) == [(0, "enter"), (0, "exit"), (1, "enter"), (1, "exit")]


def test_another_person_in_the_same_place_is_another_visit(ann, bob, gallery):
    found = events([(1, (ann[0], HERE)), (1.2,), (3, (bob[0], HERE))], linger=9, gallery=gallery)
    assert told(found)[:4] == [(0, "enter"), (0, "identified"), (1, "enter"), (1, "unknown")]


def test_a_view_too_poor_to_recognise_continues_the_visit_in_its_place(ann):
    poor = cv2.GaussianBlur(cv2.imread(str(ann[0]), cv2.IMREAD_COLOR_RGB), (0, 0), 7)
    found = events([(1, (ann[0], HERE)), (1.5,), (3, (poor, HERE)), (1, (ann[0], HERE))])
    assert told(found) == [(0, "enter"), (0, "exit")]


def test_a_face_that_leaves_the_zone_ends_its_visit_and_can_start_another(ann):
    def only_in_zone(frame):
        frame.faces = frame.faces[: not 1 <= frame.time < 5]

    found = events([(7, (ann[0], HERE))], zones=[only_in_zone])
    assert told(found) == [(0, "enter"), (0, "exit"), (1, "enter"), (1, "exit")]
