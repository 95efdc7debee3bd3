"""The README and docs/ point only at what exists."""

import os
import re

import pytest
from conftest import SOURCE_FOLDER

README = SOURCE_FOLDER / "README.md"
PAGES = sorted((SOURCE_FOLDER / "docs").glob("*.md"))
each_page = pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    """As git hosts make them from headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each link within the project."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose_of(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    links = links_of(page)
    assert [file for file, _ in links if not file.exists()] == []
    assert [(file.name, anchor) for file, anchor in links if anchor and anchor not in anchors_of(file)] == []


@each_page
def test_paths_of_the_source_tree_exist(page):
    pattern = r"(?<![\w/.-])(?:core|docs|packaging|plugins|scripts|sdk|shaders|tests)/[\w/.-]*\w"
    paths = [path for path in re.findall(pattern, prose_of(page)) if "NAME" not in path]
    assert [path for path in paths if not (SOURCE_FOLDER / path).exists()] == []


def test_the_readme_lists_every_page():
    index = README.read_text(encoding="utf-8").partition("## Documentation")[2]
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in index] == []


def test_every_script_is_listed():
    listing = prose_of(SOURCE_FOLDER / "docs" / "development.md")
    scripts = [file for file in (SOURCE_FOLDER / "scripts").iterdir() if file.is_file() and os.access(file, os.X_OK)]
    assert scripts
    assert [script.name for script in scripts if f"`{script.name}`" not in listing] == []
