"""A file is replaced whole or not at all, with the right permissions."""

import pytest

from vecsched._atomic_file import atomic_write


@pytest.fixture
def target(tmp_path):
    (path := tmp_path / "file").write_text("old")
    path.chmod(0o644)
    return path


@pytest.mark.parametrize(("private", "mode"), [(False, 0o644), (True, 0o600)])
def test_the_old_content_stays_until_the_new_is_complete(target, private, mode):
    with atomic_write(target, private=private, durable=True) as file:
        print("new", file=file, flush=True)
        (partial,) = set(target.parent.iterdir()) - {target}
        assert (target.read_text(), partial.stat().st_mode & 0o777) == ("old", mode)
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new\n", mode)


def test_a_failure_leaves_the_old_file_and_nothing_else(target):
    with pytest.raises(KeyError), atomic_write(target) as file:
        file.write("new")
        raise KeyError
    assert {path.name: path.read_text() for path in target.parent.iterdir()} == {"file": "old"}
