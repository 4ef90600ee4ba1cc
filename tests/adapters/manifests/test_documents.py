import io
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tephra.adapters.manifests import as_text, limits, parse_documents, read_documents, read_text
from tephra.events.errors import BadInput

NODES = [{"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}} for name in ("a", "b")]
UNTYPED = [{"metadata": node["metadata"]} for node in NODES]
YAML = "# Узлы 节点 🌋\n" + yaml.safe_dump_all(NODES)
LISTS = [
    {"apiVersion": "v1", "items": NODES, "kind": "List"},
    {"kind": "NodeList", "apiVersion": "v1", "items": UNTYPED},
    {"items": UNTYPED, "kind": "NodeList", "apiVersion": "v1"},
    {"kind": "List", "items": [{"kind": "NodeList", "apiVersion": "v1", "items": UNTYPED}]},
    NODES,
]
SAVED_FORMS = [
    *(YAML.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
    YAML.replace("\n", "\r\n").encode("utf-16"),
    f"---\n# Source: chart/empty.yaml\n---\n{YAML}...\n---\n".encode(),
    b"".join(f"---\n{yaml.safe_dump(node)}".encode("utf-8-sig") for node in NODES),
    *(yaml.safe_dump(each).encode() for each in LISTS),
    *(json.dumps(each, indent="\t").encode() for each in LISTS),
    json.dumps(LISTS[0]).encode("utf-16"),
    *(between.join(map(json.dumps, NODES)).encode() for between in ("", "\r\n", "\n---\n")),
]


def bodies(text):
    return [document.body for document in parse_documents(text, "f")]


def refusal(*paths):
    with pytest.raises(BadInput) as caught:
        list(read_documents(paths))
    return str(caught.value)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(content, name="f"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


@pytest.mark.parametrize("content", SAVED_FORMS, ids=range(len(SAVED_FORMS)))
def test_every_saved_form_means_the_same(saved, content):
    assert [document.body for document in read_documents([saved(content)])] == NODES


def test_a_folder_is_its_manifests_in_order_of_name(saved):
    saved(json.dumps(NODES[1]), "all/z/b.JSON")
    saved(yaml.safe_dump(NODES[0]), "all/a.yml")
    saved("# Switched off.", "all/empty.yaml")
    saved("[", "all/README.md")
    saved("[", "all/..data/a.yml")
    assert [(each.file, each.body) for each in read_documents(["all"])] == [
        ("all/a.yml", NODES[0]),
        ("all/z/b.JSON", NODES[1]),
    ]


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(YAML.encode("utf-16"))))
    assert [document.place("kind") for document in read_documents(["-"])] == ["<stdin>:3", "<stdin>:8"]


def test_text_comes_without_its_mark_and_with_plain_line_ends(saved):
    assert read_text(saved("a\r\né\r\n".encode("utf-16"))) == "a\né\n"


@pytest.mark.parametrize(
    "written",
    [
        "on",
        "no",
        "y",
        "True",
        "true",
        "010",
        "0x1F",
        "1:30",
        "1e3",
        "1.10",
        "1.5",
        "-0",
        "1_000",
        "2025-01-02",
        ".inf",
        "=",
    ],
)
def test_a_scalar_keeps_the_text_as_written(written):
    ((key, value),) = bodies(f"{written}: {written}")[0].items()
    assert key == as_text(value) == written


def test_merge_keys_yield_to_the_mapping_and_then_go_in_order():
    (document,) = parse_documents("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n", "f")
    assert document.body["c"] == {"x": 3, "y": 1, "z": 2}
    assert [document.line("c", key) for key in "xyz"] == [4, 1, 2]


@pytest.mark.parametrize("dump", [yaml.safe_dump, lambda value: json.dumps(value, indent=2)])
def test_a_place_is_the_line_of_the_deepest_field_that_exists(dump):
    pod = {"kind": "Pod", "note": "🌋", "spec": {"containers": [{"name": "a"}, {"name": "b", "resources": {"x": 1}}]}}
    text = dump({"items": [NODES[0], pod]})
    line = next(number for number, each in enumerate(text.splitlines(), 1) if "resources" in each)
    _, document = parse_documents(text, "f")
    assert document.place("spec", "containers", 1, "resources", "absent", 0) == f"f:{line}"
    assert str(document.error("wrong", "spec", "containers", 1, "resources")) == f"f:{line}: wrong"


def test_text_inside_a_config_map_has_the_lines_of_its_file():
    (outer,) = parse_documents("kind: ConfigMap\ndata:\n  conf: |\n    actions: a\n    tiers: []\n", "f")
    (inner,) = parse_documents(outer.body["data"]["conf"], *outer.embedded("data", "conf"))
    assert inner.place("tiers") == f"{outer.file}:5"


def test_a_key_may_be_repeated_with_the_same_value():
    assert bodies("a: 1\na: 1") == bodies('{"a": 1, "a": 1}') == [{"a": 1}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "f:1: no object in this file"),
        ("# Nothing.\n---\nkind: List\nitems: []\n", "f:1: no object in this file"),
        ("a: 1\n---\nError from server\n", "f:3: expected an object"),
        ("kind: Pod\nkind: Node\n", "f:2: 'kind' is given twice, first on line 1; is a --- missing?"),
        ('{"a": {\n"b": 1,\n"b": 2}}', "f:3: 'b' is given twice, first on line 2"),
        ("a:\n\tb: 1\n", "f:2: a tab is used to indent"),
        ("a: 1\nb: {{ .Values.b }}\n", "f:2: not valid YAML; if {{ ... }} is a template"),
        ("a: 1\nb: 'open\nc: 2\n", "f:2: not valid YAML"),
        ("a: 1\nb\nc: 2\n", "f:2: not valid YAML"),
        ("a: &small 1\nb: *smal\n", "did you mean small?"),
        ("a:\n\xa0\xa0b: 1\n", "f:2: a no-break space"),
        ("a:\n  b:\xa01\n", "f:2: a no-break space"),
        ("```yaml\na: 1\n```\n", "f:1: this is a Markdown code fence"),
        ("a: &a [*a]\n", "f:1: no anchor &a is complete"),
        ("a: !!python/name:os.system ''\n", "f:1: unknown tag"),
        ("a: 1\nb: \x1b[0m\n", "f:2: a control character"),
        ('{"a": 1}\n{"a": 1,\n"b": ?}', "f:3: not valid JSON"),
        ('{"a": 1}\n{"a": [1,\n', "f:2: not valid JSON: it ends too soon"),
        ("a: 1\n# café\n".encode("latin-1"), "f:2: this is not UTF-8 or UTF-16 text"),
        (b"SQLite format 3" + bytes(100), "f:1: this is not a text file"),
    ],
)
def test_a_fault_has_its_line_and_cause(saved, content, message):
    assert message in refusal(saved(content))


