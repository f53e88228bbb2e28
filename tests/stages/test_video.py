import itertools
import os
import shutil
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pillow_heif
import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from facereel import SourceError, StageError, Video
from facereel.stages.video.decode import Decoder

PATTERN = ("-f", "lavfi", "-i", "testsrc2=size=96x64:rate=30000/1001:duration=6")
ENCODINGS = {
    "closed.mp4": ("-c:v", "libx264", "-g", 24, "-bf", 3),
    "open.mkv": ("-c:v", "libx264", "-x264-params", "open-gop=1:keyint=24:b-adapt=0"),
    "hevc.mp4": ("-c:v", "libx265", "-x265-params", "keyint=30:log-level=error"),
    "mpeg2.ts": ("-c:v", "mpeg2video", "-g", 12, "-bf", 2),
    "vp9.webm": ("-c:v", "libvpx-vp9", "-g", 30, "-deadline", "realtime"),
    "variable.mp4": ("-vf", "select='lt(n,60)+not(mod(n,7))'", "-fps_mode", "vfr", "-g", 20),
    "scrambled.avi": ("-c:v", "libx264", "-bf", 2),
    "intra.avi": ("-c:v", "mjpeg"),
    "raw.h264": ("-c:v", "libx264", "-g", 24),
}


@pytest.fixture(scope="module")
def clips(ffmpeg, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for name, arguments in ENCODINGS.items():
        ffmpeg(*PATTERN, *arguments, folder / name)
    (folder / "joined.ts").write_bytes((folder / "mpeg2.ts").read_bytes() * 2)
    ffmpeg("-ss", 1.3, "-i", folder / "closed.mp4", "-t", 4, "-c", "copy", folder / "trimmed.mp4")
    return folder


@pytest.fixture
def photo(tmp_path):
    image = cv2.resize(np.random.default_rng(0).integers(0, 255, (4, 6, 3), np.uint8), (96, 64))
    Image.fromarray(image).save(tmp_path / "photo.png")
    return image


@pytest.mark.parametrize("name", ["variable.mp4", "closed.mp4", "mpeg2.ts", "trimmed.mp4"])
def test_times_are_ffprobes(clips, name):
    command = (
        "ffprobe -v error -select_streams v -show_entries frame=pts_time -of default=nk=1:nw=1"
    )
    times = np.array(subprocess.check_output([*command.split(), clips / name]).split(), float)
    chain = Video(clips / name) | []
    assert [frame.time for frame in chain] == pytest.approx(times - times[0], abs=2e-6)
    assert chain.errors == []


def test_time_carries_on_through_joined_recordings(clips):
    times = [frame.time for frame in Video(clips / "joined.ts")]
    assert times == pytest.approx(np.arange(360) * 1001 / 30000, abs=1e-3)


@pytest.mark.parametrize("name", [*ENCODINGS, "joined.ts", "trimmed.mp4"])
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    fps=st.sampled_from([None, 0.5, 1, 2, 7.5, 100]),
    start=st.sampled_from([0, 0.75, 0.78, 1.58, 2.5]),
    length=st.sampled_from([None, 0.5, 2.2]),
)
def test_sampling_gives_exactly_the_frames_a_full_decode_would(clips, name, fps, start, length):
    end = length and start + length
    expected = {}
    for frame in Video(clips / name):
        if start <= frame.time < (end or np.inf):
            expected.setdefault(
                int((frame.time - start + 0.001) * fps) if fps else frame.time, frame
            )
    chain = Video(clips / name, fps=fps, start=start, end=end) | []
    frames = list(chain)
    assert [(f.index, f.time) for f in frames] == [(f.index, f.time) for f in expected.values()]
    assert all(
        np.array_equal(a.image, b.image) for a, b in zip(frames, expected.values(), strict=True)
    )
    assert chain.errors == []


@pytest.mark.parametrize(
    ("options", "at_most"), [({"start": 5}, 45), ({"fps": 0.5}, 40), ({"end": 1}, 35)]
)
def test_sampling_skips_decoding(clips, monkeypatch, options, at_most):
    decoded, frames = [], Decoder._frames
    monkeypatch.setattr(
        Decoder, "_frames", lambda self: (decoded.append(1) or f for f in frames(self))
    )
    assert list(Video(clips / "closed.mp4", **options))
    assert len(decoded) <= at_most


def test_a_start_beyond_the_end_is_an_error(clips):
    with pytest.raises(SourceError, match="no frame between"):
        list(Video(clips / "closed.mp4", start=60))


def test_a_long_soundtrack_is_not_damage(ffmpeg, tmp_path):
    for suffix in ("mp4", "mkv"):
        ffmpeg(*PATTERN, "-f", "lavfi", "-i", "sine=d=9", tmp_path / f"clip.{suffix}")
    chain = Video(tmp_path) | []
    assert (len(list(chain)), chain.errors) == (360, [])


