from tests.support.world import World, config, job, node, plugin, task

CONFIG = config(
    "enqueue, allocate", ["gang"], ["predicates", "binpack", plugin("task-topology", {"task-topology.weight": 10})]
)


def train(nodes, **wishes):
    built = job("train", tasks=[task("ps", pods=2), task("worker", pods=4)])
    built["metadata"]["annotations"] = {
        f"volcano.sh/task-topology-{name.replace('_', '-')}": value for name, value in wishes.items()
    }
    world = World(CONFIG, nodes, built)
    world.settle()
    world.check_replay()
    roles = {}
    for name, each in sorted(world.report["pods"].items()):
        roles.setdefault(each["node"], []).append(name.split("-")[1])
    return roles


def test_servers_keep_apart_and_each_draws_its_share_of_the_workers():
    roles = train([node(name) for name in "abc"], affinity="ps,worker", anti_affinity="ps")
    assert roles == {"a": ["ps", "worker", "worker"], "b": ["ps", "worker", "worker"]}


def test_roles_that_repel_each_other_take_a_node_each():
    roles = train([node(name) for name in "abc"], anti_affinity="ps,worker", task_order="worker,ps")
    assert roles == {"a": ["worker"] * 4, "b": ["ps"] * 2}


def test_a_bucket_goes_where_most_of_it_fits():
    roles = train([node("a", cpu=2), node("b", cpu=5)], affinity="ps,worker")
    assert (len(roles["a"]), len(roles["b"])) == (1, 5)


def test_annotations_that_make_no_sense_change_nothing():
    nodes = [node(name) for name in "ab"]
    assert train(nodes, affinity=";;,nobody", anti_affinity=",") == train(nodes)
