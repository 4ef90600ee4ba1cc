"""The reference says what the code does."""

import runpy

from tephra.adapters.fake import annotations
from tests.support.manual import ROOT, Page


def test_the_reference_is_up_to_date():
    written = runpy.run_path(ROOT / "ops" / "reference.py")["page"]()
    assert Page("docs/reference.md").text == written, "run `python ops/reference.py`"


def test_the_page_on_scenarios_has_each_of_their_annotations():
    names = {*annotations.TIMING, *annotations.OF_PODS, *annotations.OF_VOLUMES}
    assert names <= set(Page("docs/scenarios.md").spans)
