import pytest

from batch.office import Office


@pytest.fixture
def office(lab):
    return Office(lab)
