import os
import random
import resource
import secrets
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import psutil
import pytest
from commands import COMMAND, facereel, records, wait_until
from composed import FPS, Placed, paste
from library import (
    grouping_f1,
    naming,
    search_scores,
    synthetic_library,
    synthetic_views,
    write_clips,
)
from rig import free_port

from facereel import Library, LibraryError, Video, cut_clips
from facereel.stages.output.encode import VideoWriter

AWKWARD = "=1+1 \"q\" 'é김' <img src=x onerror=alert(1)> #%?"


def content(path):
    query = """SELECT fingerprint, start, end, vector, jpeg
        FROM templates NATURAL JOIN thumbnails JOIN tracks ON track = tracks.id
        JOIN sources ON sources.id = source ORDER BY 1, 2, 4"""
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


def files_by_person(library):
    return sorted(sorted(m.path.stem for m in person.appearances) for person in library.people())


@pytest.fixture(scope="module")
def reference(signers, tmp_path_factory):
    with Library(tmp_path_factory.mktemp("reference") / "library.db") as library:
        assert library.index(signers).files == 6
    return library.store.path


@pytest.fixture
def library(reference, tmp_path):
    with Library(shutil.copy(reference, tmp_path)) as library:
        yield library


@pytest.fixture
def footage(library, signers, tmp_path):
    """Copies of the library's files, whose originals have gone."""
    with library.store.writing() as db:
        db.execute("UPDATE sources SET location = '/unplugged' || location")
    return Path(shutil.copytree(signers, tmp_path / "footage", copy_function=shutil.copyfile))


def test_a_copy_does_not_displace_its_original(library, signers, tmp_path):
    shutil.copyfile(signers / "yes.mkv", tmp_path / "copy.mkv")
    assert library.index(tmp_path / "copy.mkv").known == 1
    assert ["help", "yes"] in files_by_person(library)


def test_search_grouping_and_naming_on_composed_clips(data, tmp_path):
    truth = write_clips(tmp_path, range(2000, 2030))
    with Library(tmp_path / "library.db") as library:
        library.index(tmp_path)
        recall, precision = search_scores(library, truth)
        assert recall >= 0.94 and precision >= 0.99
        assert grouping_f1(library, truth) >= 0.97
    wrong, strangers, named, members = naming(tmp_path, truth)
    assert wrong == 0 < strangers and named >= 0.9 * members