@pytest.mark.parametrize("matrix", ["bt601", "bt709"])
@pytest.mark.parametrize("levels", ["tv", "pc"])
def test_colours_follow_the_tags(ffmpeg, tmp_path, matrix, levels):
    Image.new("RGB", (64, 64), (200, 40, 90)).save(tmp_path / "red.png")
    scale = f"scale=out_color_matrix={matrix}:out_range={levels},format=yuv420p"
    tags = ("-colorspace", "smpte170m" if matrix == "bt601" else matrix, "-color_range", levels)
    ffmpeg("-i", tmp_path / "red.png", "-vf", scale, *tags, "-c:v", "ffv1", tmp_path / "red.mkv")
    (frame,) = Video(tmp_path / "red.mkv")
    assert np.allclose(frame.image[32, 32], (200, 40, 90), atol=3)


def test_hdr_clips_read_side_by_side_keep_their_own_colours(ffmpeg, tmp_path):
    tags = "-pix_fmt yuv420p10le -color_trc arib-std-b67 -color_primaries bt2020 -c:v ffv1"
    for colour in ("red", "green", "blue"):
        inputs = f"-f lavfi -i color={colour}:s=64x48:d=1"
        ffmpeg(*inputs.split(), *tags.split(), tmp_path / f"{colour}.mkv")
    seen = Counter((f.path.stem, f.image[9, 9].argmax()) for f in Video(tmp_path, parallel=3))
    assert seen == {("red", 0): 25, ("green", 1): 25, ("blue", 2): 25}


def test_reserved_colour_tags_are_passed_over(ffmpeg, tmp_path):
    reserved = "h264_metadata=transfer_characteristics=3:colour_primaries=3:matrix_coefficients=3"
    red = ("-f", "lavfi", "-i", "color=red:s=64x48:d=0.04")
    ffmpeg(*red, "-bsf:v", reserved, tmp_path / "red.mp4")
    (frame,) = Video(tmp_path / "red.mp4")
    assert np.allclose(frame.image[9, 9], (255, 0, 0), atol=3)


def test_half_width_recordings_get_a_message_and_a_fix(ffmpeg, tmp_path, caplog):
    ffmpeg("-f", "lavfi", "-i", "color=size=960x1080:duration=0.04", tmp_path / "recorder.mp4")
    assert [frame.width for frame in Video(tmp_path / "recorder.mp4", pixel_aspect=2)] == [1920]
    assert not caplog.text
    assert [frame.width for frame in Video(tmp_path / "recorder.mp4")] == [960]
    assert "--pixel-aspect 2" in caplog.text


def test_folders_are_read_in_natural_order_without_their_strays(photo, tmp_path):
    wanted = ["IMG_2.PNG", "img_10.Png", "José 김.png", "Zoë/12:30.png"]
    folder = tmp_path / "all"
    for name in [*wanted, "._IMG_2.PNG", ".hidden/a.png", "@eaDir/a.png", "notes.txt", "Thumbs.db"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tmp_path / "photo.png", folder / name)
    chain = Video(folder) | []
    assert [frame.source for frame in chain] == [str(folder / name) for name in wanted]
    assert chain.errors == []


def test_one_bad_source_does_not_stop_the_rest(photo, tmp_path):
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "pipe.mp4")
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8\xff\xe0 not a picture")
    names = ["missing.mp4", "photo.png", "empty", "pipe.mp4", "broken.jpg", "x" * 300, "photo.png"]
    chain = Video(tmp_path / name for name in names) | []
    assert [frame.source_id for frame in chain] == [1, 6]
    assert [error.reason.partition(" (")[0] for error in chain.errors] == [
        "no such file or directory",
        "holds no videos or images",
        "is not a regular file",
        "the photo is damaged or cut short",
        "file name too long",
    ]


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.bmp", "a.tiff", "a.avif", "a.ppm", "a.gif"])
def test_photo_formats(photo, tmp_path, name):
    Image.fromarray(photo).save(tmp_path / name, quality=95)
    (frame,) = Video(tmp_path / name, start=5, fps=1) if name != "a.gif" else Video(tmp_path / name)
    assert np.abs(frame.image - photo.astype(float)).mean() < 8


@pytest.mark.parametrize("mode", ["CMYK", "L", "P", "RGBA"])
def test_photo_colour_modes(photo, tmp_path, mode):
    saved = Image.fromarray(photo).convert(mode)
    saved.save(path := tmp_path / ("a.jpg" if mode == "CMYK" else "a.png"), quality=95)
    (frame,) = Video(path)
    assert np.abs(frame.image - np.asarray(saved.convert("RGB"), float)).mean() < 4


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp", "a.tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_with_a_colour_profile_comes_out_upright(photo, tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(photo).save(tmp_path / name, exif=exif, icc_profile=profile, quality=95)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / name)), float)
    (frame,) = Video(tmp_path / name)
    assert np.abs(frame.image - expected).mean() < 8


