"""The page, in a real browser."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.browser import ENTER, HOME, PROGRAMS, RIGHT, TAB, Browser
from tests.support.daemon import Daemon
from tests.support.kube import eventually
from tests.support.programs import require
from tests.support.ui import serving
from tests.support.world import World, as_yaml, job, node


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    require(*PROGRAMS)
    with Browser(tmp_path_factory.mktemp("chromium")) as started:
        yield started


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.complaints() == []


def test_a_job_is_found_and_opened_by_keyboard_and_its_link_can_be_shared(browser, url):
    browser.open(url)
    browser.shows("log healthy", "#banner")
    browser.shows("recorded", "#banner")
    browser.press("/pretr" + ENTER)
    browser.shows("1 job", "h1")
    while "pretrain" not in browser.run(
        "return document.activeElement.matches('td a') ? document.activeElement.text : ''"
    ):
        browser.press(TAB)
    browser.press(ENTER)
    verdict = browser.shows("waiting", ".verdict")
    browser.shows("created", ".timeline")

    browser.open(browser.address)
    assert browser.shows("pretrain", ".verdict") == verdict


def test_a_placement_shows_how_full_the_node_and_its_runner_up_would_be(browser, url):
    browser.open(f"{url}/#/pod/vision/segment-main-0")
    browser.shows("cpu 8 of 64 8 of 64", "tr")
    browser.shows("memory 64Gi of 512Gi 64Gi of 512Gi", "tr")


def test_a_long_list_comes_in_pages(browser, url):
    browser.open(f"{url}/#/jobs?namespace=crowd")
    browser.shows("1 to 50 of 60")
    browser.follow("Next")
    browser.shows("51 to 60 of 60")
    assert len(browser.texts("tbody tr")) == 10


def test_the_queue_tree_follows_the_clock(browser, url):
    browser.open(f"{url}/#/queues")
    browser.shows("pretrain", "section")
    browser.shows("speech 4 8 8", "tr")

    browser.run("document.getElementById('clock-text').select()")
    browser.press("5m" + ENTER)
    browser.shows("vision – 16 28 28", "tr")  # noqa: RUF001 - the page's dash
    assert browser.address.endswith("?at=5m")
    assert "pretrain" not in browser.texts("main")[0]

    browser.type("#clock-slider", HOME + RIGHT)
    browser.shows("vision – 16 16 28", "tr")  # noqa: RUF001
    browser.follow("Idle capacity")
    browser.shows("16 of 32 idle")
    assert browser.address.endswith(":00:03Z")


def test_the_slider_stays_where_it_was_put_before_the_job_existed(browser, url):
    browser.open(f"{url}/#/job/vision/pretrain")
    browser.shows("waiting", ".verdict")
    browser.type("#clock-slider", HOME + RIGHT)
    eventually(lambda: not browser.texts(".verdict.wait"))
    assert browser.run("return document.getElementById('clock-slider').value") == "1"

    browser.drag("#clock-slider", -200, 200)
    browser.shows("waiting", ".verdict")
    eventually(lambda: browser.texts("#clock.past") and "T00:3" in browser.address)


def test_pods_nodes_and_queues_link_to_each_other(browser, url):
    browser.open(f"{url}/#/job/speech/transcribe")
    browser.follow("transcribe-main-0")
    browser.shows("transcribe-main-0", "h1")
    browser.follow("gpu-")
    browser.shows("node", "h1")
    browser.follow("Usage")
    browser.shows("gpu-hours")
    browser.follow("speech")
    browser.shows("queue", ".verdict h1")


def test_a_wrong_name_or_time_offers_a_way_on(browser, url):
    browser.open(f"{url}/#/job/vision/pretrian")
    browser.follow("job/vision/pretrain")
    browser.shows("waiting", ".verdict")

    browser.open(f"{url}/#/queues?at=9h")
    browser.follow("Go to the latest time")
    browser.shows("Guarantee")


def test_a_narrow_window_never_scrolls_sideways(browser, url):
    browser.open(f"{url}/#/job/vision/pretrain", width=380, scheme="dark")
    browser.shows("Timeline")
    widths = [browser.run("return document.documentElement.scrollWidth")]
    for view, heading in {"Jobs": "jobs", "Queues": "queues", "Idle": "Idle", "Usage": "hours"}.items():
        browser.follow(view)
        browser.shows(heading, "h1")
        widths.append(browser.run("return document.documentElement.scrollWidth"))
    assert max(widths) <= 380


def test_the_token_is_asked_for_and_stays_out_of_every_address(browser, guarded_url):
    browser.open(guarded_url)
    browser.shows("needs its token")
    browser.press("guess" + ENTER)
    browser.shows("refused")
    browser.press("sesame" + ENTER)
    browser.shows("pretrain")
    assert "sesame" not in browser.run("return performance.getEntries().map(e => e.name).join() + location")


async def test_markup_and_control_characters_stay_text(browser, tmp_path, log):
    taint = {"key": "<img src=x>", "value": "\x1b[31m\u202e", "effect": "NoSchedule"}
    world = World(node("a", taints=[taint]), job("train"))
    world.settle()
    await world.save(tmp_path / "marked.db")
    with serving(tmp_path / "marked.db") as url:
        browser.open(f"{url}/#/job/default/train")
        assert r"\x1b[31m\u202e" in browser.shows("<img src=x>")
        assert browser.texts("main img") == []
        browser.open(f"{url}/#/jobs?search=<b>%1B")
        browser.shows(r"<b>\x1b")


def test_the_banner_tells_of_damage(browser, log, tmp_path):
    damaged = shutil.copy(log, tmp_path)
    with closing(sqlite3.connect(damaged)) as database, database:
        database.execute("UPDATE messages SET body = x'00' WHERE position = 12")
    with serving(damaged) as url:
        browser.open(url)
        browser.shows("position 12", "#problems")
        browser.shows("1 problem", "#banner")


def test_the_banner_tells_of_a_leader_and_of_its_loss(browser, tmp_path, log):
    (tmp_path / "scenario.yaml").write_text(as_yaml(node("a"), job("train")))
    with Daemon(tmp_path, "--backend", "fake", "scenario.yaml") as daemon:
        eventually(lambda: daemon.leads)
        browser.open(daemon.url)
        browser.shows("leader", "#banner")
        browser.shows("train")
    browser.shows("does not answer", "#problems")
    assert "leader" not in browser.texts("#banner")[0]
    assert "train" in browser.texts("main")[0]
