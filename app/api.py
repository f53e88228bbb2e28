"""The public names, which ``facereel`` hands out lazily."""

from facereel.jobs.run import analyse, build_chain, face_stages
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
from facereel.stages.chain import Chain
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
from facereel.stages.output.crops import SaveCrops
from facereel.stages.output.destination import OutputError
from facereel.stages.output.render import Render
from facereel.stages.output.write import Write, WriteTracks
from facereel.stages.tracks import FinishedTrack
from facereel.stages.video.video import Frames, Video
from facereel.weights import DeviceError, MissingModelError, ModelError, Scaling

__all__ = [
    "Align",
    "Chain",
    "ChainError",
    "DamagedSourceError",
    "Detect",
    "DeviceError",
    "Embed",
    "Face",
    "Faces",
    "Filter",
    "FinishedTrack",
    "Frame",
    "Frames",
    "Landmarks",
    "Marker",
    "MissingModelError",
    "ModelError",
    "OutputError",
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
    "Track",
    "Video",
    "Write",
    "WriteTracks",
    "analyse",
    "build_chain",
    "face_stages",
]