def test_appearances_of_one_second_are_caught_and_timed(lfw_people, tmp_path):
    people = list(lfw_people.values())[:6]
    photos = [frame.image for frame in Video([own[0] for own in people])]
    writer = VideoWriter(tmp_path / "brief.mp4")
    for index in range(6 * 41):
        canvas = np.full((360, 640, 3), 120, np.uint8)
        if index % 41 >= 41 - FPS:
            paste(canvas, photos[index // 41], Placed("", 300 + 180j, 100))
        writer.write(canvas, index / FPS)
    writer.close()
    with Library(tmp_path / "library.db") as library:
        library.index(tmp_path)
        for number, own in enumerate(people):
            (moment,) = library.search(*own[1:3])
            end = (number + 1) * 41 / FPS
            assert (moment.start, moment.end) == pytest.approx((end - 1, end), abs=0.2)


def test_the_signers_are_four_people(library):
    assert files_by_person(library) == [["book", "walk"], ["help", "yes"], ["sister"], ["thanks"]]
    assert library.store.path.stat().st_mode & 0o777 == 0o600


def test_search_from_the_command_line_and_cut_clips(library, signers, tmp_path):
    options = ("--library", library.store.path, "--json", "--clips", tmp_path / "clips")
    found = records(facereel("search", signers / "yes.mkv", *options).stdout)
    assert [Path(moment["source"]).name for moment in found] == ["help.mkv", "yes.mkv"]
    for clip, moment in zip(sorted((tmp_path / "clips").iterdir()), found, strict=True):
        with av.open(clip) as container:
            assert container.duration / 1e6 == pytest.approx(
                moment["end"] - moment["start"], abs=0.1
            )
    assert facereel("search", signers / "yes.mkv", *options).exit_code == 2


def test_moved_swapped_changed_and_unplugged_files(library, footage, portrait):
    moved = library.index(footage)
    assert (moved.files, moved.known) == (0, 6)
    before = files_by_person(library)
    for old, new in (("yes", "spare"), ("sister", "yes"), ("spare", "sister")):
        (footage / f"{old}.mkv").rename(footage / f"{new}.mkv")
    assert library.index(footage).files == 0 and ["help", "sister"] in files_by_person(library)

    shutil.copyfile(portrait, footage / "walk.mkv")
    assert library.index(footage).files == 1
    after = files_by_person(library)
    assert ["book"] in after and ["walk"] in after and len(after) == len(before) + 1

    shutil.rmtree(footage)
    assert len(library.index(footage).errors) == 1 and files_by_person(library) == after


def test_corrections_outlast_further_indexing(library, footage, ffmpeg, tmp_path):
    by_file = {m.path.stem: (p.id, m.tracks) for p in library.people() for m in p.appearances}
    path = ("--library", library.store.path)
    facereel("name", by_file["thanks"][0], AWKWARD, *path)
    facereel("merge", by_file["sister"][0], AWKWARD.upper(), *path)
    facereel("split", *by_file["yes"][1], *path)
    library.index(footage)
    ffmpeg("-i", footage / "book.mkv", footage / "again.mp4")
    ffmpeg("-i", footage / "thanks.mkv", "-t", 1.2, tmp_path / "thanks.mkv")
    (tmp_path / "thanks.mkv").replace(footage / "thanks.mkv")
    library.index(footage, redo=True)
    expected = [["again", "book", "walk"], ["help"], ["sister", "thanks"], ["yes"]]
    assert files_by_person(library) == expected
    assert len(records(facereel("search", "--name", AWKWARD, "--json", *path).stdout)) == 2
    assert "already called" in facereel("name", by_file["book"][0], AWKWARD, *path).stderr


def test_forgetting_leaves_no_trace(library, signers):
    path = library.store.path
    person = next(p for p in library.people() if p.appearances[0].path.stem == "help")
    library.name(person.id, "Erasable Name")
    assert library.search(signers / "yes.mkv")
    before = content(path)
    assert facereel("forget", "erasable name", "--library", path).exit_code == 0
    assert facereel("forget", "--source", signers / "sister.mkv", "--library", path).exit_code == 0
    gone = set(before) - set(content(path))
    on_disk = b"".join(file.read_bytes() for file in path.parent.iterdir())
    pieces = [blob[start : start + 32] for row in gone for blob in row[3:] for start in (700, 900)]
    assert len(gone) == 3
    assert not [piece for piece in (*pieces, b"Erasable", b"sister.mkv") if piece in on_disk]
    assert all(moment.doubtful for moment in library.search(signers / "yes.mkv"))
    assert library.index(signers / "yes.mkv").files == 0


def test_other_libraries_are_refused_untouched(library, signers, sergey):
    path = library.store.path

    def refused(reason, *options):
        before = path.read_bytes()
        for command in (("index", signers), ("search", sergey)):
            result = facereel(*command, "--library", path, *options)
            assert result.exit_code == 1 and reason in result.stderr
        assert path.read_bytes() == before

    refused("made with the recogniser w600k_mbf", "--recognizer", "mobilefacenet")
    for pragma, reason in (
        ("user_version = 2", "upgrade"),
        ("application_id = 1", "not a facereel"),
    ):
        with closing(sqlite3.connect(path)) as db:
            db.execute(f"PRAGMA {pragma}")
        refused(reason)
    path.write_text("my notes, " * 99)
    refused("not a database")
    with pytest.raises(LibraryError, match="not a library"):
        Library(path.with_name("typo.db"), create=False)


def test_a_library_of_format_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript(Path(__file__).with_name("library_format_1.sql").read_text("utf-8"))
    with Library(tmp_path / "old.db", create=False) as library:
        zoe, other = library.people()
        assert (zoe.name, other.name, library.thumbnail(zoe)) == ("Zoë", None, b"best")
        assert [(moment.source, moment.start, moment.end) for moment in zoe.appearances] == [
            ("/footage/caf\\xe9.mp4", 10, 12),
            ("/footage/talk.mp4", 1, 4.5),
            ("door", 1.7e9, 1.7e9 + 5),
        ]
        assert [moment.tracks for moment in library.search_template(np.eye(8)[1])] == [(2,)]


def count_files(path):
    if path.exists():
        with Library(path) as library, library.store.reading() as db:
            return db.execute("SELECT count(*) FROM sources").fetchone()[0]
    return 0


def test_kills_and_a_full_disk_change_nothing_and_search_works_meanwhile(
    reference, signers, tmp_path
):
    path = tmp_path / "library.db"
    command = [*COMMAND, "index", signers, "--library", path]
    chance = random.Random(0)
    for files in (1, 3):
        with subprocess.Popen(command) as process:
            wait_until(lambda files=files: count_files(path) >= files)
            time.sleep(chance.uniform(0, 0.02))
            process.kill()
    with Library(path) as library, subprocess.Popen([*command, "--redo"]) as process:
        template = np.frombuffer(content(path)[0][3], np.float16)
        while process.poll() is None:
            assert library.search_template(template)
            time.sleep(0.01)
    assert content(path) == content(reference)

    path.unlink()
    Library(path).close()
    limit = (path.stat().st_size,) * 2
    full = subprocess.run(
        command,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
        capture_output=True,
        text=True,
    )
    assert full.returncode == 1 and len(full.stderr.splitlines()) == 1
    assert facereel(*command[3:]).exit_code == 0 and content(path) == content(reference)


def test_a_ray_cluster_that_loses_a_worker_gives_the_same_library(reference, signers, tmp_path):
    pytest.importorskip("ray")
    # The second keeps Ray on loopback.
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    login = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    port, env = free_port(), os.environ | quiet | login
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # It holds sockets.
        start = ["start", "--head", "--block", f"--port={port}", "--node-ip-address=127.0.0.1"]
        start += [
            "--num-cpus=4",
            "--include-dashboard=false",
            f"--temp-dir={short}",
            "--object-store-memory=100000000",
        ]
        head = psutil.Popen([Path(sys.executable).with_name("ray"), *start], env=env)
        try:
            wait_until(Path(short, "ray_current_cluster").exists)
            command = [*COMMAND, "index", signers, "--library", tmp_path / "ray.db"]
            with subprocess.Popen([*command, "--ray", f"127.0.0.1:{port}"], env=env) as driver:
                wait_until(lambda: [p for p in head.children(True) if "_scan_one" in p.name()], 60)[
                    0
                ].kill()
            assert driver.returncode == 0
        finally:
            for process in (*head.children(True), head):
                if process.is_running():
                    process.kill()
    assert content(tmp_path / "ray.db") == content(reference)


def test_a_shortlist_search_finds_what_an_exact_one_does(tmp_path):
    library, faces, owners = synthetic_library(tmp_path / "library.db", 20_000, 3000)
    queries = synthetic_views(np.random.default_rng(0), faces[owners[:10]])
    queries[0] = synthetic_views(np.random.default_rng(1), faces[:1])  # By far the most frequent.
    with library:
        for owner, query in zip([0, *owners[1:10]], queries, strict=True):
            found = {track - 1 for m in library.search_template(query) for track in m.tracks}
            assert found == set(np.flatnonzero(owners == owner))


def test_the_report_plays_a_moment_and_keeps_names_as_text(browser, signers, ffmpeg, tmp_path):
    clip = tmp_path / "footage" / f"{AWKWARD}.mp4"
    clip.parent.mkdir()
    inputs = ("-i", signers / "yes.mkv", "-i", signers / "book.mkv")
    ffmpeg(*inputs, "-filter_complex", "concat=n=2", "-pix_fmt", "yuv420p", clip)
    shutil.copy(signers / "thanks.mkv", clip.with_name(os.fsdecode(b"latin\xe9.mkv")))
    with Library(tmp_path / "library.db") as library:
        library.index(clip.parent)
        person = library.people()[0]
        library.name(person.id, f"</script>../{AWKWARD}")
    facereel("people", "--library", library.store.path, "--report", tmp_path / "out/people.html")

    page = browser.new_page()
    page.goto((tmp_path / "out/people.html").as_uri())
    assert page.locator("h2").first.inner_text().startswith(f"</script>../{AWKWARD} person")
    assert page.locator(".row span").first.inner_text() == clip.name
    assert page.evaluate("[...document.images].map(i => i.naturalWidth)") == [112, 112, 112, 0]
    page.locator(".bar button").first.click()
    began = wait_until(lambda: page.evaluate("video.played.length && video.played.start(0)"))
    assert began == pytest.approx(person.appearances[0].start, abs=0.1) and began > 1.5


def test_a_damaged_file_is_read_once_and_a_changed_one_gives_no_clips(signers, tmp_path):
    (clip := tmp_path / "clip.mkv").write_bytes((signers / "yes.mkv").read_bytes()[:-40_000])
    with Library(tmp_path / "library.db") as library:
        assert "damaged" in library.index(clip).errors[0].reason
        moments = library.search(signers / "help.mkv")
        library.forget(library.people()[0].id)
        assert library.index(clip).known == 1 and not library.search(signers / "help.mkv")
    shutil.copyfile(signers / "book.mkv", clip)
    assert "has changed" in cut_clips(moments, tmp_path / "clips")[0].reason
