import base64
import getpass
import http.client
import io
import json
import logging
import os
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import time
import traceback
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import cv2
import numpy as np
import psutil
import pytest
from commands import COMMAND, facereel, records, wait_until
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt import client as mqtt
from rig import free_port

from facereel import (
    Camera,
    Cameras,
    Chain,
    Detect,
    Event,
    Library,
    SourceError,
    Video,
    Watch,
    read_cameras,
)
from facereel.jobs.watch import delivery
from facereel.jobs.watch.receivers import Mqtt, Webhook
from facereel.stages.live import connection
from facereel.stages.live.address import Address
from facereel.stages.live.pace import Backlog, DecodingLoad

#: mediamtx cannot take a colon in a password, so only the wrong one has it.
PASSWORD, WRONG, TOKEN = "Qx7@Zk9#Jv3", "Qx7@Zk9:Wm2/Jv3#Tr5%", "Yb8Hn4"
SECRETS = ("Qx7", "Zk9", "Wm2", "Jv3", "Tr5", TOKEN)


@pytest.fixture(scope="module")
def clips(signers, ffmpeg, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cameras")
    for name, source, size in (
        ("ben", "yes", "640:480"),
        ("small", "yes", "480:360"),
        ("eve", "walk", "640:480"),
    ):
        settings = ("-vf", f"scale={size},fps=15", "-g", 8, "-bf", 0, "-pix_fmt", "yuv420p")
        ffmpeg("-i", signers / f"{source}.mkv", *settings, folder / f"{name}.mp4")
    return folder


@contextmanager
def watching(*cameras, **options):
    watch = Watch(*cameras, **options)
    watch.seen = []
    watch.kinds = lambda camera=None: [e.kind for e in watch.seen if camera in (None, e.source)]
    loop = threading.Thread(target=lambda: [watch.seen.append(event) for event in watch])
    loop.start()
    try:
        wait_until(lambda: watch.chain.running)
        yield watch
    finally:
        watch.stop()
        loop.join()


@contextmanager
def web_server(get=None, post=None, tls=None):
    members = {"do_GET": get, "do_POST": post, "log_message": lambda *_: None}
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), type("Handler", (BaseHTTPRequestHandler,), members)
    ) as server:
        server.handle_error = lambda *_: None
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"{'localhost' if tls else '127.0.0.1'}:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def tls(tmp_path):
    """A self-signed certificate for localhost, and its key."""
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
    request += " -addext subjectAltName=DNS:localhost"
    subprocess.run(
        [*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    return certificate, key


@pytest.fixture
def mosquitto(tmp_path):
    """Starts a broker on loopback, with further lines of configuration, and gives its port."""
    if not (command := shutil.which("mosquitto", path=f"{os.defpath}:/usr/sbin")):
        pytest.skip("needs the mosquitto command")

    def start(*settings):
        port = free_port()
        lines = [f"user {getpass.getuser()}", f"listener {port} 127.0.0.1", "allow_anonymous true"]
        (tmp_path / "broker.conf").write_text("\n".join([*lines, *settings, ""]))
        broker = running.enter_context(psutil.Popen([command, "-c", tmp_path / "broker.conf"]))
        running.callback(broker.kill)
        wait_until(broker.net_connections)
        return port

    with ExitStack() as running:
        yield start


@pytest.fixture
def mjpeg(sergey):
    """Answers a request with one photo, over and over."""
    jpeg = cv2.imencode(".jpg", cv2.imread(str(sergey)))[1].tobytes()
    head = b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)

    def stream(handler):
        kind = b"multipart/x-mixed-replace;boundary=b"
        handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: %s\r\n\r\n" % kind)
        while True:
            handler.wfile.write(head + jpeg + b"\r\n")
            time.sleep(0.04)

    return stream


def get(port, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path, headers=headers)
    answer = connection.getresponse()
    return answer.status, answer.read()


def test_a_stream_gives_the_results_that_its_file_does(rtsp, clips):
    rtsp.start()
    url = rtsp.publish(clips / "ben.mp4")
    expected = {f.image.tobytes(): f.faces.boxes for f in Video(clips / "ben.mp4") | Detect()}
    frames = list(Video(url, end=1) | Detect())
    assert len(frames) >= 10 and frames[0].time == 0
    for frame in frames:
        assert frame.time == pytest.approx(frame.index / 15, abs=0.002)
        assert frame.faces and np.array_equal(frame.faces.boxes, expected[frame.image.tobytes()])
    result = facereel("run", f"door={url}", "--end", 1, "--fps", 2, "-q")
    assert result.exit_code == 0
    assert [(r["source"], bool(r["faces"])) for r in records(result.stdout)] == [("door", True)] * 2
    assert "cannot share" in facereel("run", f"door={url}", clips / "ben.mp4").stderr


def test_each_outage_gives_one_event_and_holds_up_no_other_camera(rtsp, clips, tmp_path):
    (tmp_path / "other").mkdir()
    with type(rtsp)(tmp_path / "other") as other:
        other.start()
        steady = Camera(other.publish(clips / "eve.mp4"), "steady")
        with watching(Camera(rtsp.url(), "door"), steady, linger=1, skip_quiet=False) as watch:
            times = []

            def outage_then(count, recover):
                wait_until(lambda: watch.kinds("door").count("camera_down") == count)
                before = watch.monitor.analysed["steady"]
                wait_until(lambda: watch.monitor.analysed["steady"] > before + 20)
                wait_until(lambda: watch.kinds("door").count("exit") == count - 1)
                recover()
                wait_until(lambda: watch.kinds("door").count("enter") == count)
                times.append(watch.monitor.latest["door"].time)

            def restart():
                rtsp.start()
                rtsp.publish(clips / "ben.mp4")

            outage_then(1, restart)  # Absent at the start.
            rtsp.stop_publishers()
            outage_then(2, lambda: rtsp.publish(clips / "small.mp4"))
            assert watch.monitor.latest["door"].width == 480
            rtsp.server.suspend()
            outage_then(3, rtsp.server.resume)
            rtsp.stop()
            outage_then(4, restart)
    outage = ["camera_down", "exit", "camera_up", "enter"]
    assert watch.kinds("door") == ["camera_down", "camera_up", "enter", *outage * 3, "exit"]
    exits = [event.reason for event in watch.seen if (event.source, event.kind) == ("door", "exit")]
    assert exits == ["camera_down"] * 3 + ["stopped"] and times == sorted(times)
    assert watch.kinds("steady") == ["camera_up", "enter", "exit"]


def test_cameras_and_gallery_change_while_running_and_visits_are_kept(
    rtsp, clips, signers, tmp_path
):
    rtsp.start()
    (people := tmp_path / "people").mkdir()
    ben, eve = (rtsp.publish(clips / f"{name}.mp4", name) for name in ("ben", "eve"))
    with watching(gallery=people, library=tmp_path / "visits.db", snapshots=True) as watch:
        first, second = watch.cameras.add(ben), watch.cameras.add(eve)
        wait_until(lambda: watch.kinds().count("unknown") == 2)
        shutil.copy(signers / "help.mkv", people / "Ben.mkv")
        wait_until(lambda: "identified" in watch.kinds(first))
        watch.cameras.remove(second)
        wait_until(lambda: "exit" in watch.kinds(second))
    assert watch.kinds(first) == ["camera_up", "enter", "unknown", "identified", "exit"]
    assert watch.kinds(second) == ["camera_up", "enter", "unknown", "exit"]
    jpeg = base64.b64decode(watch.seen[-1].to_record()["snapshot"])
    assert next(
        iter(Video(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)) | Detect())
    ).faces

    with Library(tmp_path / "visits.db") as library:
        (moment,) = library.search(signers / "book.mkv")
        assert moment.source == second and moment.start == pytest.approx(time.time(), abs=60)
        assert {person.name for person in library.people()} == {"Ben", None}
    in_a_month = time.time() + 31 * 86_400
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: in_a_month)
        with Library(tmp_path / "visits.db") as library:
            assert [person.name for person in library.people()] == ["Ben"]


