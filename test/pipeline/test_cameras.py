import pytest

from insulator_detector.errors import InputError
from insulator_detector.pipeline.cameras import CameraTopics, info_topic_beside, parse_cameras


@pytest.mark.parametrize(
    ("text", "topics"),
    [
        ("/a/image_raw", {"camera": "/a/image_raw"}),
        (" roof = a , side=/b/c, ", {"roof": "a", "side": "/b/c"}),
        ("/car/l/image,r/image/compressed", {"l": "/car/l/image", "r": "r/image/compressed"}),
    ],
)
def test_cameras_take_the_given_name_or_their_namespace(text, topics):
    assert {name: camera.image for name, camera in parse_cameras(text).items()} == topics


@pytest.mark.parametrize("text", ["", "a=x,a=y", "a=", "1st=x", "a b=x", "/c/x,/c/y", "x,y"])
def test_cameras_that_cannot_be_told_apart_are_refused(text):
    with pytest.raises(InputError, match="image_topic"):
        parse_cameras(text)


def test_camera_info_is_beside_the_image_unless_it_is_named():
    assert info_topic_beside("/a/image_raw/compressed") == "/a/camera_info"
    assert info_topic_beside("/image") == "/camera_info"
    assert parse_cameras("roof=x", "y") == {"roof": CameraTopics("x", "y")}
    assert parse_cameras("a=x,b=y", "b=z") == {
        "a": CameraTopics("x", ""),
        "b": CameraTopics("y", "z"),
    }
    with pytest.raises(InputError, match="use the names a, b"):
        parse_cameras("a=x,b=y", "z")
