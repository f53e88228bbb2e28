import csv
import shutil
import subprocess

import av
import cv2
import numpy as np
import pytest
from accuracy import WIDER
from blurring import (
    coverages,
    glimpses,
    is_in_full_view,
    mask_of,
    masks,
    share_covered,
    slips_on,
    wider_scores,
)
from commands import COMMAND, facereel, wait_until
from composed import FPS, compose
from hypothesis import given
from hypothesis import strategies as st
from material import looped
from PIL import Image

from facereel import Align, Blur, ChainError, Detect, Embed, Frames, Landmarks, Render, Video, blur
from facereel.jobs.blur.regions_csv import read_regions
from facereel.jobs.evaluate.labels import read_wider
from facereel.stages.geometry import grown
from facereel.stages.output.encode import CONTAINERS
from facereel.stages.privacy.paint import painted
from facereel.stages.privacy.trail import Seen, Trail

BOX = np.array([100.0, 100, 150, 150])


def test_wider_faces_are_covered_and_little_else(data):
    labels = read_wider(*WIDER)
    covered, elsewhere = wider_scores(masks(Video(list(labels))), list(labels.values()))
    assert covered >= 0.97 and elsewhere <= 0.05


def test_three_frame_glimpses_sideways_and_cut_by_the_edge(data):
    found = [each for seed in range(200, 204) for each in coverages(glimpses(seed))]
    is_whole = np.array([is_in_full_view(placed) for placed, _ in found])
    covered = np.array([share >= 0.9 for _, share in found])
    assert is_whole.sum() == 48 and covered[is_whole].all() and covered[~is_whole].mean() >= 0.95


def test_every_face_that_opencv_finds_in_the_street_is_covered(street):
    slips, faces = slips_on(street, end=0.6)
    assert slips == 0 and faces > 50


@pytest.mark.parametrize("style", ["blur", "mosaic", "solid"])
def test_hidden_faces_match_their_owners_no_better_than_strangers(lfw_people, style):
    people = list(lfw_people.values())[:60]
    describe = Landmarks() | Align() | Embed()

    def hide(frame):
        frame.faces = frame.faces[:1]
        frame.image = painted(frame.image, grown(frame.faces.boxes, 1.5), style)

    owners = np.array(
        [f.faces.embeddings[0] for f in Video([p[0] for p in people]) | Detect() | describe]
    )
    # The mesh is fitted before hiding, so each face is aligned at its true place.
    chain = Video([p[1] for p in people]) | Detect() | describe[0] | hide | describe[1:]
    cosines = np.array([frame.faces.embeddings[0] for frame in chain]) @ owners.T
    assert np.diag(cosines).mean() - cosines.mean() < 0.025
    assert (cosines.argmax(axis=1) == np.arange(60)).sum() <= 4


def test_only_the_person_to_keep_is_clear(lfw_people):
    scene = list(compose(7, photos_each=3))[45:135]  # At the cut, a stranger takes their place.
    kept = scene[-1][1][-1].person
    shares = coverages(scene, keep=lfw_people[kept][3:])
    assert min(share for placed, share in shares if placed.person != kept) >= 0.9
    assert np.mean([share < 0.1 for placed, share in shares if placed.person == kept]) >= 0.95


def test_a_look_alike_spliced_in_for_three_frames_is_hidden(signers):
    ben, other = (list(Video(signers / name, end=0.7)) for name in ("yes.mkv", "thanks.mkv"))
    frames = [*ben[:9], *other[9:12], *ben[12:]]
    boxes = [
        frame.faces.boxes[frame.faces.boxes[:, 1].argmin()]
        for frame in Video([f.image for f in frames]) | Detect()
    ]
    hidden = masks(Frames([frame.image for frame in frames], fps=30), keep=signers / "help.mkv")
    shares = [share_covered(mask, grown(box, 0.6)) for mask, box in zip(hidden, boxes, strict=True)]
    assert min(shares[9:12]) == 1 and max(shares[-4:]) < 0.1


