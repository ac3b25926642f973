"""The manual's links lead somewhere, and so do the mentions of its pages in other files."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    """The names that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def broken_links(page):
    links = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    return [link for link in links if "://" not in link and not resolves(link, page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_page_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `fit` step\n[a](#the-fit-step) [b](page.md#gone) [c](gone.md)\n")
    assert broken_links(page) == ["page.md#gone", "gone.md"]


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", prose(ROOT / "README.md")))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def test_pages_that_code_and_deployment_files_name_exist():
    files = [
        path
        for folder in ("service", "deploy", "scripts")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".toml", ".yaml", ".json", ".js", ".html")
    ]
    named = {
        link
        for path in files
        for link in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", path.read_text("utf-8"))
    }
    assert named
    assert [link for link in named if not resolves(link, ROOT / "README.md")] == []
