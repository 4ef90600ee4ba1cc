"""The page of a running daemon, on a real API server and a NATS log."""

import signal

from tests.support.daemon import Daemon
from tests.support.kube import Kube, eventually, gang, node


def test_the_page_follows_a_cluster_and_says_when_the_daemon_is_frozen(browser, control_plane, nats_server, tmp_path):
    def selected():
        return browser.run("return getSelection().toString()")

    flags = ("--kubeconfig", control_plane.kubeconfig, "--log", nats_server.address())
    with Kube(control_plane) as kube, Daemon(tmp_path, *flags) as daemon:
        kube.create(node("a", gpus=8), *gang("train", pods=2, gpus=8))
        eventually(lambda: daemon.leads)
        browser.open(daemon.url)
        browser.shows("leader", "#banner")
        browser.shows("Waiting jobs 1", ".tile")
        browser.shows("Use of gpu 0%", ".tile")

        browser.run("getSelection().selectAllChildren(document.querySelector('.tile span'))")
        kube.create(node("b", gpus=8))
        browser.shows("Use of gpu 100% 16 of 16", ".tile")
        browser.shows("Waiting jobs 0", ".tile")
        assert selected() == "Use of gpu"

        daemon.process.send_signal(signal.SIGSTOP)
        browser.follow("Nodes")
        browser.shows("Nodes", "#nav [aria-current=true]")
        browser.shows("does not answer", "#problems")
        assert browser.texts("#banner") == ["no answer 1 problem"]

        daemon.process.send_signal(signal.SIGCONT)
        browser.shows("2 nodes with gpu", "h1")
        browser.shows("leader", "#banner")

        daemon.kill()
        browser.shows("does not answer", "#problems")
        assert browser.texts(".node") == ["a", "b"]
