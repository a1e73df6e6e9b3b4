"""Reads the code blocks and the tables of the manual."""

import re
from typing import NamedTuple

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    code: str

    @property
    def file_name(self):
        """The file that a comment on its first line names, if any."""
        name = re.match(r"(?:#|//) (\w+\.\w+)\n", self.code)
        return name and name[1]

    @property
    def promised_prints(self):
        """What the comments beside its calls of print say that they print."""
        return re.findall(r"^print.*# (.*)", self.code, re.MULTILINE)


def blocks(page, heading=None):
    """Those of a page, or those between a heading and the next subheading."""
    text = (ROOT / page).read_text()
    if heading is not None:
        text = text.partition(f"## {heading}\n")[2].partition("\n##")[0]
    return [Block(*found) for found in FENCE.findall(text)]


def prose(page):
    return FENCE.sub("", page.read_text())


def first_column(page, header):
    """The first cell of each row of the page's tables whose first column has this header."""
    tables = re.findall(rf"^\| {header} \|.*\n\|-.*\n((?:\|.*\n)+)", prose(page), re.MULTILINE)
    return [row.split("|")[1] for table in tables for row in table.splitlines()]
