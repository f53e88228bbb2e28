"""Read still pictures in the many ways that cameras and scanners save them."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from facereel.pipeline import SourceError
from facereel.stages.geometry import Pixels
from facereel.stages.video.picture import MAX_PHOTO_PIXELS, read_only, size_limit, size_problem

FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "TIFF", "BMP", "PPM")

# Pillow's own limit is below the largest phone photos.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PHOTO_PIXELS)


def read_photo(path: Path, name: str) -> Pixels | None:
    """The upright first picture, or None if the content, whatever its name, is not a photo."""
    import pillow_heif  # Here, so that a run on videos alone does without it.

    pillow_heif.register_heif_opener(thumbnails=False)
    if problem := declared_size_problem(path, MAX_PHOTO_PIXELS, FORMATS):
        raise SourceError(name, problem)
    try:
        with Image.open(path, formats=FORMATS) as photo:
            if photo.format in ("JPEG", "MPO"):
                # Twice as fast on camera photos. What it turns down, Pillow finds the fault in.
                image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)
                if image is not None:
                    return read_only(np.asarray(image, np.uint8))
            ImageOps.exif_transpose(photo, in_place=True)
            return read_only(np.asarray(_as_rgb(photo)))
    except UnidentifiedImageError:
        return None
    except (OSError, ValueError, EOFError, SyntaxError, RuntimeError) as error:
        reason = " ".join(str(error).split())
        raise SourceError(name, f"the photo is damaged or cut short ({reason})") from None


def _as_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white.
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    return photo if photo.mode == "RGB" else photo.convert("RGB")


def declared_size_problem(path: Path, max_pixels: int, formats: tuple[str, ...]) -> str | None:
    """Judged from the header alone."""
    try:
        with Image.open(path, formats=formats) as header:
            return size_problem(*header.size, max_pixels)
    except Image.DecompressionBombError:
        return f"the picture is too large: {size_limit(max_pixels)}"
    except (OSError, ValueError):
        return None
