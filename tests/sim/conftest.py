"""Fixtures that the tests of the readers share."""

import pytest

from vecsched.sim import read_trace


@pytest.fixture
def read(tmp_path):
    """Read a text as the trace in a file named `log`."""

    def read(text, **options):
        (path := tmp_path / "log").write_text(text)
        return read_trace(path, **options)

    return read
