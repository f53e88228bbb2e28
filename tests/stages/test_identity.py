import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from commands import facereel, records
from hypothesis import given
from hypothesis import strategies as st
from library import synthetic_views

from facereel import ChainError, Gallery, Identify, SourceError, analyse, build_chain, verify
from facereel.stages.identity import grouping
from facereel.stages.identity.gallery import Roster
from facereel.stages.identity.grouping import Span, group_tracks
from facereel.stages.identity.subjects import one_template
from facereel.stages.identity.thresholds import match_threshold
from facereel.weights import CATALOGUE


def side_by_side(*photos):
    return np.hstack([cv2.imread(str(p), cv2.IMREAD_COLOR_RGB)[:, 40:210] for p in photos])


@pytest.fixture
def three(lfw_people):
    return list(lfw_people.values())[:3]


@pytest.fixture
def folder(three, tmp_path):
    (tmp_path / "people/Zoë 김").mkdir(parents=True)
    for photo in three[0][:3]:
        shutil.copy(photo, tmp_path / "people/Zoë 김")
    shutil.copy(three[1][0], tmp_path / "people/=cmd|'<b>'.JPG")
    return tmp_path / "people"


def test_named_unknown_and_too_poor(folder, three):
    gallery = Gallery(folder)
    faces = analyse(side_by_side(*(photos[5] for photos in three)), gallery=gallery).faces
    faces = faces[faces.boxes[:, 0].argsort()]
    assert list(faces.names) == ["Zoë 김", "=cmd|'<b>'", None]
    assert list(faces.identities) == ["named", "named", "unknown"]
    smeared = cv2.blur(side_by_side(three[0][5]), (1, 21))
    (face,) = analyse(cv2.GaussianBlur(smeared, (0, 0), 4), gallery=gallery).faces
    assert (face.name, face.identity) == (None, "unsure")


def test_a_name_goes_to_the_better_of_two_faces_in_a_frame(folder, three):
    faces = analyse(side_by_side(three[1][4], three[1][0]), gallery=folder).faces
    assert list(faces.names[faces.boxes[:, 0].argsort()]) == [None, "=cmd|'<b>'"]


def test_a_close_runner_up_means_no_name():
    roster = Roster(("a", "b"), np.array([[1, 0], [0.8, 0.6]]), 0.4)
    assert roster.match(np.array([1.0, 0])).is_clear
    torn = roster.match(np.array([0.95, 0.31]))
    assert torn.similarity > 0.9 and not torn.is_clear


def test_strangers_filmed_by_the_same_camera_get_no_name(signers, tmp_path):
    shutil.copy(signers / "yes.mkv", tmp_path / "Ben.mkv")
    tracks = [t for t in build_chain(signers, gallery=tmp_path).tracks() if t.template is not None]
    assert {Path(t.source).name for t in tracks if t.name} == {"help.mkv", "yes.mkv"}
    assert {t.identity for t in tracks} == {"named", "unknown"}


def test_unusable_gallery_photos_are_named_and_the_rest_work(folder, three, tmp_path):
    cv2.imwrite(str(folder / "blank.png"), np.zeros((99, 99, 3), np.uint8))
    cv2.imwrite(str(folder / "pair.png"), side_by_side(three[0][0], three[2][0])[..., ::-1])
    result = facereel("run", three[1][5], "--gallery", folder, "-q", "-o", tmp_path / "out.csv")
    blank, pair = result.stderr.splitlines()
    assert result.exit_code == 1
    assert "blank.png: no face" in blank and "pair.png: it is not clear" in pair
    assert pd.read_csv(tmp_path / "out.csv")["name"][0] == "'=cmd|'<b>'"


def test_a_gallery_follows_its_folder(folder, three):
    gallery = Gallery(folder)
    assert not gallery.refresh()
    shutil.copy(three[2][0], folder / "New.jpg")
    shutil.rmtree(folder / "Zoë 김")
    assert gallery.refresh() and gallery.names == ("=cmd|'<b>'", "New")


def test_a_face_can_be_picked_from_a_group(three):
    group = side_by_side(*(photos[0] for photos in three))
    for number, photos in enumerate(three, start=1):
        assert one_template([group], number) @ one_template(photos[1:4]) > 0.5
    with pytest.raises(SourceError, match="has no face 4"):
        one_template([group], 4)


def test_thresholds_and_models_cannot_be_mixed_up(folder, sergey, data, tmp_path):
    small, large = (match_threshold(CATALOGUE["w600k_mbf"], size) for size in (5, 5000))
    assert 0.35 < small < large < 0.45
    assert (
        "not a distance" in facereel("run", sergey, "--gallery", folder, "--threshold", 1.24).stderr
    )
    own = shutil.copy(data / "models/w600k_mbf.onnx", tmp_path)
    assert (
        "give --threshold"
        in facereel("run", sergey, "--gallery", folder, "--recognizer", own).stderr
    )
    other = Identify(Gallery(folder, recognizer="mobilefacenet"))
    with pytest.raises(RuntimeError, match="same recognizer"):
        (build_chain(sergey) | other).run()
    with pytest.raises(ChainError, match="takes a Gallery"):
        Identify(folder)


def test_verify_photos_and_clips(three, signers):
    (verdict,) = records(facereel("verify", *three[0][:2], "--json").stdout)
    assert verdict["same"] and verdict["similarity"] > verdict["threshold"]
    assert facereel("verify", three[0][0], three[1][0]).stdout.startswith("different people")
    assert verify(signers / "book.mkv", signers / "walk.mkv").same
    assert not verify(signers / "help.mkv", signers / "thanks.mkv").same


def made_up_tracks(seed, count, people):
    random = np.random.default_rng(seed)
    faces = random.standard_normal((people, 512), np.float32) / np.float32(512**0.5)
    owners = random.integers(people, size=count)
    return synthetic_views(random, faces[owners]), owners


@given(st.integers(0, 99), st.integers(1, 60))
def test_tracks_on_screen_together_are_never_one_person(seed, count):
    templates, _ = made_up_tracks(seed, count, 3)
    starts = np.random.default_rng(seed).uniform(0, 40, count)
    labels = group_tracks(templates, [Span(0, start, start + 1) for start in starts], 0.4)
    together = np.triu(abs(starts - starts[:, None]) <= 1, 1)
    assert not (together & (labels == labels[:, None])).any()


@pytest.mark.parametrize("exact_up_to", [0, 10_000])
def test_grouping_recovers_the_owners(exact_up_to, monkeypatch):
    monkeypatch.setattr(grouping, "EXACT_UP_TO", exact_up_to)
    templates, owners = made_up_tracks(1, 1500, 40)
    labels = group_tracks(templates, [Span(n, 0, 1) for n in range(1500)], 0.4)
    assert ((labels == labels[:, None]) == (owners == owners[:, None])).all()


def test_known_people_stay_apart_and_take_in_new_tracks():
    templates, _ = made_up_tracks(2, 4, 1)
    a, b, c, new = group_tracks(templates, [Span(n, 0, 1) for n in range(4)], 0.4, [7, 7, 8, None])
    assert a == b != c and new in (a, c)