def test_zones_and_smallest_faces_from_a_config_file(rtsp, clips, tmp_path, monkeypatch):
    rtsp.start()
    monkeypatch.setenv("DOOR", rtsp.publish(clips / "ben.mp4"))
    (tmp_path / "cameras.toml").write_text(
        """[Cameras.top]\nURL = "${DOOR}"\nzones.step = [[0, 0], [1, 0], [1, 0.5], [0, 0.5]]
        [Cameras.corner]\nurl = "${DOOR}"\nzones.mat = [[0, 0.9], [0.1, 1], [0, 1]]
        [Cameras.near]\nurl = "${DOOR}"\nmin-face = 200""",
        "utf-8-sig",
    )
    with watching(*read_cameras(tmp_path / "cameras.toml"), skip_quiet=False) as watch:
        wait_until(lambda: min(watch.monitor.analysed[n] for n in ("top", "corner", "near")) > 20)
    assert [(e.source, e.zone) for e in watch.seen if e.kind == "enter"] == [("top", "step")]


def test_an_mjpeg_camera_and_a_still_scene(mjpeg):
    with web_server(get=mjpeg) as place, watching(f"http://{place}/video") as watch:
        wait_until(lambda: watch.cameras.status()[place].quiet > 25)
    assert watch.kinds() == ["camera_up", "enter", "exit"]
    assert watch.monitor.camera_figures()[place]["frames"] < 70


