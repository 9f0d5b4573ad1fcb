import numpy as np

from insulator_detector.detection.detections import INSULATOR_CLASSES, Detections
from insulator_detector.detection.drawing import draw_detections


def test_boxes_shrink_with_a_copy_of_the_picture_and_defects_lie_on_top():
    image = np.zeros((400, 800, 3), np.uint8)
    boxes = np.array([[200, 100, 600, 300]] * 2, np.float32)
    found = Detections(boxes, np.array([0.9, 0.4], np.float32), np.array([0, 1]))
    assert draw_detections(image, found, INSULATOR_CLASSES).any() and not image.any()
    picture = draw_detections(image, found, INSULATOR_CLASSES, max_side=400)
    assert picture.shape == (200, 400, 3) and not picture[100, 200].any()
    blue, _, red = picture[150, 200]
    assert red > blue