def test_missed_detections_are_covered_on_both_sides_and_between():
    trail = Trail(is_still=False)
    step = np.array([8, 0, 8, 0])
    for index in (3, 4, 5, 8, 9):
        trail.seen.append(
            Seen(index / FPS, BOX + index * step, grown(BOX + index * step, 1.5), 0.9, False, False)
        )
    for index in range(13):
        guess = trail.at(index / FPS)
        assert (
            guess.hidden
            and share_covered(mask_of(guess.cover[None], (400, 400)), BOX + index * step) == 1
        )
    assert trail.at(1.0) is None


@given(
    st.lists(st.floats(-300, 300), min_size=4, max_size=4),
    st.sampled_from(["blur", "mosaic", "solid"]),
)
def test_painting_changes_its_box_alone_wherever_that_is(edges, style):
    image = np.random.default_rng(0).integers(1, 255, (90, 120, 3), np.uint8)
    box = np.sort(np.reshape(edges, (2, 2)), axis=0).reshape(1, 4)
    changed = (painted(image, box, style) != image).any(axis=2)
    assert not (changed > mask_of(box + np.array([-1, -1, 1, 1]), image.shape)).any()
    inner = mask_of(box, image.shape)
    assert inner.sum() < 400 or changed[inner].mean() > 0.9


def streams_of(path):
    """The video's frame times, and each audio track's start and samples, from the first picture."""
    with av.open(str(path), metadata_errors="replace") as container:
        origin = next(container.decode(container.streams.best("video"))).time or 0
        count = len(container.streams.audio)
    tracks = []
    for number in range(count):
        with av.open(str(path), metadata_errors="replace") as container:
            frames = list(container.decode(audio=number))
            tracks.append((frames[0].time - origin, sum(f.samples / f.sample_rate for f in frames)))
    return [
        (frame.time, cv2.resize(frame.image, (64, 64), interpolation=cv2.INTER_AREA))
        for frame in Video(path)
    ], tracks


@pytest.mark.parametrize("variants", [("portrait_720p", 640)], indirect=True, ids=["portrait"])
def test_every_readable_variant_keeps_its_times_picture_and_sound(variants, tmp_path):
    (tmp_path / "none.csv").write_text("x1,y1,x2,y2\n0,0,2,2")
    for source in sorted(variants.glob("ok-*")):
        output = tmp_path / f"{source.name}.mp4"
        result = blur(source, output, regions=tmp_path / "none.csv")
        (before, sound), (after, copied) = streams_of(source), streams_of(output)
        assert not result.errors
        assert [time for time, _ in after] == pytest.approx(
            [time for time, _ in before], abs=0.001
        ), source
        assert np.abs(before[0][1].astype(int) - after[0][1]).mean() < 4, source
        assert np.allclose(sound, copied, atol=0.07) and len(sound) == len(copied), source


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_sound_stays_in_step_and_metadata_is_left_behind(sergey, ffmpeg, tmp_path, suffix):
    source = tmp_path / "in.mov"
    beep = "aevalsrc='sin(3000*t)*gte(t,0.8)':d=1.5:s=8000"
    pictures = "testsrc2=s=321x241:r=30000/1001:d=0.7"
    settings = f"""-itsoffset 0.3 -f lavfi -i {pictures} -f lavfi -i {beep} -map 0 -map 1 -map 1
        -c:v mjpeg -c:a:0 pcm_mulaw -c:a:1 aac -vsync passthrough
        -metadata location=+48.8577+002.2950/ -metadata:s:a title=Secret"""
    ffmpeg(*settings.split(), source)
    assert facereel("blur", source, tmp_path / f"out{suffix}", "--fast").exit_code == 0

    def beeps_after_the_first_picture(path):
        with av.open(path) as container:
            origin = next(container.decode(video=0)).time
        for track in range(2):
            with av.open(path) as container:
                frames = list(container.decode(audio=track))
            level = np.abs(np.hstack([frame.to_ndarray()[0] for frame in frames]).astype(float))
            yield (
                frames[0].time + (level > level.max() / 2).argmax() / 8000 - origin,
                frames[0].time + len(level) / 8000 - origin,
            )

    before, after = (
        np.array(list(beeps_after_the_first_picture(p)))
        for p in (source, tmp_path / f"out{suffix}")
    )
    assert after[:, 0] == pytest.approx(before[:, 0], abs=0.005)
    assert after[:, 1] == pytest.approx(before[:, 1], abs=0.13)
    content = (tmp_path / f"out{suffix}").read_bytes()
    assert (
        b"48.8577" in source.read_bytes() and b"48.8577" not in content and b"Secret" not in content
    )


