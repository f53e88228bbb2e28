import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from peer import overlap, similarity_transform

from facereel.stages.face.align import TEMPLATE
from facereel.stages.geometry import (
    fitted_views,
    giou,
    iou,
    letterbox,
    letterbox_views,
    project,
    sample,
    square_views,
)

seeds = st.integers(0, 10_000)


def spot(size, centre, radius):
    y, x = np.mgrid[: size[1], : size[0]]
    glow = 255 * np.exp(-((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / radius**2)
    return np.dstack([glow.round().astype(np.uint8)] * 3)


def centroid(image):
    moments = cv2.moments(image[..., 0].copy())
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


@given(st.integers(200, 900), st.integers(200, 900), st.sampled_from([1.0, 0.7]), seeds)
def test_a_point_found_in_a_letterbox_projects_back_to_where_it_was(width, height, fill, seed):
    centre = np.random.default_rng(seed).uniform(0.35, 0.65, 2) * (width, height)
    image = spot((width, height), centre, 25)
    views = letterbox_views([(width, height)], (160, 128), fill)
    # Boxes are measured from the picture's edge, half a pixel before the first centre.
    found = centroid(letterbox([image], views, (160, 128))[0]) + 0.5
    assert np.allclose(project(views, found[None, None]), centre + 0.5, atol=0.3)


@given(st.floats(-3.1, 3.1), st.floats(60, 200))
def test_a_point_found_in_a_turned_region_projects_back_to_where_it_was(angle, side):
    box = np.array([[150 - side / 2, 140 - side / 2, 150 + side / 2, 140 + side / 2]])
    views = square_views(box, np.exp(1j * np.array([angle])), 1.5, 96)
    found = centroid(sample([spot((300, 300), (160.3, 133.7), 8)], views, (96, 96))[0])
    assert np.allclose(project(views, found[None, None]), (160.3, 133.7), atol=0.1)


@given(seeds)
def test_alignment_is_the_least_squares_similarity(seed):
    random = np.random.default_rng(seed)
    move = cv2.getRotationMatrix2D((0, 0), random.uniform(-180, 180), random.uniform(0.2, 5))
    points = cv2.transform((TEMPLATE + random.normal(0, 3, (5, 2)))[None], move) + 300
    expected = cv2.invertAffineTransform(similarity_transform(points[0], TEMPLATE))
    assert np.allclose(fitted_views(TEMPLATE, points)[0], expected, atol=1e-5)


@given(seeds)
def test_overlaps(seed):
    corners = np.random.default_rng(seed).uniform(1, 50, (6, 2, 2))
    boxes = corners.cumsum(axis=1).reshape(-1, 4)
    assert np.allclose(iou(boxes[0], boxes), overlap(boxes[0], boxes))
    general = giou(boxes[:, None], boxes)
    assert np.allclose(general, general.T) and np.allclose(general.diagonal(), 1)
    assert (general > -1).all() and (general <= iou(boxes[:, None], boxes) + 1e-9).all()


def test_giou_of_boxes_one_width_apart():
    assert np.isclose(giou(np.array([0.0, 0, 1, 1]), np.array([2.0, 0, 3, 1])), -1 / 3)
