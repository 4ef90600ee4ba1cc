import json
import subprocess
import sys
from pathlib import Path

from tests.support.cards import card_node, slice_pod, vgpu

BENCHMARK = Path(__file__).parents[2] / "ops/benchmarks/packing.py"


def test_the_share_is_the_cores_of_placed_pods_over_the_cores_of_all_cards(tmp_path):
    node = card_node("a", cards=2)
    node["status"]["allocatable"] |= vgpu(cores=200)
    pods = [slice_pod(f"p{at}", 1000, 60, at=at) for at in range(3)]
    scenario = json.dumps({"apiVersion": "v1", "kind": "List", "items": [node, *pods]})
    converter = tmp_path / "converter"
    converter.write_text(f"#!/bin/sh\ncat <<'END'\n{scenario}\nEND\n")
    converter.chmod(0o755)

    printed = subprocess.check_output([sys.executable, BENCHMARK, converter, "--seeds", "1"], text=True)

    means = [line.split()[1:3] for line in printed.splitlines() if line.startswith("mean")]
    assert means == [["fragmentation", "60.00%"], ["binpack", "60.00%"]]
