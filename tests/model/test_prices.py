"""A cluster's prices: what is accepted, what it costs, and that it is kept."""

import json
import math
import pickle

import attrs
import pytest

from vecsched import Cluster, Demand, InvalidInput, NodeGroup, PodSet, Resources, Scheduler, load_fleet
from vecsched.config import from_plain, to_plain
from vecsched.model.cluster import price_warnings
from vecsched.model.prices import hourly_cost, hourly_cost_of

PRICES = {"H100": 2.5, "gpu": 1.0, "cpu": 0.04, "memory": 0.005, "disk": 1e-7, "licenses": 3.0}
NODES = [NodeGroup("n", 2, {"cpu": 64, "gpu": "H100:8", "custom": {"licenses": 4}})]


def restored(records):
    scheduler = Scheduler()
    scheduler.restore(records)
    return scheduler


def test_each_resource_is_charged_in_its_own_unit():
    pod = Resources(cpu="2500m", memory="64Gi", disk="1Ti", gpu=2, custom={"licenses": 2, "free": 9})
    assert hourly_cost(PRICES, pod, "H100") == pytest.approx(0.1 + 0.32 + 1024e-7 + 5 + 6, rel=1e-12)
    assert hourly_cost({}, pod, "H100") == hourly_cost(PRICES, Resources(), None) == 0


@pytest.mark.parametrize(
    ("keys", "model", "charged"),
    [
        (["gpu", "nvidia-tesla-h100"], "H100", "nvidia-tesla-h100"),
        (["gpu", "NVIDIA", "A100", "a100 80g"], "A100-80GB", "a100 80g"),
        (["gpu", "NVIDIA", "V100"], "V100-32GB", "V100"),
        (["gpu", "NVIDIA", "A100-80GB"], "A100", "NVIDIA"),
        (["gpu", "NVIDIA"], "MI300X", "gpu"),
        (["gpu", "amd"], "MI300X", "amd"),
        (["gpu", "H100"], "NVIDIA", "gpu"),
        (["gpu", "H100"], None, "gpu"),
        (["gpu", "A100"], "A100-MIG-1g.5gb", "gpu"),
        (["gpu", "mig-1g.5gb"], "A100-MIG-1g.5gb", "mig-1g.5gb"),
        (["MIG-1g.5gb", "V100-MIG-1g.5gb"], "V100-32GB-MIG-1g.5gb", "V100-MIG-1g.5gb"),
        (["a:b", "homemade"], "HOMEMADE", "homemade"),
        (["A100", "cpu"], "H100", None),
    ],
)
def test_the_narrowest_key_prices_a_gpu(keys, model, charged):
    prices = {key: float(index) for index, key in enumerate(keys, 1)}
    for ordered in prices, dict(reversed(prices.items())):
        assert hourly_cost(ordered, Resources(gpu=1), model) == prices.get(charged, 0)


def test_a_model_can_be_free_beside_a_price_for_the_others():
    assert hourly_cost({"gpu": 1, "T4": 0}, Resources(gpu=1), "T4") == 0


def test_a_placement_costs_the_sum_of_its_pods():
    demand = Demand(PodSet(1, {"cpu": 5}), PodSet(3, {"gpu": "H100|T4:2"}), PodSet(2, {"gpu": 1}))
    assert hourly_cost_of(PRICES, demand, (None, "H100", "T4")) == pytest.approx(0.2 + 15 + 2)
    assert hourly_cost_of(PRICES, Demand(), ()) == 0


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        ({"cpu": -1}, 'prices "cpu": the price -1 is out of range. Write a number from 0 to'),
        ({"cpu": 1e13}, "is out of range"),
        ({"cpu": math.nan}, "is not a finite number"),
        ({"cpu": math.inf}, "is not a finite number"),
        ({"cpu": True}, "is not a number"),
        ({"cpu": None}, "the price is missing"),
        ({"cpu": "$2"}, "is not a number"),
        ({"cpu": "40m"}, "is not a number"),
        ({"cpu": "2,5"}, "has a comma"),
        ({"gpu": {"H100": 2}}, "is not a number"),
        ({3: 1}, "a key in prices must be text"),
        ({" ": 1}, "a key in prices is empty"),
        ({"cpu": 1, "CPU": 2}, '"cpu" and "CPU" both give the price of cpu'),
        ({"h100": 1, "NVIDIA-H100": 2}, "both give the price of H100"),
        (2.5, "prices must be a mapping"),
        ({f"r{n}": 1 for n in range(325)}, "325 prices are above the limit of 324"),
    ],
)
def test_bad_prices_are_refused(prices, message):
    with pytest.raises(InvalidInput, match=r'^cluster "c": ') as caught:
        Cluster("c", prices=prices)
    assert message in str(caught.value)


