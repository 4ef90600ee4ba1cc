import textwrap

import pytest

from tephra.daemon.config import DEFAULT_POLICY, extensions, load_policy, read_policy, write_policy
from tephra.daemon.scheduler.hooks import Duration, Plugin
from tephra.daemon.scheduler.registry import PLUGINS
from tephra.events.errors import BadInput
from tephra.events.events import Configured
from tephra.events.packing import pack, unpack
from tephra.events.policy import Switches

VOLCANOS_DEFAULT = """\
actions: "enqueue, allocate, backfill"
tiers:
- plugins:
  - name: priority
  - name: gang
  - name: conformance
- plugins:
  - name: overcommit
  - name: drf
  - name: predicates
  - name: proportion
  - name: nodeorder
"""


class Sample(Plugin):
    name = "sample"
    defaults = {
        "on": False,
        "count": 1,
        "factor": 1.2,
        "word": "",
        "wait": Duration(1000),
        "weight.*": 1,
        "rules": {"*": {"type": "", "weight": 1}},
        "points": [{"x": 0}],
        "free": {},
        "magic": False,
    }

    @classmethod
    def check(cls, arguments):
        if arguments.get("count", 0) < 0:
            yield "count", "must not be negative"

    @classmethod
    def unsupported(cls, arguments):
        return ["magic"] if arguments.get("magic") else []


@pytest.fixture(autouse=True)
def sample_plugin(monkeypatch):
    monkeypatch.setitem(PLUGINS, Sample.name, Sample)


def read(text):
    return read_policy(text, "conf")


def with_plugin(*lines):
    """The first of these is line 4."""
    return "actions: allocate\ntiers:\n- plugins:\n  - " + "\n    ".join(lines)


def with_arguments(written):
    return with_plugin("name: sample", f"arguments: {{{written}}}")


def in_config_map(text):
    head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  volcano-scheduler.conf: |\n"
    return head + textwrap.indent(text, "    ")


def test_the_default_is_volcanos():
    configuration = read(VOLCANOS_DEFAULT)
    assert configuration.policy == DEFAULT_POLICY
    assert configuration.warnings == configuration.unsupported == ()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_map_among_a_charts_output_is_found_however_it_was_saved(tmp_path, encoding):
    text = f"---\nkind: Service\n---\n# 配置\n{in_config_map(VOLCANOS_DEFAULT)}---\nkind: ConfigMap\ndata: {{a: b}}\n"
    (tmp_path / "chart.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_policy(str(tmp_path / "chart.yaml")).policy == DEFAULT_POLICY


def test_a_line_in_a_config_map_is_counted_from_the_top_of_the_file():
    [warning] = read(in_config_map(with_plugin("name: drf", "enabledHierarchy: true"))).warnings
    assert warning.place == "conf:10"


@pytest.mark.parametrize(
    ("text", "line", "ending"),
    [
        (with_plugin("name: drf", "enabledHierarchy: true"), 5, "did you mean enableHierarchy?"),
        (with_plugin("name: drf", "enableOverused: false"), 5, "did you mean enabledOverused?"),
        (with_plugin("name: gangs"), 4, "did you mean gang?"),
        (with_arguments("cuont: 3"), 5, "did you mean count?"),
        (with_arguments("wieght.cpu: 3"), 5, "did you mean weight.cpu?"),
        ("actions: allocate\ntier: []", 2, "did you mean tiers?"),
        ("actions: allocate\ntephra: {pause: true}", 2, "did you mean paused?"),
        ("actions: allocate\nconfigurations:\n- name: alocate", 3, "did you mean allocate?"),
    ],
)
def test_what_is_unknown_is_warned_of_and_has_no_effect(text, line, ending):
    configuration = read(text)
    [warning] = configuration.warnings
    assert warning.place == f"conf:{line}"
    assert warning.cause.endswith(ending)
    policy = configuration.policy
    assert not any(plugin.switches or plugin.arguments for tier in policy.tiers for plugin in tier)
    assert (policy.switches, policy.action_arguments) == (Switches(), {})


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('count: "5"', {"count": 5}),
        ("count: 5.0", {"count": 5}),
        ("count: null", {}),
        ("factor: 2", {"factor": 2.0}),
        ('factor: "1.50"', {"factor": 1.5}),
        ('on: "True"', {"on": True}),
        ("word: 7", {"word": "7"}),
        ("wait: 1h30m", {"wait": 5_400_000}),
        ("wait: never", {"wait": None}),
        ('weight.nvidia.com/gpu: "3"', {"weight.nvidia.com/gpu": 3}),
        ('rules: {cpu: {weight: "2"}}', {"rules": {"cpu": {"weight": 2}}}),
        ('points: [{x: "4"}]', {"points": [{"x": 4}]}),
        ("free: {b: [1, two], a: true}", {"free": {"a": True, "b": [1, "two"]}}),
    ],
)
def test_an_argument_takes_its_defaults_type_and_keeps_it_in_the_log_and_in_a_snapshot(written, expected):
    policy = read(with_arguments(written)).policy
    [logged] = unpack(pack([Configured(policy)]))
    for each in (policy, logged.policy, read(write_policy(policy)).policy):
        assert repr(each.tiers[0][0].arguments) == repr(expected)
        assert each == policy


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "conf:1: the configuration is empty"),
        ("kind: Pod", "conf:1: expected a scheduler configuration"),
        ("actions: allocate\n---\nactions: enqueue", "conf:3: a second scheduler configuration"),
        ("tiers: []", "conf:1: actions must be one string"),
        ("actions: [allocate]", "conf:1: actions must be one string"),
        ("tiers: []\naction: allocate", "conf:2: unknown key action; did you mean actions?"),
        ("actions: enqueue, alocate", "conf:1: unknown action alocate; did you mean allocate?"),
        ("actions: enqueue, allocate,", "conf:1: actions has an empty name"),
        ("actions: allocate\ntiers: {plugins: []}", "conf:2: tiers: expected a list"),
        ("actions: allocate\ntephra: {max-evictions-per-minute: -1}", "conf:2: max-evictions-per-minute: it"),
        (with_plugin("gang"), "conf:4: a plugin must be written as `- name: NAME`"),
        (with_plugin("name: gang", "enableJobOrder: maybe"), "conf:5: enableJobOrder: expected true or false"),
        (with_arguments("count: 1.5"), "conf:5: count: expected a whole number"),
        (with_arguments("count: 99999999999999999999"), "conf:5: count: 99999999999999999999 is too large"),
        (with_arguments("count: -1"), "conf:5: count: must not be negative"),
        (with_arguments("factor: nan"), "conf:5: factor: expected a number"),
        (with_arguments("wait: soon"), "conf:5: wait: 'soon' is not a duration"),
        (with_arguments("rules: cpu"), "conf:5: rules: expected a mapping"),
        (with_plugin("{name: drf, enableHierarchy: true}") + "\n  - name: proportion", "conf:3: proportion and drf"),
    ],
)
def test_what_is_wrong_is_refused_with_its_line(text, error):
    with pytest.raises(BadInput) as raised:
        read(text)
    assert str(raised.value).startswith(error)