def test_an_https_camera_trusts_only_the_certificate_given(mjpeg, tls):
    with web_server(get=mjpeg, tls=tls) as place:
        assert list(Video(Camera(f"https://{place}/video", ca_file=tls[0]), end=0.1))
        with pytest.raises(SourceError, match="certificate"):
            list(Video(f"https://{place}/video", end=0.1))


def test_receivers_over_tls_need_a_trusted_certificate(tls, mosquitto, monkeypatch, caplog):
    def accept(handler):
        handler.rfile.read(int(handler.headers["Content-Length"]))
        handler.send_response(204)
        handler.end_headers()

    def losses(receiver, seconds):
        sender = delivery.Delivery(receiver)
        sender.put(Event("door", 0, "enter", 0))
        wait_until(lambda: not sender.waiting or f"{sender.name}: its certificate" in caplog.text)
        sender.close(time.monotonic() + seconds)
        return sender.lost

    broker = mosquitto(f"certfile {tls[0]}", f"keyfile {tls[1]}")
    with web_server(post=accept, tls=tls) as hook:
        receivers = {Webhook: f"https://{hook}", Mqtt: f"mqtts://localhost:{broker}"}
        assert [losses(kind(url), 0) for kind, url in receivers.items()] == [1, 1]
        monkeypatch.setenv("SSL_CERT_FILE", str(tls[0]))
        assert [losses(kind(url), 30) for kind, url in receivers.items()] == [0, 0]


def test_rtsps_trusts_only_the_certificate_given(rtsp, clips, tls):
    (certificate, key), port = tls, free_port()
    rtsp.start(
        rtspEncryption="optional",
        rtspsAddress=f"127.0.0.1:{port}",
        rtspServerKey=str(key),
        rtspServerCert=str(certificate),
    )
    rtsp.publish(clips / "ben.mp4")
    url = f"rtsps://localhost:{port}/cam"
    assert list(Video(Camera(url, ca_file=certificate), end=0.3))
    with pytest.raises(SourceError, match="certificate"):
        list(Video(url, end=0.3))


def test_many_streams_use_tcp_and_keep_decoding_beside_a_busy_thread(rtsp, clips):
    udp = {"rtpAddress": "127.0.0.1:28000", "rtcpAddress": "127.0.0.1:28001"}
    rtsp.start(rtspTransports=["udp", "tcp"], **udp)
    cameras = Cameras(*[rtsp.publish(clips / "small.mp4")] * 16, skip_quiet=False)
    with Chain(cameras) as chain:
        threading.Thread(target=chain.run).start()
        deadline = time.monotonic() + 30
        while min(status.frames for status in cameras.status().values()) < 20:
            assert time.monotonic() < deadline  # This loop is the busy thread.
        assert {status.connections for status in cameras.status().values()} == {1}
        assert psutil.Process().net_connections("udp") == []


def test_a_silent_server_is_given_up_on(monkeypatch):
    monkeypatch.setattr(connection, "FIRST_PICTURE_SECONDS", 0.3)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(SourceError, match="in time"),
    ):
        list(Video(f"rtsp://127.0.0.1:{silent.getsockname()[1]}/cam"))


def test_decoding_that_falls_behind_skips_to_a_key_frame():
    backlog = Backlog(DecodingLoad())
    for _ in range(1000):  # A camera whose clock runs at a fifth of its true rate.
        backlog.add(elapsed=0.2, decoding=0.005, played=0.04)
    assert not backlog.must_skip(False, 0)
    for _ in range(40):
        backlog.add(elapsed=0.05, decoding=0.045, played=0.04)
    assert [backlog.must_skip(key, 0) for key in (False, False, True)] == [True, True, False]


