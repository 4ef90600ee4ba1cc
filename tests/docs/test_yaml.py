"""The YAML that the manual shows can be pasted as it is."""

import pytest
import yaml

from tests.support.cli import tephra
from tests.support.manual import PAGES, ROOT


def sort_of(text):
    first = next(yaml.safe_load_all(text))
    if isinstance(first, list):
        return "plugins"
    return "scenario" if "kind" in first else "chart values" if "image" in first else "configuration"


def shown(sort):
    blocks = [
        pytest.param(text, id=page.name) for page in PAGES for text in page.blocks("yaml") if sort_of(text) == sort
    ]
    assert blocks
    return blocks


def assert_valid(configuration):
    result = tephra("check-config", "--strict", "-", stdin=configuration)
    assert (result.status, result.err) == (0, "")


def paths_in(values):
    for key, value in values.items():
        yield (key,)
        yield from ((key, *path) for path in paths_in(value)) if isinstance(value, dict) else ()


@pytest.mark.parametrize("text", shown("configuration"))
def test_a_configuration_is_valid_without_a_warning(text):
    assert_valid(text)


@pytest.mark.parametrize("text", shown("plugins"))
def test_a_plugins_entry_is_valid_in_a_tier(text):
    assert_valid(yaml.safe_dump({"actions": "allocate", "tiers": [{"plugins": yaml.safe_load(text)}]}))


@pytest.mark.parametrize("text", shown("scenario"))
def test_a_scenario_meets_its_expectations_without_a_warning(text):
    result = tephra("simulate", "-", stdin=text)
    assert (result.status, result.err) == (0, "")


@pytest.mark.parametrize("text", shown("chart values"))
def test_the_chart_has_the_values(text):
    defaults = yaml.safe_load((ROOT / "ops/chart/values.yaml").read_text())
    assert set(paths_in(yaml.safe_load(text))) <= set(paths_in(defaults))
