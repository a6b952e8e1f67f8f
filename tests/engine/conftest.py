import pytest

from engine.world import World


@pytest.fixture
def world():
    return World()