def test_a_photo_with_a_second_picture_inside_is_one_frame(photo, tmp_path):
    first, preview = Image.fromarray(photo), Image.fromarray(photo[::2, ::2])
    first.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[preview])
    assert [(frame.width, frame.height) for frame in Video(tmp_path / "a.jpg")] == [(96, 64)]


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "renamed.jpg"])
def test_a_tiled_and_rotated_heic_photo_comes_out_upright(photo, tmp_path, name):
    upright = cv2.resize(photo, (1536, 1024))
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn clockwise to show.
    stored = pillow_heif.from_bytes("RGB", (1024, 1536), np.rot90(upright).tobytes())
    stored.save(tmp_path / name, exif=exif.tobytes(), quality=80, tile_size=512)
    (frame,) = Video(tmp_path / name)
    assert np.abs(frame.image - upright.astype(float)).mean() < 4

    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:2000])
    with pytest.raises(SourceError, match="damaged or cut short"):
        list(Video(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("scan.jpg", {"dpi": (300, 150)}),
        ("scan.png", {"dpi": (72, 144)}),
        ("scan.tif", {"compression": "jpeg"}),
        ("moving.webp", {"save_all": True, "append_images": [Image.new("RGB", (96, 64))]}),
    ],
)
def test_photos_as_scanners_and_apps_save_them(photo, tmp_path, name, options):
    Image.fromarray(photo).save(tmp_path / name, **options)
    (frame,) = Video(tmp_path / name)
    assert np.abs(frame.image - photo.astype(float)).mean() < 8


def test_a_16_bit_grey_photo_keeps_its_tones(photo, tmp_path):
    Image.fromarray(photo[..., 0].astype(np.uint16) * 257).save(tmp_path / "a.png")
    (frame,) = Video(tmp_path / "a.png")
    assert np.array_equal(frame.image[..., 2], photo[..., 0])


def test_half_a_photo_is_reported(photo, tmp_path):
    Image.fromarray(photo).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(SourceError, match="cut short"):
        list(Video(path))


def test_png_coded_video_with_a_colour_profile_is_read(ffmpeg, photo, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(photo).save(tmp_path / "a.png", icc_profile=profile)
    ffmpeg("-i", tmp_path / "a.png", "-c", "copy", tmp_path / "a.mov")
    frames = list(Video([tmp_path / "a.mov"] * 20))
    assert len(frames) == 20 and all(np.array_equal(frame.image, photo) for frame in frames)


def test_a_raw_mjpeg_stream_is_a_video(ffmpeg, tmp_path):
    ffmpeg(*PATTERN, "-frames:v", 9, tmp_path / "a.mjpeg")
    assert len(list(Video(tmp_path / "a.mjpeg"))) == 9


def test_recordings_joined_across_a_change_of_streams_are_reported(clips, ffmpeg, tmp_path):
    ffmpeg(*PATTERN, "-mpegts_start_pid", 900, tmp_path / "other.ts")
    # Long enough that the second part lies beyond what is probed on opening.
    ffmpeg("-stream_loop", 2, "-i", clips / "mpeg2.ts", "-c", "copy", tmp_path / "first.ts")
    parts = [(tmp_path / name).read_bytes() for name in ("first.ts", "other.ts")]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    chain = Video(tmp_path / "a.ts", clips / "closed.mp4", parallel=1) | []
    assert list(chain)[-1].index == 179
    assert ["streams change" in error.reason for error in chain.errors] == [True]


def test_iterables_are_read_lazily_and_an_iterator_only_once(photo):
    class Camera:
        def __iter__(self):
            return itertools.repeat(photo)

    assert next(iter(Video(Camera()))).width == 96
    video = Video(iter([photo]))
    assert len(list(video)) == 1
    with pytest.raises(StageError, match="used up"):
        list(video)


@pytest.mark.filterwarnings("ignore:Image size")
def test_an_oversized_photo_is_refused(tmp_path):
    Image.new("1", (20_000, 20_000)).save(tmp_path / "huge.png")
    with pytest.raises(SourceError, match=r"too large.*210 megapixels"):
        list(Video(tmp_path / "huge.png"))


def test_neither_a_playlist_nor_a_url_is_fetched(tmp_path):
    requests = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://user:s3cr/et@127.0.0.1:{server.server_port}/a.ts?token=s3cr"
        (tmp_path / "a.mp4").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{url}\n")
        chain = Video(tmp_path / "a.mp4", url, url.replace("://", ":/"), url[7:]) | []
        frames = list(chain)
        server.shutdown()
    assert (frames, requests, len(chain.errors)) == ([], [], 4)
    assert "s3cr" not in repr(chain.errors)


def test_many_files_and_early_breaks_leave_nothing_behind(clips):
    def usage():
        for _ in range(30):
            for _ in Video(clips / "closed.mp4", clips / "open.mkv"):
                break
        assert sum(1 for _ in Video([clips / "closed.mp4"] * 300, end=0.1)) == 900
        process = psutil.Process()
        return np.array(
            [process.memory_info().rss / 2**20, process.num_threads(), process.num_fds()]
        )

    usage()
    before = usage()
    growth = usage() - before
    assert (growth <= [10, 2, 0]).all(), growth  # A joined thread can take a moment to go.


def test_stopping_mid_decode_a_hundred_times_with_verbose_logs(portrait):
    script = (
        "import av, sys; from facereel import Video; av.logging.set_level(av.logging.DEBUG)\n"
        "for _ in range(100): next(iter(Video(sys.argv[1])))"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", script, portrait], capture_output=True, timeout=120
        ).returncode
        == 0
    )