def test_decoding_gives_way_only_when_it_crowds_out_analysis():
    backlog = Backlog(load := DecodingLoad())
    backlog.add(elapsed=2, decoding=0.1, played=2)
    backlog.must_skip(True, dropped=0)
    backlog.add(elapsed=1, decoding=0.1, played=1)
    assert not backlog.must_skip(False, dropped=9)
    load.add(cpu_seconds=1000)
    assert not backlog.must_skip(False, dropped=0) and backlog.must_skip(False, dropped=9)


def test_the_command_delivers_everywhere_and_ends_cleanly_on_sigterm(rtsp, clips, mosquitto):
    rtsp.start()
    posts, messages, port = [], [], mosquitto()

    def receive(handler):
        posts.append(json.loads(handler.rfile.read(int(handler.headers["Content-Length"]))))
        handler.send_response(503 if len(posts) == 1 else 204)
        handler.end_headers()

    subscriber = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    subscriber.on_message = lambda _client, _data, message: messages.append(message)
    try:
        subscriber.connect("127.0.0.1", port)
        subscriber.subscribe("home/#", 1)
        subscriber.loop_start()
        with web_server(post=receive) as hook:
            command = [*COMMAND, "watch", f"door={rtsp.publish(clips / 'ben.mp4')}"]
            command += ["--webhook", f"http://{hook}/in", "--mqtt", f"mqtt://127.0.0.1:{port}/home"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                lines = process.stdout.readline() + process.stdout.readline()
                process.send_signal(signal.SIGTERM)
                printed = records(lines + process.stdout.read())
        wait_until(lambda: len(messages) == 3)
    finally:
        subscriber.loop_stop()
    assert process.returncode == 0
    assert [event["event"] for event in printed] == ["camera_up", "enter", "exit"]
    assert printed[2]["visit"] == printed[1]["visit"] and printed[2]["duration"] >= 0.5
    assert posts[1:] == printed == [json.loads(message.payload) for message in messages]
    assert messages[1].topic == "home/enter"


def test_a_stuck_receiver_loses_the_oldest_events_and_counts_them(monkeypatch, caplog):
    monkeypatch.setattr(delivery, "MAX_WAITING", 5)
    release, arrived = threading.Event(), []

    class Stuck:
        name = "stuck"

        def send(self, event):
            release.wait()
            arrived.append(event.at)

    sender = delivery.Delivery(Stuck())
    for number in range(20):
        sender.put(Event("door", 0, "enter", number))
    release.set()
    sender.close(time.monotonic() + 30)
    assert arrived == [0, 16, 17, 18, 19] and "lost in all: 15" in caplog.text


def test_the_page_metrics_and_health(rtsp, clips, browser):
    rtsp.start()
    name, port = '<img src=x onerror=alert(1)> "é"', free_port()
    with watching(Camera(rtsp.publish(clips / "ben.mp4"), name), serve=port) as watch:
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{port}/")
        wait_until(lambda: "enter" in page.inner_text("#events"))
        wait_until(lambda: page.evaluate("document.images[0].naturalWidth") == 640)
        assert page.inner_text("figcaption b") == name and page.locator("img").count() == 1
        assert "Detect" in page.inner_text("#stages")
        page.close()
        assert b'facereel_events_total{event="enter"} 1.0' in get(port, "/metrics")[1]
        assert get(port, "/healthz")[0] == 200
        assert get(port, "/state", Host="evil.example")[0] == 403
        rtsp.stop()
        wait_until(lambda: "camera_down" in watch.kinds())
        assert get(port, "/healthz")[0] == 503


def test_other_addresses_need_a_token(data):
    with pytest.raises(ValueError, match="FACEREEL_TOKEN"):
        Watch(serve="0.0.0.0:8080")
    token, port = "t" * 20, free_port()
    with watching(serve=port, token=token):
        basic = base64.b64encode(f"anyone:{token}".encode()).decode()
        logins = ("", "Bearer wrong", f"Bearer {token}", f"Basic {basic}")
        statuses = [get(port, "/state", Authorization=each)[0] for each in logins]
        assert statuses == [401, 401, 200, 200]


@given(st.text("ab1@:/#?% é", min_size=1), st.booleans())
def test_a_password_is_read_whole_or_refused(password, encoded):
    try:
        address = Address.parse(
            f"RTSP://me:{quote(password, '') if encoded else password}@cam:554/x", ("rtsp",)
        )
    except ValueError:
        assert not encoded
    else:
        assert (address.host, address.port, address.rest) == ("cam", 554, "/x")
        assert address.password == password or "%" in password


def test_no_secret_is_ever_emitted(rtsp, clips, tmp_path, caplog, capfd, monkeypatch):
    caplog.set_level(logging.DEBUG)
    users = [{"user": "any", "permissions": [{"action": "publish"}]}]
    rtsp.start(
        authInternalUsers=[
            *users,
            {"user": "me", "pass": PASSWORD, "permissions": [{"action": "read"}]},
        ]
    )
    rtsp.publish(clips / "ben.mp4", TOKEN)
    server, closed, port = f"127.0.0.1:{rtsp.port}", f"127.0.0.1:{free_port()}", free_port()
    good = f"rtsp://me:{PASSWORD}@{server}/{TOKEN}?token={TOKEN}"
    reasons = {
        f"rtsp://me:{WRONG}@{server}/{TOKEN}": "password was refused",
        f"rtsp://me:{quote(PASSWORD, '')}@{server}/nowhere?token={TOKEN}": "no stream at that path",
        f"rtsp://me:{WRONG}@{closed}/{TOKEN}": "connection was refused",
        f"http://me:{WRONG}@{closed}/?token={TOKEN}": "connection was refused",
        f"rtsps://me:{WRONG}@{server}/{TOKEN}": "in time",
    }
    emitted, output = [], io.BytesIO()
    receivers = {
        "webhook": f"http://me:{WRONG}@{closed}/{TOKEN}",
        "mqtt": f"mqtt://me:{WRONG}@{closed}",
    }
    with watching(
        good, *reasons, output=output, library=tmp_path / "visits.db", serve=port, **receivers
    ) as watch:
        wait_until(lambda: "enter" in watch.kinds())
        wait_until(lambda: sum(bool(each.reason) for each in watch.cameras.status().values()) == 5)
        for status, reason in zip(
            list(watch.cameras.status().values())[1:], reasons.values(), strict=True
        ):
            assert reason in status.reason
        rtsp.stop()
        wait_until(lambda: watch.kinds(server)[-1] == "camera_down")
        emitted += [get(port, path) for path in ("/", "/state", "/metrics", "/healthz")]
        emitted += [
            watch,
            watch.chain,
            watch.seen,
            vars(Camera(good)),
            watch.monitor,
            watch.chain.stats,
        ]
    with Library(tmp_path / "visits.db") as library, library.store.reading() as db:
        emitted += [output.getvalue(), db.execute("SELECT * FROM sources").fetchall()]

    mistyped = [good.replace("rtsp://", start) for start in ("rstp://", "rtsp:/", "rtsp//", "")]
    mistyped.append(f"{closed}/{TOKEN}?password={TOKEN}")
    ambiguous = f"rtsp://me:Qx7@Zk9/Jv3@{closed}/x"
    for url in (good, ambiguous, *mistyped):
        with pytest.raises((SourceError, ValueError)) as caught:
            list(Video(url))
        emitted.append(traceback.format_exception(caught.value))
        commands = [("run", url), ("run", url, clips / "ben.mp4"), ("weights", url), (url,)]
        commands += [("index", url, "--library", tmp_path / "visits.db"), ("verify", url, url)]
        commands += [
            ("watch", "--linger", url),
            ("watch", "--config", url),
            ("blur", url, tmp_path / "o.mp4"),
        ]
        commands += [("watch", "-v", url)] if url != good else []
        for command in commands:
            result = facereel(*command)
            assert result.exit_code, command
            emitted.append(result.stderr)
    for text in (f'[cameras.a]\npassword = "{WRONG}', f'[cameras.a]\nurl = "{mistyped[0]}"'):
        (tmp_path / "bad.toml").write_text(text)
        emitted.append(facereel("watch", "--config", tmp_path / "bad.toml").stderr)

    emitted += [caplog.text, capfd.readouterr()]
    assert "events lost" in caplog.text
    assert not [each for each in emitted if any(secret in repr(each) for secret in SECRETS)]


CONFIG_LINES = """[cameras.a] [cameras] [[cameras]] url="webcam:0" url=1 zones={a=[[0,1],[1]]}
    zones={a='b'} min_face=nan a=""".split()


@given(st.lists(st.sampled_from(CONFIG_LINES)))
def test_any_config_is_read_or_refused_by_name(tmp_path_factory, lines):
    (path := tmp_path_factory.getbasetemp() / "fuzz.toml").write_text("\n".join(lines))
    try:
        assert read_cameras(path)
    except ValueError as error:
        assert "fuzz.toml" in str(error)
