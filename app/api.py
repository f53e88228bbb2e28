"""The public names, which ``facereel`` hands out lazily."""

from facereel.jobs.attention import attention
from facereel.jobs.blur.files import blur
from facereel.jobs.evaluate.detection import evaluate_detection
from facereel.jobs.evaluate.objects import evaluate_objects
from facereel.jobs.evaluate.recognition import (
    evaluate_angles,
    evaluate_identification,
    evaluate_verification,
)
from facereel.jobs.library.clips import cut_clips
from facereel.jobs.library.library import Library
from facereel.jobs.library.moments import Moment, Person
from facereel.jobs.library.report import write_report
from facereel.jobs.library.store import LibraryError
from facereel.jobs.run import analyse, build_chain, face_stages, scene_stages
from facereel.jobs.verify import verify
from facereel.jobs.watch.config import read_cameras
from facereel.jobs.watch.watch import Watch
from facereel.pipeline import (
    ChainError,
    DamagedSourceError,
    Filter,
    Marker,
    SourceEnded,
    SourceError,
    SourceGap,
    SourceStarted,
    Stage,
    StageError,
    Stats,
)
from facereel.stages.body.blazepose import BlazePose
from facereel.stages.body.hands import Hands
from facereel.stages.body.link import Link
from facereel.stages.body.openpose import OpenPose
from facereel.stages.chain import Chain
from facereel.stages.detections import Detection, Detections
from facereel.stages.face.align import Align
from facereel.stages.face.detect import Detect
from facereel.stages.face.embed import Embed
from facereel.stages.face.landmarks import Landmarks
from facereel.stages.face.select import Select
from facereel.stages.face.smooth import Smooth
from facereel.stages.face.templates import Templates
from facereel.stages.face.track import Track
from facereel.stages.faces import Face, Faces
from facereel.stages.frame import Frame
from facereel.stages.identity.gallery import Gallery
from facereel.stages.identity.identify import Identify
from facereel.stages.live.camera import Camera
from facereel.stages.live.cameras import Cameras
from facereel.stages.live.events import Event
from facereel.stages.live.markers import CameraDown, CameraUp, Tick
from facereel.stages.live.visits import Visits
from facereel.stages.live.zones import Zones
from facereel.stages.objects.detect import Objects
from facereel.stages.objects.own_model import Model
from facereel.stages.output.crops import SaveCrops
from facereel.stages.output.destination import OutputError
from facereel.stages.output.render import Render
from facereel.stages.output.write import Write, WriteTracks
from facereel.stages.privacy.blur import Blur
from facereel.stages.tracks import FinishedTrack
from facereel.stages.video.video import Frames, Video
from facereel.weights import DeviceError, MissingModelError, ModelError, Scaling

__all__ = [
    "Align",
    "BlazePose",
    "Blur",
    "Camera",
    "CameraDown",
    "CameraUp",
    "Cameras",
    "Chain",
    "ChainError",
    "DamagedSourceError",
    "Detect",
    "Detection",
    "Detections",
    "DeviceError",
    "Embed",
    "Event",
    "Face",
    "Faces",
    "Filter",
    "FinishedTrack",
    "Frame",
    "Frames",
    "Gallery",
    "Hands",
    "Identify",
    "Landmarks",
    "Library",
    "LibraryError",
    "Link",
    "Marker",
    "MissingModelError",
    "Model",
    "ModelError",
    "Moment",
    "Objects",
    "OpenPose",
    "OutputError",
    "Person",
    "Render",
    "SaveCrops",
    "Scaling",
    "Select",
    "Smooth",
    "SourceEnded",
    "SourceError",
    "SourceGap",
    "SourceStarted",
    "Stage",
    "StageError",
    "Stats",
    "Templates",
    "Tick",
    "Track",
    "Video",
    "Visits",
    "Watch",
    "Write",
    "WriteTracks",
    "Zones",
    "analyse",
    "attention",
    "blur",
    "build_chain",
    "cut_clips",
    "evaluate_angles",
    "evaluate_detection",
    "evaluate_identification",
    "evaluate_objects",
    "evaluate_verification",
    "face_stages",
    "read_cameras",
    "scene_stages",
    "verify",
    "write_report",
]