def test_only_the_built_in_names_lose_their_letter_case():
    assert Cluster("c", prices={"CPU": "1", "seat": 2, "Seat": 3}).prices == {"cpu": 1, "seat": 2, "Seat": 3}


def test_prices_survive_every_copy():
    cluster = Cluster("c", NODES, prices=PRICES)
    records = json.loads(json.dumps(Scheduler([cluster]).snapshot()))
    for copy in (
        from_plain(Cluster, json.loads(json.dumps(to_plain(cluster)))),
        pickle.loads(pickle.dumps(cluster)),
        attrs.evolve(cluster, nodes=NODES),
        restored(records).clusters["c"],
    ):
        assert (copy, hash(copy), copy.prices) == (cluster, hash(cluster), PRICES)


def test_a_change_of_prices_is_stored():
    scheduler = Scheduler([Cluster("c", NODES, prices=PRICES)])
    records = scheduler.changes()
    scheduler.set_cluster(Cluster("c", NODES, prices={"cpu": 1}))
    assert restored([*records, *scheduler.changes()]).clusters["c"].prices == {"cpu": 1}


def test_the_plain_form_has_prices_only_where_they_are_set():
    assert list(to_plain(Cluster("c", prices={}))) == ["name", "nodes", "capacity", "labels", "placement"]
    assert to_plain(Cluster("c", prices={"cpu": 0}))["prices"] == {"cpu": 0}


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("cpu: free", '5:12: cluster "c": prices "cpu": the price "free" is not a number.'),
        ("CPU: -1", '5:12: cluster "c": prices "CPU": the price -1 is out of range.'),
        ("h100: 3", '5:7: cluster "c": "H100" and "h100" both give the price of H100.'),
    ],
)
def test_a_fleet_file_gives_the_line_of_a_bad_price(tmp_path, line, error):
    path, start = tmp_path / "fleet.yaml", "clusters:\n  - name: c\n    prices:\n      H100: 2.50\n"
    path.write_text(start)
    assert load_fleet(path).clusters[0].prices == {"H100": 2.5}
    path.write_text(f"{start}      {line}\n")
    with pytest.raises(InvalidInput) as caught:
        load_fleet(path)
    assert str(caught.value).startswith(f"{path}:{error}")


@pytest.mark.parametrize(
    ("key", "hint"),
    [
        ("H10O", 'Did you mean "H100"?'),
        ("H100:8", 'Did you mean "H100"?'),
        ("Licenses", 'Did you mean "licenses"?'),
        ("ram", 'Did you mean "memory"?'),
        ("cpus", 'Did you mean "cpu"?'),
        ("MI300X", "Correct the name, or remove the price."),
    ],
)
def test_a_price_that_matches_nothing_gets_a_warning(key, hint):
    assert price_warnings(Cluster("c", NODES, prices={**PRICES, "nvidia": 1, key: 1})) == [
        f'cluster "c" has a price for "{key}", which matches none of its resources '
        f"(cpu, memory, disk, gpu, H100, licenses). {hint}"
    ]


def test_prices_are_checked_only_against_hardware_that_is_known():
    def warnings(**hardware):
        return len(price_warnings(Cluster("c", prices={"gpu": 1}, **hardware)))

    assert warnings(capacity={"cpu": 8}) == 1
    assert warnings(capacity={"gpu": 8}) == warnings() == 0
    assert warnings(capacity={"cpu": 8}, placement="nodes") == 0
    assert warnings(nodes=[NodeGroup("none", 0, {"cpu": 0})]) == 0