def test_a_folder_is_mirrored_without_exif_and_a_bad_file_stops_nothing(sergey, signers, tmp_path):
    (folder := tmp_path / "in/trip").mkdir(parents=True)
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "At home"
    Image.open(sergey).convert("RGB").rotate(90, expand=True).save(folder / "=me.JPG", exif=exif)
    Image.open(sergey).save(folder / "scan.tiff")
    (folder / "broken.mp4").write_text("no")
    regions = tmp_path / "regions.csv"
    extras = ("--save-regions", regions, "--sheet", tmp_path / "sheet.png")
    result = facereel("blur", tmp_path / "in", tmp_path / "out", *extras, "-q")
    assert result.exit_code == 1 and len(result.stderr.splitlines()) == 1
    written = sorted((tmp_path / "out/trip").iterdir())
    assert [path.name for path in written] == ["=me.JPG", "scan.tiff.jpg"]
    assert (
        b"At home" not in written[0].read_bytes()
        and Image.open(written[0]).size == Image.open(sergey).size
    )
    assert not any(frame.faces for frame in Video(written) | Detect(min_score=0.8))
    assert next(iter(Video(tmp_path / "sheet.png") | Detect("yunet", min_face=30))).faces

    again = blur(tmp_path / "in", tmp_path / "again", regions=regions)
    assert [path.read_bytes() for path in again.written] == [path.read_bytes() for path in written]
    assert "has no rows" in again.errors[0].reason
    assert facereel("blur", tmp_path / "in", tmp_path / "in", "--overwrite").exit_code == 2


def test_edited_regions_are_applied(signers, tmp_path):
    clip, regions = signers / "thanks.mkv", tmp_path / "regions.csv"
    blur(clip, tmp_path / "first.mp4", save_regions=regions, fast=True)
    rows = [
        [cell.replace(".", ",") if n > 1 else cell for n, cell in enumerate(row)]
        for row in csv.reader(regions.read_text().splitlines())
    ]
    rows[0] = [name.upper() for name in rows[0]]
    with regions.open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [["My edits"], [], *rows, [""] * 9, ["", "Hide", 0, 0, 50, 50, "", "0:00,5", "1"]]
        )
    blur(clip, tmp_path / "second.mp4", regions=regions, style="solid")
    frames = list(Video(tmp_path / "second.mp4") | Detect(min_score=0.8))
    dark = [frame.time for frame in frames if frame.image[:40, :40].max() < 10]
    assert (dark[0], dark[-1]) == pytest.approx((0.5, 1), abs=0.05)
    assert not any(frame.faces for frame in frames)
    shutil.copy(clip, tmp_path / "other.mkv")
    with pytest.raises(ValueError, match="not among the inputs"):
        blur(tmp_path / "other.mkv", tmp_path / "third.mp4", regions=regions)


@given(
    st.lists(
        st.sampled_from(["1,", "9,", "1.234,", "nan,", "keep,", '"', "\n", ",", "1:30,", "\0"])
    )
)
def test_any_regions_file_is_read_or_refused_by_line(tmp_path_factory, cells):
    (path := tmp_path_factory.getbasetemp() / "fuzz.csv").write_text(
        "x1,y1,x2,y2,frame,start,end,action\n" + "".join(cells)
    )
    try:
        read_regions(path)
    except ValueError as error:
        assert "fuzz.csv" in str(error)


def test_a_killed_run_leaves_a_playable_file_under_another_name(portrait, tmp_path):
    (tmp_path / "regions.csv").write_text("x1,y1,x2,y2\n0,0,900,700")
    command = [*COMMAND, "blur", looped(portrait, tmp_path, 9000), tmp_path / "out.mp4"]
    unfinished = tmp_path / "out.unfinished.mp4"
    with subprocess.Popen([*command, "--regions", tmp_path / "regions.csv"]) as process:
        wait_until(lambda: unfinished.exists() and unfinished.stat().st_size > 900_000)
        process.kill()
    assert not (tmp_path / "out.mp4").exists() and len(list(Video(unfinished))) >= 30


