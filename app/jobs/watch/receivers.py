"""Where events can be sent."""

import base64
import http.client
import ssl
from collections.abc import Callable
from contextlib import closing
from typing import Any, BinaryIO
from urllib.parse import unquote

import certifi

from facereel.jobs.library.moments import Sighting
from facereel.jobs.library.sources import store_visit
from facereel.jobs.library.store import LibraryError, Store
from facereel.jobs.watch.delivery import DeliveryError
from facereel.stages.live.address import Address
from facereel.stages.live.events import Event
from facereel.stages.output.records import to_json

TIMEOUT_SECONDS = 10
#: Answers that blame the event itself. Any other failure may pass.
REFUSES_THE_EVENT = (400, 409, 413, 415, 422)
DAY_SECONDS = 86_400


def _trust_for(address: Address) -> ssl.SSLContext | None:
    """The public authorities, and the machine's own or those in ``SSL_CERT_FILE``."""
    if not address.scheme.endswith("s"):
        return None
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


class Webhook:
    """POSTs each event as JSON, to that address alone: no redirect is followed."""

    def __init__(self, url: str) -> None:
        self._address = Address.parse(url, ("http", "https"))
        self._trust = _trust_for(self._address)
        self.name = f"webhook {self._address}"

    def send(self, event: Event) -> None:
        address = self._address
        headers = {"Content-Type": "application/json"}
        if address.user:
            login = base64.b64encode(f"{address.user}:{address.password}".encode()).decode()
            headers["Authorization"] = f"Basic {login}"
        connection = (
            http.client.HTTPSConnection(str(address), timeout=TIMEOUT_SECONDS, context=self._trust)
            if self._trust
            else http.client.HTTPConnection(str(address), timeout=TIMEOUT_SECONDS)
        )
        with closing(connection):
            target = "/" + address.rest.removeprefix("/")
            connection.request("POST", target, to_json(event.to_record()), headers)
            status = connection.getresponse().status
        if status >= 300:
            raise DeliveryError(f"it answered with status {status}", status in REFUSES_THE_EVENT)


class Mqtt:
    """Publishes each event to ``<the address's path, or facereel>/<event>``, at least once."""

    def __init__(self, url: str) -> None:
        self._address = Address.parse(url, ("mqtt", "mqtts"))
        self._prefix = unquote(self._address.rest).strip("/") or "facereel"
        if {"#", "+"} & set(self._prefix):
            raise ValueError("an MQTT topic cannot hold # or +")
        self._trust: Any = _trust_for(self._address)
        self.name = f"mqtt {self._address}"

    def send(self, event: Event) -> None:
        from paho.mqtt import MQTTException, publish

        address = self._address
        login: Any = {"username": address.user, "password": address.password}
        try:
            publish.single(
                f"{self._prefix}/{event.kind}",
                to_json(event.to_record(), end=0),
                qos=1,
                hostname=address.host.strip("[]"),
                port=address.port or (8883 if self._trust else 1883),
                keepalive=TIMEOUT_SECONDS,
                auth=login if address.user else None,
                tls=self._trust,
            )
        except MQTTException as error:
            raise DeliveryError(f"the broker refused: {error}") from None


class JsonLines:
    name = "output"

    def __init__(self, file: BinaryIO, on_closed: Callable[[], None]) -> None:
        # A thread stuck in a buffered write would hold its lock, and hang the exit.
        self._file, self._on_closed = getattr(file, "raw", file), on_closed

    def send(self, event: Event) -> None:
        line = to_json(event.to_record())
        try:
            while line:
                line = line[self._file.write(line) or 0 :]
        except BrokenPipeError:
            self._on_closed()


class VisitArchive:
    """Stores each finished visit that has a template."""

    name = "library"

    def __init__(self, store: Store, retain_days: float) -> None:
        self._path, self._retain = store.path, retain_days * DAY_SECONDS

    def send(self, event: Event) -> None:
        if event.template is None or event.best is None or event.last_seen is None:
            return
        start = event.last_seen - (event.duration or 0)
        sighting = Sighting.of(start, event.last_seen, event.template, event.best)
        try:
            with closing(Store(self._path, create=False)) as store:
                store_visit(
                    store, event.source, sighting, event.name, event.last_seen + self._retain
                )
        except LibraryError as error:
            raise DeliveryError(str(error)) from None

    def erase_expired(self) -> None:
        Store(self._path, create=False).close()  # Opening it does so.
