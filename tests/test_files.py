import pytest

from rllib_aprl import files
from rllib_aprl.errors import InputError


def test_a_folder_that_fails_to_fill_leaves_the_old_one(tmp_path):
    files.write_bytes(tmp_path / "policy" / "weights", b"old")

    def fill_halfway():
        with files.folder_aside(tmp_path / "policy") as aside:
            files.write_bytes(aside / "weights", b"new")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fill_halfway()
    assert (tmp_path / "policy" / "weights").read_bytes() == b"old"
    assert [path.name for path in tmp_path.iterdir()] == ["policy"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format_version": 2}', "version 2.*Upgrade"),
        (b'{"format_ver', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[]", "no format_version"),
        (b" " * (files.MAX_JSON_BYTES + 1), "larger than"),
    ],
    ids=["newer", "cut", "deep", "list", "large"],
)
def test_unusable_json_is_refused(tmp_path, content, message):
    (tmp_path / "x.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        files.read_versioned_json(tmp_path / "x.json", newest_version=1)
