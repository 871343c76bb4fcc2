"""Builds the extension with the C library inside it, from the repository around this folder."""

import re
from pathlib import Path

import numpy
from setuptools import Extension, setup

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
FOLDERS = [HERE / "src", ROOT / "client/lib", ROOT / "client/include", ROOT / "proto"]
VERSION = re.findall(r"project\(sbh VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
OPTIMISE = ["-O2", "-flto", "-fno-plt"]


def files(pattern: str) -> list[str]:
    return sorted(str(path) for folder in FOLDERS for path in folder.rglob(pattern))


core = Extension(
    "sbh._core",
    sources=files("*.c"),
    depends=files("*.h"),
    include_dirs=[str(ROOT), str(ROOT / "client/include"), numpy.get_include()],
    define_macros=[("_GNU_SOURCE", "1"), ("SBH_VERSION", f'"{VERSION}"')],
    extra_compile_args=["-std=gnu11", "-fvisibility=hidden", *OPTIMISE],
    extra_link_args=[f"-Wl,--version-script={HERE / 'src/exports.map'}", *OPTIMISE],
)
setup(version=VERSION, ext_modules=[core])
