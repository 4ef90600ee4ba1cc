"""The overview, the charts, the map of nodes and a job's attempts, in a real browser."""

from tests.support.browser import DOWN, END, ENTER, HOME, RIGHT
from tests.support.kube import eventually
from tests.support.ui import GPU, serving
from tests.support.world import World, config, job, node, queue


def test_the_overview_comes_first_and_a_click_on_a_chart_moves_the_time(browser, url):
    browser.open(url)
    browser.shows("Use of gpu 100% 32 of 32", ".tile")
    browser.shows("Evicted pods 1", ".tile")
    browser.shows("evicted 1 pod of job/vision/sweep", ".attention")
    browser.shows("used 32 capacity 32", ".legend")

    browser.click(".u-over")
    browser.shows("Running jobs 3", ".tile")
    eventually(lambda: browser.texts("#clock.past") and "T00:22:" in browser.address)
    browser.back()
    eventually(lambda: not browser.texts("#clock.past"))


def test_a_chart_is_read_and_moves_the_time_by_keyboard(browser, url):
    browser.open(f"{url}/#/queue/vision", scheme="dark")
    browser.shows("used 24 deserved 16", ".legend")
    browser.type(".plot", HOME)
    browser.shows("used 16 deserved 16", ".legend")
    browser.press(RIGHT * 4)
    assert browser.run("return document.activeElement.ariaValueText").endswith("00:01:15: used 28, deserved 16")
    browser.press(ENTER)
    browser.shows("28", ".verdict")
    assert "T00:01:0" in browser.address
    assert browser.focused().startswith("Use of gpu")


async def test_the_map_of_five_thousand_nodes_shows_fragmentation_and_is_walked_by_keyboard(browser, tmp_path):
    labels = [{"pool": f"p{index // 2500}", "rack": f"r{index // 32:03}"} for index in range(5000)]
    world = World(*(node(f"n{index:04}", gpus=8, labels=each) for index, each in enumerate(labels)), job("a", gpus=5))
    world.settle()
    await world.save(tmp_path / "large.db")
    with serving(tmp_path / "large.db") as url:
        browser.open(f"{url}/#/nodes")
        browser.shows("5,000 nodes with gpu", "h1")
        browser.shows("Idle: 19,992 on 2,499 empty nodes; 3 on 1 partly taken node.", ".pool > p")
        assert browser.run("return document.querySelectorAll('.node:not([tabindex=\"-1\"])').length") == 2

        browser.type(".node", END + HOME)
        assert browser.shows("n0000", ".readout") == "n0000: of 8 gpu, 5 used, 3 idle; 1 pod"
        browser.press(RIGHT + DOWN)
        assert browser.focused().startswith("n0017")
        browser.click(".filters .tabs a:nth-child(2)")
        eventually(lambda: browser.texts(".roomy .node") == ["n0000"])
        browser.type(".node", ENTER)
        browser.shows("node n0000", "h1")


async def test_a_restarted_job_has_its_attempts_and_forecast_on_one_time_line(browser, tmp_path):
    declared = {"tephra.sh/expected-runtime": "1h"}
    restarts = {"policies": [{"event": "PodEvicted", "action": "RestartJob"}]}
    world = World(
        config("enqueue, allocate, reclaim", ["priority", "gang"], ["predicates", "capacity"]),
        node("a", gpus=8),
        queue("owner", deserved={GPU: 8}),
        queue("guest"),
        job("train", queue="guest", gpus=8, runtime="1h", spec=restarts, annotations=declared),
        job("urgent", queue="owner", gpus=8, at="20m", runtime="1h", annotations=declared),
        job("clock", at="50m"),
    )
    world.run_to("50m")
    await world.save(tmp_path / "restart.db")
    with serving(tmp_path / "restart.db") as url:
        browser.open(f"{url}/#/jobs?state=waiting")
        browser.shows("30m", "td[data-label='Starts in']")
        browser.follow("train")
        browser.shows("It is expected to start in")
        browser.shows("Expected start 01:20:", ".facts")
        browser.shows("1 evicted 1 pod 0s 00:00:00 20m", "tr")
        kinds = browser.run(
            "return [...document.querySelectorAll('.lane')].map(l => [...l.children].map(e => e.title))"
        )
        assert [title.split(",")[0] for title in kinds[0]] == ["running", "evicted"]
        assert [title.split(",")[0] for title in kinds[1]][:3] == ["waiting", "expected wait", "expected run"]

        browser.follow("00:00:00")
        browser.shows("running", ".verdict h1")
