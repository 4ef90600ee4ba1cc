"""Wherever the manual points, something is there."""

import re
from urllib.parse import urlsplit

import pytest

from tests.support.manual import PAGES, README, ROOT, Page


def resolves(page, link):
    address = urlsplit(link)
    target = (page.path.parent / address.path).resolve() if address.path else page.path
    if not (target.is_relative_to(ROOT) and target.exists()):
        return False
    return not address.fragment or address.fragment in Page(target).anchors


@pytest.mark.parametrize("page", PAGES, ids=repr)
def test_relative_links_and_their_anchors_resolve(page):
    relative = [link for link in page.links if not urlsplit(link).scheme]
    assert [link for link in relative if not resolves(page, link)] == []


def test_the_readme_leads_to_the_index_and_the_index_to_every_page():
    index = Page("docs/README.md")
    assert index.name in README.links
    assert {page.path for page in PAGES} - {(index.path.parent / link).resolve() for link in index.links} == {
        README.path,
        index.path,
    }


def test_the_files_that_the_architecture_names_exist():
    """The scheduler's own files are named from its folder."""
    paths = [span for span in Page("docs/architecture.md").spans if re.fullmatch(r"[\w/]+(\.py|/)", span)]
    assert len(paths) > 20
    assert [
        path for path in paths if not any((base / path).exists() for base in (ROOT, ROOT / "daemon/scheduler"))
    ] == []