def test_what_tephra_lacks_is_named_and_no_secret_is_kept():
    configuration = read(
        with_plugin("name: extender", "arguments: {extender.urlPrefix: 'https://me:hunter2@hooks'}")
        + "\n  - {name: homemade, arguments: {token: hunter2}}"
        + "\n  - {name: sample, arguments: {magic: true, token: hunter2}}"
        + "\nmetrics: {type: elasticsearch, elasticsearch.password: hunter2}"
    )
    assert list(map(str, configuration.unsupported)) == [
        "conf:4: Tephra does not support the plugin extender",
        "conf:7: Tephra does not support magic of the plugin sample",
    ]
    assert [plugin.name for plugin in configuration.policy.tiers[0]] == ["sample"]
    assert "hunter2" not in repr(configuration)


def test_the_first_configuration_of_an_action_wins():
    entries = (f"\n- {{name: allocate, arguments: {{reserve-after: {wait}}}}}" for wait in ("2m", "3m"))
    configuration = read("actions: allocate\nconfigurations:" + "".join(entries))
    assert configuration.policy.action_arguments == {"allocate": {"reserve-after": 120_000}}
    assert [warning.place for warning in configuration.warnings] == ["conf:4"]


def test_tephras_own_switches():
    text = 'actions: allocate\ntephra: {pass-stuck-jobs: no, max-evictions-per-minute: "0", paused: true}'
    assert read(text).policy.switches == Switches(pass_stuck_jobs=False, max_evictions_per_minute=0, paused=True)


@pytest.fixture
def installed_package(tmp_path, monkeypatch):
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text(
        "[tephra.plugins]\nacme = acme_plugin:Acme\nbroken = acme_plugin:Missing\n"
    )
    (tmp_path / "acme_plugin.py").write_text(
        "from tephra.daemon.scheduler.hooks import Plugin\n"
        "class Acme(Plugin):\n    name = 'acme'\n    defaults = {'acme.weight': 1}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    extensions._installed.cache_clear()
    yield
    extensions._installed.cache_clear()
    PLUGINS.pop("acme", None)


def test_another_package_adds_a_plugin_and_a_broken_one_matters_only_if_used(installed_package):
    configuration = read(with_plugin("name: acme", 'arguments: {acme.weight: "3"}'))
    assert configuration.policy.tiers[0][0].arguments == {"acme.weight": 3}
    with pytest.raises(BadInput, match="the plugin broken cannot be loaded"):
        read(with_plugin("name: broken"))
