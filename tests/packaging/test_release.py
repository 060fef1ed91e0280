"""The checks that stand between a tag and a release."""

import hashlib
import shutil
import sys

import pytest

from agentrun.version import __version__

TAG = f"v{__version__}"
LINUX = f"agentrun-{__version__}-linux-x86_64"


def change_a_byte(path):
    data = bytearray(path.read_bytes())
    data[-2] ^= 1
    path.write_bytes(data)


def test_the_tag_of_the_version_passes(script):
    script("check.sh", "tag", TAG).expect(0)


@pytest.mark.parametrize("tag", ["v9.9.9", __version__, f"{TAG}rc1", f"{TAG}.0", "v*", ""])
def test_any_other_tag_fails(script, tag):
    assert f"tag it {TAG}" in script("check.sh", "tag", tag).expect(1).stderr


def test_a_release_has_each_platforms_files_and_the_sums_of_all(script, release):
    script("check.sh", "sums", release).expect(0)
    sums = dict(line.split()[::-1] for line in (release / "SHA256SUMS").read_text().splitlines())
    files = [path for path in release.iterdir() if path.name != "SHA256SUMS"]
    assert sums == {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert len(sums) == 4 * 3 + 4
    mac = f"agentrun-{__version__}-macos-arm64"
    assert (release / f"{mac}.THIRD-PARTY-LICENSES.txt").read_text() == "macos-arm64"
    address = f"https://github.com/some-one/agentrun/releases/download/{TAG}"
    assert f"\nfrom={address}\n" in (release / "install.sh").read_text()


@pytest.mark.parametrize(
    ("harm", "named"),
    [
        (lambda folder: change_a_byte(folder / LINUX), f"{LINUX}: FAILED"),
        (lambda folder: (folder / LINUX).unlink(), LINUX),
        (lambda folder: (folder / "added").touch(), "does not list added"),
        (lambda folder: (folder / "SHA256SUMS").write_text(""), "has no SHA256SUMS"),
    ],
    ids=["changed byte", "missing file", "added file", "no sums"],
)
def test_files_that_differ_from_their_sums_fail(script, release, harm, named):
    harm(release)
    assert named in script("check.sh", "sums", release).expect(1).stderr


@pytest.mark.parametrize(
    "harm",
    [lambda build: change_a_byte(build / LINUX), shutil.rmtree],
    ids=["changed byte", "missing build"],
)
def test_no_release_is_gathered_from_a_faulty_build(cli, script, release, harm):
    harm(cli.root / "builds/linux-x86_64")
    assert LINUX in script("release.sh", "gather", "../builds", "again", "a/b").expect(1).stderr
    assert not (cli.cwd / "again/SHA256SUMS").exists()


def test_a_draft_is_made_only_of_checked_files_under_the_right_tag(cli, script, release):
    cli.program("gh", 'printf "%s\\n" "$@" > asked')
    script("release.sh", "draft", "v9.9.9", release).expect(1)
    assert not (cli.cwd / "asked").exists()

    script("release.sh", "draft", TAG, release).expect(0)
    asked = (cli.cwd / "asked").read_text().splitlines()
    assert asked[:4] == ["release", "create", TAG, "--draft"]
    assert asked[asked.index("--title") + 1] == f"agentrun {__version__}"
    assert {str(path) for path in release.iterdir()} < set(asked)

    (cli.cwd / "asked").unlink()
    change_a_byte(release / LINUX)
    script("release.sh", "draft", TAG, release).expect(1)
    assert not (cli.cwd / "asked").exists()


def test_what_is_downloaded_for_publishing_is_checked_again(cli, script, release):
    cli.program("gh", f'cp -R "{release}" "$5"')
    script("release.sh", "fetch", TAG, "first").expect(0)
    change_a_byte(release / "a.whl")
    assert "a.whl: FAILED" in script("release.sh", "fetch", TAG, "second").expect(1).stderr


def test_pypi_gets_the_wheel_and_sdist_but_never_under_the_name_agentrun(cli, script, release):
    script("release.sh", "pypi", release, "renamed").expect(0)
    assert {path.name for path in (cli.cwd / "renamed").iterdir()} == {"a.whl", "a.tar.gz"}

    (release / "a.whl").rename(release / f"agentrun-{__version__}-py3-none-any.whl")
    assert "another project's" in script("release.sh", "pypi", release, "ours").expect(1).stderr
    assert not (cli.cwd / "ours").exists()


@pytest.mark.tool("file")
@pytest.mark.skipif(sys.platform != "linux", reason="a Mac has no static programs")
def test_a_linux_binary_that_is_not_static_fails(script):
    assert "is not static" in script("check.sh", "binary", "/usr/bin/env").expect(1).stderr


def test_a_binary_that_prints_another_version_fails(cli, script):
    cli.program("docker", "echo agentrun 0.0.0")
    assert "prints 'agentrun 0.0.0'" in script("check.sh", "alpine", "file").expect(1).stderr
