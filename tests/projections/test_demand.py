import random

import pytest

from tephra.events.pods import Pod, Shape
from tephra.projections.demand import MOST_SIZES, DemandMix


def see(mix, cpus, gpus=1000):
    for cpu in cpus:
        requests = {"cpu": cpu, "nvidia.com/gpu": gpus} if gpus else {"cpu": cpu}
        mix.see(Pod(name="p", uid="u", shape=Shape(requests=requests)))
    return {demand.cpu: demand.weight for demand in mix.save()}


def test_gpu_pods_are_counted_by_size_and_others_not_at_all():
    mix = DemandMix()
    assert see(mix, [5], gpus=0) == {}
    weights = see(mix, [1, 2, 1, 1])
    assert weights[1] == 3 * weights[2]


def test_a_workload_that_has_stopped_fades_and_is_forgotten():
    mix = DemandMix()
    see(mix, [1] * 3000)
    weights = see(mix, [2] * 3000)
    assert weights[1] < weights[2]
    assert list(see(mix, [2] * 35_000)) == [2]


def test_a_flood_of_odd_sizes_neither_grows_the_mix_nor_pushes_out_a_common_one():
    weights = see(DemandMix(), [7] * 10 + list(range(100, 1100)))
    assert len(weights) == MOST_SIZES
    assert 7 in weights


@pytest.mark.parametrize("cut", [0, 100, 700, 4300])
def test_a_restored_mix_goes_on_exactly_as_the_original(cut):
    chance = random.Random(cut)
    cpus = [1 + int(chance.expovariate(1 / 70)) for _ in range(5000)]
    original, restored = DemandMix(), DemandMix()
    see(original, cpus[:cut])
    restored.load(original.save())
    assert see(restored, cpus[cut:]) == see(original, cpus[cut:])
