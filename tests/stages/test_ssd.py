import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from peer import overlap

from facereel.stages.face.detectors import DETECTORS
from facereel.stages.ssd import anchor_cells, blend, cluster, nested


def test_generated_anchors_are_the_published_ones(data):
    published = np.load(data / "models/anchors.npy")[:, :2]
    for side in (128, 256):
        cells = anchor_cells(DETECTORS[side].head, (side, side))
        assert np.allclose((cells[:, :2] + cells[:, 2:] / 2) / side, published)


def weighted_nms_by_the_book(boxes, scores):
    remaining = list(np.argsort(-scores))
    while remaining:
        group = [i for i in remaining if overlap(boxes[remaining[0]], boxes[i]) > 0.3]
        yield remaining[0], np.average(boxes[group], axis=0, weights=scores[group])
        remaining = [i for i in remaining if i not in group]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=6).filter(any), st.integers(0, 10_000))
def test_batched_nms_equals_the_textbook_loop_on_each_picture(counts, seed):
    random = np.random.default_rng(seed)
    pictures = np.repeat(np.arange(len(counts)), counts)
    corners = random.uniform(0, 100, (len(pictures), 2))
    boxes = np.c_[corners, corners + random.uniform(20, 50, corners.shape)].astype(np.float32)
    scores = random.uniform(0.1, 1, len(boxes)).astype(np.float32)

    leaders, clusters = cluster(boxes, scores, pictures)
    blended = blend(boxes.reshape(-1, 2, 2), scores, clusters).reshape(-1, 4)

    expected = [
        (own[leader], box)
        for own in (np.flatnonzero(pictures == picture) for picture in range(len(counts)))
        for leader, box in weighted_nms_by_the_book(boxes[own], scores[own])
    ]
    assert leaders.tolist() == [leader for leader, _ in expected]
    assert np.allclose(blended, [box for _, box in expected], atol=1e-3)


def test_only_a_worse_box_within_a_better_one_of_its_picture_is_nested():
    big, small = [0.0, 0, 100, 100], [10.0, 10, 30, 30]
    boxes = np.array([big, small, small, big, small])
    assert nested(boxes, np.array([0, 0, 1, 1, 2])).tolist() == [False, True, False, False, False]
