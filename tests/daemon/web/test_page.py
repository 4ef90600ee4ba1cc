"""The page, in a real browser."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.browser import ENTER, HOME, RIGHT, TAB
from tests.support.kube import eventually
from tests.support.ui import serving
from tests.support.world import World, job, node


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
    browser.click(".pager.bottom .next")
    browser.shows("51 to 60 of 60")
    assert len(browser.texts("tbody tr")) == 10
    assert (browser.run("return scrollY"), browser.focused()) == (0, "Next →")


def test_back_and_reload_keep_the_place_the_search_and_the_time(browser, url):
    def place():
        return browser.run(
            "return [scrollY, ...['#search input', '#clock-text'].map(s => document.querySelector(s).value)]"
        )

    browser.open(f"{url}/#/jobs?at=45m")
    browser.shows("1 to 50")
    browser.press("/tiny")
    browser.shows("60 jobs", "h1")
    browser.click("tbody tr:nth-child(40) a")
    browser.shows("tiny", ".verdict")
    browser.back()
    browser.shows("60 jobs", "h1")
    top, search, time = before = place()
    assert (top > 500, search, time[-8:]) == (True, "tiny", "00:45:00")

    browser.reload()
    browser.shows("60 jobs", "h1")
    assert place() == before
    assert "at=" in browser.address


def test_jobs_are_filtered_by_queue_outcome_eviction_and_period(browser, url):
    def names():
        return [text.split("/")[1] for text in browser.texts("tbody td:first-child")]

    browser.open(f"{url}/#/jobs")
    browser.shows("65 jobs", "h1")
    browser.type("[name=queue]", "vision" + ENTER)
    browser.shows("3 jobs", "h1")
    assert "In line" in browser.texts("th")
    browser.type("[name=evicted]", "at")
    browser.shows("1 job", "h1")
    assert names() == ["sweep"]
    browser.shows("1 pod evicted", "td")

    browser.open(f"{url}/#/jobs?outcome=succeeded")
    assert "00:45:00" in browser.shows("succeeded", "tbody tr")
    assert names() == ["report"]
    browser.follow("Clear filters")
    browser.shows("65 jobs", "h1")
    browser.type("[name=until]", "5m" + ENTER)
    browser.shows("2 jobs", "h1")
    eventually(lambda: browser.address.endswith("until=2026-01-01T00:05:00Z"))


@pytest.mark.parametrize(
    ("typed", "heading"),
    [("gpu-2", "node gpu-2"), ("Node/gpu-2", "node gpu-2"), ("segment-main-1", "pod vision/segment-main-1")],
)
def test_what_the_page_prints_can_be_typed(browser, url, typed, heading):
    browser.open(url)
    browser.shows("Overview", "h1")
    browser.press(f"/{typed}{ENTER}")
    browser.shows(heading, "h1")


@pytest.mark.parametrize(("typed", "meant"), [("-90s", "T00:43:30Z"), ("00:00:30", "T00:00:30Z")])
def test_a_typed_time_is_absolute_in_the_address(browser, url, typed, meant):
    browser.open(f"{url}/#/idle")
    browser.shows("Idle capacity", "h1")
    browser.run("document.getElementById('clock-text').select()")
    browser.press(typed + ENTER)
    eventually(lambda: browser.address.endswith(meant))


def test_usage_is_of_any_period_and_grouping_and_has_a_total(browser, url):
    browser.open(f"{url}/#/usage?since=2m&until=8m&by=namespace")
    browser.shows("vision 2.8 100%", "tbody tr")
    browser.shows("Total 2.8", "tfoot")
    eventually(lambda: "T00:02:00Z" in browser.address)
    browser.click(".filters .tabs a")
    browser.shows("research 2.8", "tbody tr")
    browser.shows("Total 2.8", "tfoot")

    browser.open(f"{url}/#/usage?since=-7d")
    browser.shows("The records begin at", ".notice")
    assert browser.address.endswith("since=-7d")


def test_a_pod_is_asked_about_one_node(browser, url):
    browser.open(f"{url}/#/job/vision/pretrain")
    browser.shows("Why not on a particular node?")
    browser.type("[name=node]", "gpu-1" + ENTER)
    assert "nvidia.com/gpu" in browser.shows("gpu-1", ".fit")


async def test_a_shortened_list_can_be_seen_whole(browser, tmp_path):
    world = World(node("a", cpu=64, memory="64Gi"), job("wide", pods=40))
    world.settle()
    await world.save(tmp_path / "wide.db")
    with serving(tmp_path / "wide.db") as url:
        browser.open(f"{url}/#/job/default/wide")
        browser.follow(" more")
        eventually(lambda: len(browser.texts("a[href^='#/pod/default/wide']")) == 40)


def test_the_queue_tree_follows_the_clock(browser, url):
    browser.open(f"{url}/#/queues")
    browser.shows("pretrain", "section")
    browser.shows("speech 4 8 8", "tr")

    browser.run("document.getElementById('clock-text').select()")
    browser.press("5m" + ENTER)
    browser.shows("vision – 16 28 12 28", "tr")  # noqa: RUF001 - the page's dash
    eventually(lambda: browser.address.endswith("T00:05:00Z"))
    assert "pretrain" not in browser.texts("main")[0]

    browser.type("#clock-slider", HOME + RIGHT)
    browser.shows("vision – 16 16 28", "tr")  # noqa: RUF001
    browser.follow("Idle")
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


@pytest.mark.parametrize("width", [390, 1024])
def test_a_narrow_window_loses_no_column_and_never_scrolls_sideways(browser, url, width):
    overflow = (
        "return Math.max(...[...document.querySelectorAll('html, .scroll')].map(e => e.scrollWidth - e.clientWidth))"
    )
    browser.open(f"{url}/#/job/vision/pretrain", width=width, scheme="dark")
    browser.shows("Timeline")
    assert browser.run(overflow) == 0
    headings = {"Overview": "Overview", "Jobs": "jobs", "Nodes": "nodes", "Idle": "Idle", "Usage": "hours"}
    for view, heading in (headings | {"Queues": "queues"}).items():
        browser.follow(view)
        browser.shows(heading, "h1")
        assert browser.run(overflow) == 0, view
    assert browser.run("return document.querySelector('td .meter .borrowed').checkVisibility()")


def test_the_token_is_asked_for_and_stays_out_of_every_address(browser, guarded_url):
    browser.open(guarded_url)
    browser.shows("needs its token")
    browser.press("guess" + ENTER)
    browser.shows("refused")
    browser.run("document.querySelector('main input').value = 'ses\\x00\\x1bame'")
    browser.press(ENTER)
    browser.reload()
    browser.shows("refused")
    browser.press("sesame" + ENTER)
    browser.shows("Needs attention")
    assert "sesame" not in browser.run("return performance.getEntries().map(e => e.name).join() + location")


async def test_markup_and_control_characters_stay_text(browser, tmp_path, log):
    taint = {"key": "<img src=x>", "value": "\x1b[31m\u202e", "effect": "NoSchedule"}
    world = World(node("a", taints=[taint], labels={"pool": "<img src=y>"}), job("train"))
    world.settle()
    await world.save(tmp_path / "marked.db")
    with serving(tmp_path / "marked.db") as url:
        browser.open(f"{url}/#/job/default/train")
        assert r"\x1b[31m\u202e" in browser.shows("<img src=x>")
        assert browser.texts("main img") == []
        browser.follow("Nodes")
        browser.shows("<img src=y>", "h2")
        browser.open(f"{url}/#/jobs?search=<b>%1B")
        browser.shows(r"<b>\x1b")


async def test_the_banner_tells_of_damage(browser, tmp_path):
    world = World(node("a"), *(job(f"at-{minute}", at=f"{minute}m") for minute in range(4)))
    world.run_to("4m")
    await world.save(damaged := tmp_path / "damaged.db")
    with closing(sqlite3.connect(damaged)) as database, database:
        ((last,),) = database.execute("SELECT max(position) FROM messages")
        database.execute("UPDATE messages SET body = x'00' WHERE position = ?", (last - 1,))
    with serving(damaged) as url:
        browser.open(url)
        browser.shows(f"position {last - 1}", "#problems")
        browser.shows("1 problem", "#banner")
        browser.shows("Use of cpu against capacity")
