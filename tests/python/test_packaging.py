import os
import shutil
import subprocess
import sys

import sbh
from support import ROOT, run_python

USE = """if True:
    import importlib.metadata, pathlib, sys, numpy, sbh
    folder = pathlib.Path(sbh.__file__).parent
    assert folder.is_relative_to(sys.prefix)
    assert (folder / "py.typed").exists() and (folder / "_core.pyi").exists()
    assert "libsbhclient" not in pathlib.Path("/proc/self/maps").read_text()
    sbh.Arena(sys.argv[1]).publish("array", numpy.eye(3))
    print(sbh.__version__, importlib.metadata.version("sbh"))
"""


def test_pip_installs_from_a_git_url(arena, tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(*command):
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    repository = tmp_path / "repository"
    for folder in ("client", "proto"):
        shutil.copytree(ROOT / folder, repository / folder)
    for file in ("CMakeLists.txt", ".gitignore"):
        shutil.copy(ROOT / file, repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "init", "--quiet")
    run(*git, "add", ".")
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--message=snapshot")

    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "venv")
    python = tmp_path / "venv/bin/python"
    url = f"git+file://{repository}#subdirectory=client/python"
    run(python, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-cache-dir", url)

    output = run_python(USE, arena.name, python=python, cwd=tmp_path, env=environment)
    assert output.split() == [sbh.__version__] * 2
    assert arena.lookup("array").trace() == 3


def test_stubs_match_the_extension(tmp_path):
    allowlist = ROOT / "tests/python/stubtest_allowlist.txt"
    options = ["--concise", "--allowlist", allowlist, "--ignore-unused-allowlist"]
    command = [sys.executable, "-m", "mypy.stubtest", *options, "sbh"]
    subprocess.run(command, cwd=tmp_path, check=True)
