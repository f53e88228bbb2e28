"""What is known of a running watch, as its page and Prometheus want it."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

import cv2
import numpy as np

from facereel.jobs.watch.delivery import Delivery
from facereel.pipeline import Marker, SourceEnded
from facereel.stages.chain import Chain
from facereel.stages.frame import Frame
from facereel.stages.live.cameras import Cameras
from facereel.stages.live.events import Event
from facereel.stages.output.draw import encode_image
from facereel.stages.output.records import Record

if TYPE_CHECKING:
    from prometheus_client import Metric

RECENT_EVENTS = 50
RECENT_FRAMES = 1000
PICTURE_WIDTH = 960


@dataclass
class Monitor:
    """Only keeps references and counts. Drawing and encoding wait until someone asks."""

    chain: Chain
    cameras: Cameras
    deliveries: list[Delivery] = field(default_factory=list)
    latest: dict[str, Frame] = field(default_factory=dict)
    analysed: Counter[str] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)
    events: deque[Event] = field(default_factory=lambda: deque(maxlen=RECENT_EVENTS))
    #: Seconds from each recent frame's decoding to its result.
    delays: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT_FRAMES))

    def see(self, entry: Frame | Marker) -> None:
        if isinstance(entry, Frame):
            self.latest[entry.source] = entry
            self.analysed[entry.source] += 1
            self.delays.append(time.time() - (entry.received or 0))
        elif isinstance(entry, Event):
            self.events.append(entry)
            self.kinds[entry.kind] += 1
        elif isinstance(entry, SourceEnded):
            self.latest.pop(entry.source, None)
            del self.analysed[entry.source]

    @property
    def is_healthy(self) -> bool:
        return self.chain.running and all(each.up for each in self.cameras.status().values())

    def camera_figures(self) -> dict[str, Record]:
        statuses = self.cameras.status().items()
        return {name: asdict(each) | {"analysed": self.analysed[name]} for name, each in statuses}

    def state(self) -> Record:
        return {
            "cameras": self.camera_figures(),
            "events": [event.to_record() | {"snapshot": None} for event in list(self.events)],
            "stats": self.chain.stats.to_dict(),
        }

    def picture(self, camera: str) -> bytes | None:
        if (frame := self.latest.get(camera)) is None:
            return None
        scale = min(PICTURE_WIDTH / frame.width, 1)
        small = cv2.resize(
            frame.annotated(), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
        )
        return encode_image(np.asarray(small, np.uint8), ".jpg")

    def collect(self) -> Iterator["Metric"]:
        """The interface of a Prometheus collector."""
        cameras = self.camera_figures()
        yield _family("camera_up", "camera", {name: own["up"] for name, own in cameras.items()})
        for figure in ("connections", "frames", "analysed", "quiet", "dropped"):
            values = {name: own[figure] for name, own in cameras.items()}
            yield _family(f"camera_{figure}_total", "camera", values)
        yield _family("events_total", "event", dict(self.kinds))
        yield _family("events_waiting", "receiver", {d.name: d.waiting for d in self.deliveries})
        yield _family("events_lost_total", "receiver", {d.name: d.lost for d in self.deliveries})
        busy = {stage.name: stage.busy_seconds for stage in self.chain.stats.stages}
        yield _family("stage_busy_seconds_total", "stage", busy)
        delays = np.array(list(self.delays) or [0.0])
        quantiles = {str(share): float(np.quantile(delays, share)) for share in (0.5, 0.99)}
        yield _family("result_delay_seconds", "quantile", quantiles)


def _family(name: str, label: str, values: Mapping[str, float]) -> "Metric":
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"facereel_{name}", f"By {label}.", labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
