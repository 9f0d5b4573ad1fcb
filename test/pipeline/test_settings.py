from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from insulator_detector.errors import InputError
from insulator_detector.pipeline.reference import reference_page
from insulator_detector.pipeline.settings import DEFINITIONS, Settings
from insulator_detector.resources import CONFIG_DIR

OWN = {"insulator": 0.3, "broken disc": 0.2}


def test_the_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "parameters.md"
    assert page.read_text(encoding="utf-8") == reference_page(), "run `make docs`"


@pytest.mark.parametrize(("name", "model"), [("uav", "fs-yolo"), ("railway", "lsd-yolo")])
def test_the_shipped_yaml_holds_valid_settings(name, model):
    document = yaml.safe_load((CONFIG_DIR / f"{name}.yaml").read_text())
    assert Settings(**document["/**"]["ros__parameters"]).model == model


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, [0.3, 0.2]),
        ({"min_score": 0.6}, [0.6, 0.6]),
        ({"class_min_scores": " broken disc = .5, "}, [0.3, 0.5]),
        ({"min_score": 1, "class_min_scores": "insulator=0"}, [0.0, 1.0]),
    ],
)
def test_a_class_threshold_beats_min_score_which_beats_the_models(values, expected):
    assert list(Settings(**values).thresholds(OWN).values()) == expected


@pytest.mark.parametrize(
    "text", ["insulator", "=0.5", "insulator=0,5", "insulator=nan", "insulator=2", "a=0,a=1", "a=0"]
)
def test_bad_class_thresholds_are_refused(text):
    with pytest.raises(InputError, match="class_min_scores"):
        Settings(class_min_scores=text).thresholds(OWN)


@given(
    st.sampled_from(list(DEFINITIONS)),
    st.none() | st.booleans() | st.integers(-5, 10**4) | st.floats() | st.text() | st.just([1]),
)
def test_any_value_is_refused_or_has_the_settings_type_and_range(name, value):
    definition = DEFINITIONS[name]
    with suppress(InputError):
        taken = getattr(Settings(**{name: value}), name)
        assert type(taken) is type(definition.default)
        assert not definition.limits or definition.limits[0] <= taken <= definition.limits[1]
