import re
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from support import ROOT, SYNTHETIC, read_csv

NO_SECOND_COPY = "import importlib.util; print(importlib.util.find_spec('sifter.sifter'))"


def call(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("clone")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    for step in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm test"):
        call("git", *step.split(), cwd=folder)
    return folder


def install(source, folder):
    """Into a new environment that borrows our libraries, but not our editable install."""
    venv.create(folder)
    call(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q", "--no-deps", source)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return packages / "sifter"


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_a_wheel_and_a_git_url_install_everything_and_sift_outside_the_checkout(clone, night, tmp_path):
    expected = files_in(clone / "sifter")
    expected |= {f"{top}/{name}" for top in ("producers", "consumers", "models") for name in files_in(clone / top)}
    assert files_in(install(f"git+file://{clone}", tmp_path / "from_git")) == expected
    call(sys.executable, "-m", "build", "--outdir", tmp_path, clone)
    assert files_in(install(next(tmp_path.glob("*.whl")), tmp_path / "from_wheel")) == expected
    for out in ("compiling", "cached"):
        call(tmp_path / "from_wheel/bin/sifter", "run", SYNTHETIC, night, "--out", out, cwd=tmp_path)
    assert len(verdicts := read_csv(tmp_path / "compiling/verdicts.csv")) == 10 + 420
    assert read_csv(tmp_path / "cached/verdicts.csv") == verdicts  # To the last bit.


def test_the_readmes_python_example_runs_in_the_clone_that_was_installed(clone, tmp_path):
    shutil.copytree(clone, copy := tmp_path / "clone", symlinks=True)
    install(copy, tmp_path / "venv")
    example = re.search(r"```python\n(.*?)```", (copy / "README.md").read_text(), re.DOTALL)[1]
    printed = call(tmp_path / "venv/bin/python", "-c", example, cwd=copy)
    assert call(tmp_path / "venv/bin/python", "-c", NO_SECOND_COPY, cwd=copy) == "None\n"
    assert [line.split()[0] for line in printed.splitlines()] == 6 * ["accept"] + ["review"] + 3 * ["reject"]