def test_the_stage_hides_a_live_stream(rtsp, signers, ffmpeg, tmp_path):
    settings = "-r 10 -g 5 -pix_fmt yuv420p".split()
    ffmpeg("-i", signers / "thanks.mkv", *settings, tmp_path / "camera.mp4")
    rtsp.start()
    frames = list(Video(rtsp.publish(tmp_path / "camera.mp4"), end=1.5) | Blur(style="solid"))
    assert len(frames) > 3 and all(
        len(frame.extra["hidden"]) and not frame.faces for frame in frames
    )
    assert not any(
        frame.faces for frame in Video([f.image for f in frames]) | Detect(min_score=0.8)
    )


@pytest.mark.parametrize(
    ("container", "codec", "rate"),
    [
        ("mkv", "libopus", 48000),
        ("mkv", "flac", 44100),
        ("avi", "libmp3lame", 8000),
        ("ts", "ac3", 48000),
        ("mov", "pcm_s24le", 96000),
        ("asf", "wmav2", 22050),
    ],
)
def test_any_sound_reaches_any_container(ffmpeg, tmp_path, container, codec, rate):
    source = tmp_path / f"in.{container}"
    inputs = f"-f lavfi -i testsrc=s=64x48:d=1 -f lavfi -i sine=d=1:r={rate}".split()
    many_channels = ["-af", "pan=hexadecagonal|c0=c0"] if rate == 96000 else []
    ffmpeg(*inputs, *many_channels, "-c:a", codec, source)
    for suffix in CONTAINERS:
        (Video(source) | Render(tmp_path / f"out{suffix}")).run()
        ((_, seconds),) = streams_of(tmp_path / f"out{suffix}")[1]
        assert seconds == pytest.approx(1, abs=0.35)


def test_an_unfinished_file_is_not_overwritten_as_it_is_read(signers, tmp_path):
    source = shutil.copyfile(signers / "yes.mkv", tmp_path / "out.unfinished.mkv")
    assert "overwrite the input" in facereel("blur", source, tmp_path / "out.mkv").stderr


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("file,300,30,420,170,,0,4", "describes the file"),
        ("hide,300,30,420,170,0,1.0,1.0", "frame 0 is at 0.00 s"),
        ("hide,0.6,0.1,0.9,0.6,,,", "in pixels"),
        ("hide,1200,120,1680,680,,,", "hides nothing"),
        ("hide,300,30,420,170,,1:00,3:00", "hides nothing"),
        ("file,0,0,320,240,999,,", "another size or length"),
        ("file,0,0,640,480,9,,", "another size or length"),
    ],
)
def test_regions_that_would_let_a_face_slip_are_refused(signers, tmp_path, row, reason):
    (tmp_path / "r.csv").write_text(f"action,x1,y1,x2,y2,frame,start,end\n{row}")
    result = facereel(
        "blur", signers / "thanks.mkv", tmp_path / "out.mp4", "--regions", tmp_path / "r.csv"
    )
    assert result.exit_code and reason in result.stderr and not (tmp_path / "out.mp4").exists()


def test_tinted_and_dark_faces_are_hidden_and_no_two_copies_share_a_name(lfw_people, tmp_path):
    (folder := tmp_path / "in").mkdir()
    photo = cv2.imread(str(lfw_people["Abdullah_Gul"][0]))
    for name, gains in (
        ("a.tiff", (1, 0.02, 1)),
        ("a.tiff.jpg", (0.04,) * 3),
        ("blank.png", (0,) * 3),
    ):
        cv2.imwrite(str(folder / name), (photo * gains).astype(np.uint8))
    result = blur(folder, tmp_path / "out", style="solid")
    assert len(set(result.written)) == 3 and [path.name for path in result.untouched] == [
        "blank.png"
    ]
    assert all(cv2.imread(str(path))[90:170, 90:160].max() < 2 for path in result.written)


def test_rendering_before_blurring_is_refused(sergey, tmp_path):
    with pytest.raises(ChainError, match="Render must come after"):
        Video(sergey) | Render(tmp_path / "clear") | Blur()