@pytest.mark.parametrize("before", ["# a comment\n", "---\n", "{}\n---\n"])
def test_json_among_yaml_may_escape_a_character_as_a_surrogate_pair(before):
    assert bodies(before + json.dumps({"go 🚀": "🌋🌋1"})) == [{"go 🚀": "🌋🌋1"}]


def test_a_surrogate_pair_is_mere_text_outside_double_quotes():
    pair = r"\ud83d\ude80"
    text = f'a: {pair}\nb: \'{pair}\'\nc: |-\n  "{pair}"\nd: "{pair}" # {pair}\n'
    assert bodies(text) == [{"a": pair, "b": pair, "c": f'"{pair}"', "d": "🚀"}]


def test_a_missing_file_gets_its_likely_name(saved):
    saved("", "nodes.yaml")
    assert refusal("nodes.yml") == "nodes.yml: no such file; did you mean nodes.yaml?"


def doubling(levels):
    return "k0: &k0 [x, x]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(levels))


PAST_A_LIMIT = {
    "deep yaml": ("a: " + "[" * 100_000, limits.TOO_DEEP),
    "deep json": ('{"a": ' + "[" * 200 + "]" * 200 + "}", limits.TOO_DEEP),
    "deeper json": ('{"a": 1}{"a": ' + "[" * 100_000, limits.TOO_DEEP),
    "deep aliases": ("k0: &k0 []\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(200)), limits.TOO_DEEP),
    "doubling aliases": (doubling(60), limits.OBJECT_TOO_LARGE),
    "many aliases": (f"items:\n- &a {{kind: {'x' * limits.MIB}}}\n" + "- *a\n" * 600, limits.TOO_MANY_ALIASES),
    "long json": (f'{{"a": "{"x" * limits.OBJECT_BYTES}"}}', limits.OBJECT_TOO_LARGE),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(saved, name):
    content, cause = PAST_A_LIMIT[name]
    assert refusal(saved(content)).endswith(cause)


def aliasing(objects):
    """Each of them expands to 2 MiB."""
    return f"---\nkind: Pod\na: &a {'x' * 2**14}\nb: [{'*a, ' * 128}]\n" * objects


def test_too_many_aliases_are_refused_before_any_is_used():
    with pytest.raises(BadInput, match=limits.TOO_MANY_ALIASES):
        next(parse_documents(aliasing(300), "f"))


def test_many_aliases_within_the_limit_are_read_once_each():
    assert len(bodies(aliasing(20))) == 20


def test_a_file_too_large_is_refused_unread(saved, tmp_path):
    with (tmp_path / saved("")).open("wb") as sparse:
        sparse.truncate(limits.FILE_BYTES + 1)
    assert refusal("f") == f"f: {limits.FILE_TOO_LARGE}"


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps])
def test_a_list_may_be_far_larger_than_an_object(monkeypatch, dump):
    monkeypatch.setattr(limits, "OBJECT_BYTES", 500)
    items = [{"kind": "Node", "n": number} for number in range(200)]
    assert bodies(dump({"apiVersion": "v1", "items": items, "kind": "List"})) == items


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**60), 2**60) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text().filter(lambda key: key != "<<"), inner),
    max_leaves=10,
)


@given(VALUES, st.sampled_from([json.dumps, lambda value: yaml.safe_dump(value, default_style=None)]))
def test_what_a_library_writes_reads_back(value, dump):
    def as_written(each):
        if isinstance(each, dict):
            return {key: as_written(item) for key, item in each.items()}
        return [as_written(item) for item in each] if isinstance(each, list) else each is None or as_text(each)

    assert as_written(bodies(dump({"value": value}))) == as_written([{"value": value}])


PIECES = [
    *"{}[],:-?|>#'\"\t\n\r\0",
    "\n  ",
    "- ",
    ": ",
    "&a ",
    "*a ",
    "<<: ",
    "!!int ",
    "---\n",
    "items",
    "kind",
    '"items":',
    '{"a":',
    "1",
    "é",
]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join) | st.text())
def test_any_text_is_read_or_refused_with_a_line(text):
    try:
        places = [document.place("items", 0) for document in parse_documents(text, "f")]
    except BadInput as error:
        places = [error.place]
    assert all(int(place.removeprefix("f:")) >= 1 for place in places)
