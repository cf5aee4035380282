"""Which files make up this leakbench."""

from leakbench.common.own_code import _sources_in


def test_a_link_to_a_deleted_file_is_no_source(tmp_path):
    (tmp_path / "kept.py").touch()
    (tmp_path / "linked.py").symlink_to("kept.py")
    (tmp_path / "stale.py").symlink_to("deleted.py")
    expected = [str(tmp_path / name) for name in ("kept.py", "linked.py")]
    assert sorted(_sources_in(str(tmp_path))) == expected
