import pytest
from hypothesis import settings

from tdlab import _core

settings.register_profile("tdlab", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("tdlab")


@pytest.fixture(params=_core.instruction_sets())
def isa(request, monkeypatch):
    """Runs the test once on each instruction set that this CPU has."""
    monkeypatch.setenv("TDLAB_ISA", request.param)
    return request.param
