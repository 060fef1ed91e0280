"""`remove_tree` removes whatever an agent left, and nothing else."""

import os

from agentrun._base.paths import remove_tree


def test_a_deep_tree_with_closed_folders_is_removed(tmp_path):
    (tree := tmp_path / "tree").mkdir()
    folder = os.open(tree, os.O_RDONLY)
    for _ in range(2500):  # past the recursion limit and the longest path
        os.mkdir("d", dir_fd=folder)
        inner = os.open("d", os.O_RDONLY, dir_fd=folder)
        os.fchmod(folder, 0)
        os.close(folder)
        folder = inner
    os.close(folder)
    remove_tree(str(tree))
    assert list(tmp_path.iterdir()) == []


def test_no_link_is_followed(tmp_path):
    for name in ("kept/inner", "tree/closed"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("link", "tree/link", "tree/closed/link"):
        (tmp_path / name).symlink_to(tmp_path / "kept")
    for name in ("kept", "tree/closed"):
        (tmp_path / name).chmod(0o500)
    remove_tree(str(tmp_path / "link"))
    remove_tree(str(tmp_path / "tree"))
    assert not (tmp_path / "tree").exists() and (tmp_path / "kept/inner").is_dir()
    assert (tmp_path / "kept").stat().st_mode & 0o777 == 0o500


def test_what_is_not_a_folder_is_left_alone(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name in ("pipe", "missing"):
        remove_tree(str(tmp_path / name))
    assert os.listdir(tmp_path) == ["pipe"]
