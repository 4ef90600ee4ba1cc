from tests.support.cli import tephra

MISSPELT = "actions: allocate\ntiers:\n- plugins:\n  - name: drf\n    enabledHierarchy: true\n"


def test_a_valid_file_is_shown_as_it_is_understood():
    text = 'actions: allocate\ntiers: [{plugins: [{name: overcommit, arguments: {overcommit-factor: "2"}}]}]'
    result = tephra("check-config", "-", stdin=text)
    assert (result.status, result.err) == (0, "")
    assert "tier 1: overcommit (overcommit-factor=2.0)" in result.out


def test_a_warning_fails_only_a_strict_check(write):
    result = tephra("check-config", write("conf", MISSPELT), "--output", "json")
    assert result.status == 0
    assert result.err.startswith("warning: conf:5: unknown switch enabledHierarchy")
    assert [warning["place"] for warning in result.json["warnings"]] == ["conf:5"]
    assert tephra("check-config", "conf", "--strict").status == 1


def test_what_would_stop_the_daemon_fails_the_check(write):
    result = tephra("check-config", write("conf", "actions: allocate\ntiers: [{plugins: [{name: numa-aware}]}]"))
    assert result.status == 1
    assert "conf:2: Tephra does not support the plugin numa-aware" in result.err
    assert tephra("check-config", write("conf", "actions: alocate")).status == 2
