import pytest
from inspection.staging import Stage


@pytest.fixture
def stage(tmp_path):
    made = []

    def make(**options):
        made.append(Stage(tmp_path, **options))
        return made[-1]

    yield make
    for each in made:
        each.pipeline.close()
