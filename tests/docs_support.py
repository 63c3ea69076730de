"""The manual's pages, and what they show."""

import re
import shutil

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("**/*.md")), *sorted(ROOT.glob("examples/**/README.md"))]


def blocks_of(page, language="yaml"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def shown_in(page, start):
    return re.search(rf"```\w+\n({start}.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def commands_in(page):
    """Those that have a comment, which says what they give."""
    return [line.split() for line in re.findall(r"^    headrace (.*?) +#", page.read_text(), re.M)]


def copy_example(name, folder):
    ignored = shutil.ignore_patterns("out", ".headrace", "*.db")
    shutil.copytree(ROOT / "examples" / name, folder, dirs_exist_ok=True, ignore=ignored)
