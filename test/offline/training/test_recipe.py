import pytest

from insulator_detector.errors import InputError
from insulator_detector.offline.training.recipe import RECIPES_DIR, Budget, load_recipe


@pytest.mark.parametrize("path", sorted(RECIPES_DIR.rglob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_recipes_survive_being_written_out(path, tmp_path):
    recipe = load_recipe(path)
    (tmp_path / "copy.yaml").write_text(recipe.to_yaml())
    assert load_recipe(tmp_path / "copy.yaml") == recipe


def test_extending_merges_sections_but_replaces_the_budget(tmp_path):
    path = tmp_path / "mine.yaml"
    text = "extends: small\r\nbudget: {steps: 5}\r\noptimiser: {learning_rate: 1e-3}\r\n"
    path.write_text(text, encoding="utf-8-sig")
    recipe = load_recipe(path)
    assert recipe.budget == Budget(steps=5)
    assert recipe.optimiser.learning_rate == 0.001
    assert recipe.optimiser.backbone_factor == load_recipe("small").optimiser.backbone_factor != 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("augmentation: {mosiac: 1}", "augmentation.mosiac is no setting: write mosaic"),
        ("augmentation: {mosaic: 50}", "augmentation.mosaic is 50.0: give 0 to 1"),
        ("augmentation: {mosaic: .nan}", "give 0 to 1"),
        ("augmentation: {min_scale: 2}", "min_scale is above max_scale"),
        ("augmentation: {min_scale: 0.1, distant: 0.1}", "set distant to 0"),
        ("optimiser: {learning_rate: '0,01'}", "give a number"),
        ("seed: yes", "give a whole number"),
        ("loss: focal", "give yolo or gfl"),
        ("phases: [{crop: 100}]", "multiple of 32"),
        ("phases: [{until: 0.5}]", "the last until 1"),
        ("budget: {}", "budget is empty"),
        ("optimiser: {warm_up: 0}\noptimiser: {momentum: 0.5}", "optimiser is given 2 times"),
        ("seed: [", "correct the YAML"),
        ("seed: !!python/object/apply:os.getpid []", "correct the YAML"),
        ("extends: bad", "extends itself"),
        ("#" * 200_000, "no recipe"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_recipe_names_its_file_and_fault(tmp_path, line, message):
    path = tmp_path / "bad.yaml"
    path.write_text(line if line.startswith("extends") else f"extends: small\n{line}\n")
    with pytest.raises(InputError, match=f"bad.yaml: .*{message}"):
        load_recipe(path)
