from itertools import product

import numpy as np
import pytest

from insulator_detector.detection.detections import INSULATOR_CLASSES as CLASSES
from insulator_detector.detection.detections import ObjectClass
from insulator_detector.errors import InputError
from insulator_detector.evaluation.outcomes import count_outcomes
from insulator_detector.evaluation.thresholds import choose_thresholds

ON, OFF = (10, 10, 40, 40), (100, 100, 130, 130)
LEVELS = [0.1, 0.3, 0.5, 0.7, 0.9]


def group(photos):
    return tuple(zip(*photos, strict=True))


def random_groups(photo, seed, defects):
    rng = np.random.default_rng(seed)

    def false_boxes(count):
        return [(rng.choice(defects), *OFF, rng.choice(LEVELS[:4])) for _ in range(count)]

    validation = [
        photo([(c, *ON)], [(c, *ON, rng.choice(LEVELS)), *false_boxes(2)]) for c in defects * 8
    ]
    healthy = [
        group([photo(found=false_boxes(rng.random() < p)) for _ in range(10)]) for p in (0.1, 0.6)
    ]
    return group(validation), healthy


def found_if_allowed(validation, healthy, classes, thresholds):
    tallies = count_outcomes(*validation, classes, thresholds)
    alarms = [count_outcomes(*g, classes, thresholds) for g in healthy]
    allowed = all(a["healthy_photos_raising_a_defect"].share <= 0.2 for a in alarms)
    return tallies["defects_found"].count * (allowed and tallies["defect_boxes_true"].share >= 0.5)


@pytest.mark.parametrize("seed", range(5))
def test_no_allowed_pair_of_thresholds_finds_more(photo, seed):
    validation, healthy = random_groups(photo, seed, [1, 2])
    chosen = choose_thresholds(validation, healthy, CLASSES, (0.4, 0.4, 0.4), 0.2)
    pairs = product([*LEVELS, 1], repeat=2)
    best = max(found_if_allowed(validation, healthy, CLASSES, (0.4, *pair)) for pair in pairs)
    assert found_if_allowed(validation, healthy, CLASSES, chosen) == best > 0


@pytest.mark.parametrize("count", [1, 4])
def test_other_numbers_of_defect_classes_keep_the_limits(photo, count):
    classes = [ObjectClass(str(index), "defect") for index in range(count)]
    validation, healthy = random_groups(photo, 0, list(range(count)))
    chosen = choose_thresholds(validation, healthy, classes, [0.4] * count, 0.2)
    assert found_if_allowed(validation, healthy, classes, chosen) > 0


def test_assets_and_classes_without_true_boxes(photo):
    found = [(0, *ON, 0.8), (0, *OFF, 0.3), (1, *ON, 0.6)]
    validation = group([photo([(0, *ON), (1, *ON)], found)])
    quiet, noisy = [group([photo()])], [group([photo(found=[(2, *ON, 0.55)])])]
    assert choose_thresholds(validation, quiet, CLASSES, (0.5, 0.5, 0.4), 0) == (0.31, 0.33, 0.4)
    assert choose_thresholds(validation, noisy, CLASSES, (0.5, 0.5, 0.4), 0)[2] == 0.56


def test_few_photos_do_not_push_thresholds_to_their_own_scores(photo):
    validation = group([photo([(1, *ON)], [(1, *ON, 0.9)]), photo([(2, *ON)])])
    healthy = [group([photo(found=[(1, *OFF, 0.29), (2, *OFF, 0.19)])])]
    # The flashover was missed, which is no reason to silence its class with a threshold of 1.
    assert choose_thresholds(validation, healthy, CLASSES, (0.5,) * 3, 0)[1:] == (0.6, 0.6)


def test_impossible_requests_are_refused(photo):
    damaged = group([photo([(1, *ON)], [(1, *ON, 0.6)])])
    noisy = group([photo(found=[(1, *ON, 0.9)])])
    for validation, healthy, rate, message in (
        (damaged, [], 0.05, "add --healthy"),
        (noisy, [], 0.05, "show no defect"),
        (damaged, [noisy], 0.05, "no thresholds find a defect"),
        (damaged, [noisy], 5, "as fractions"),
    ):
        with pytest.raises(InputError, match=message):
            choose_thresholds(validation, healthy, CLASSES, (0.5,) * 3, rate)
