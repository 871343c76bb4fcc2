"""Finds the pages of the manual, and the examples in them."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MARKDOWN = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
MAN_SOURCES = list(ROOT.glob("docs/man/*.scd"))
FENCE = re.compile(r"^[ \t]*```(\w*)\n(.*?)^[ \t]*```$", re.MULTILINE | re.DOTALL)


@dataclass
class Example:
    line: int
    kind: str
    text: str


def kind_in_man_page(page: Path, before: str, text: str) -> str:
    """scdoc's fences name no language."""
    if re.findall(r"^# (.*)", before, re.MULTILINE)[-1] == "SYNOPSIS":
        return "synopsis"
    if page.name.endswith(".3.scd") or text.startswith("#include"):
        return "c"
    return "ini" if text.startswith("[") else "sh"


def examples(page: Path) -> list[Example]:
    source = page.read_text()
    found = []
    for fence in FENCE.finditer(source):
        before, kind, text = source[: fence.start()], fence[1], textwrap.dedent(fence[2])
        if page.suffix == ".scd":
            kind, text = kind_in_man_page(page, before, text), re.sub(r"\\(.)", r"\1", text)
        found.append(Example(before.count("\n") + 1, kind, text))
    return found


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())
