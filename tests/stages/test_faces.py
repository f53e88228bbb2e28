import numpy as np
import pytest

from facereel import Faces, Frames, SourceError, Video, analyse, build_chain


@pytest.fixture
def faces():
    boxes = [[0, 0, 10, 10], [20, 0, 40, 20], [50, 0, 80, 30]]
    return Faces.from_detections(boxes, [0.9, 0.6, 0.7], np.zeros((3, 6, 2)))


def test_own_columns_survive_slicing(faces):
    faces["name"] = ["a", "b", "c"]
    assert faces[faces.scores > 0.65]["name"].tolist() == ["a", "c"]
    assert [face.extra for face in faces[1:]] == [{"name": "b"}, {"name": "c"}]
    assert faces[-1].box.tolist() == [50, 0, 80, 30] and faces[0].embedding is None
    assert faces.to_pandas()[["x2", "name"]].values.tolist() == [[10, "a"], [40, "b"], [80, "c"]]


def test_mistakes_name_their_fix(faces):
    with pytest.raises(ValueError, match="each of 3 faces"):
        faces["age"] = [1, 2]
    with pytest.raises(AttributeError, match=r"add Embed\(\)"):
        _ = faces.embeddings


def test_an_empty_frame_has_every_column(data):
    faces = analyse(np.zeros((90, 120, 3), np.uint8)).faces
    assert (faces.embeddings.shape, faces.landmarks.shape) == ((0, 512), (0, 468, 3))
    assert not faces and len(faces[faces.scores > 0]) == 0 and faces.to_pandas().empty


def test_results_show_in_a_notebook_and_convert_to_pandas(sergey):
    frame = analyse(sergey)
    assert frame._repr_jpeg_().startswith(b"\xff\xd8") and "<table" in frame.faces._repr_html_()
    table = build_chain(sergey, sergey).to_pandas()
    assert table.track.tolist() == [1, 1] and table.embedding[0].shape == (512,)


def test_images_are_read_only_and_a_reused_buffer_is_harmless():
    def capture():
        buffer = np.zeros((8, 8, 3), np.uint8)
        for value in range(20):
            buffer[:] = value
            yield np.broadcast_to(buffer, buffer.shape)  # A read-only view.

    frames = list(Frames(capture(), fps=10))
    assert [(f.time, f.image[0, 0, 0]) for f in frames] == [(n / 10, n) for n in range(20)]
    with pytest.raises(ValueError, match="read-only"):
        frames[0].image[0] = 0


@pytest.mark.parametrize(
    "array", [np.zeros((8, 8)), np.zeros((8, 8, 3)), np.zeros((8, 8, 4), np.uint8)]
)
def test_other_arrays_are_refused(array):
    with pytest.raises(SourceError, match="expected uint8 RGB"):
        list(Video(array))


def test_analyse_refuses_a_video(portrait):
    with pytest.raises(ValueError, match="takes one picture"):
        analyse(portrait)
