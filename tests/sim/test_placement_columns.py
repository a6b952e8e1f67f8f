"""The columns that say which nodes a job's pods may take."""

import json

import attrs
import pytest

from sim.test_history import ENDED
from vecsched import Cluster, Demand, InvalidInput, NodeGroup, PodSet
from vecsched.config import Fleet
from vecsched.sim import read_trace, simulate
from vecsched.sim.replay.notes import notes_on
from vecsched.sim.replay.scenario import prepare
from vecsched.sim.traces.history import as_json_object, loses_detail

POD = {"cpu": 1, "memory": "1Gi", "gpu": 1}


@pytest.fixture
def trace_from(tmp_path):
    def read(text):
        (path := tmp_path / "jobs").write_text(text)
        return read_trace(path)

    return read


def test_a_row_gives_its_pods_their_rules(trace_from):
    trace = trace_from("id,submit,runtime,pods,gpu,within,Spread By,spread_limit\na,0,60,2,8,zone,rack,1\n")
    pods = PodSet(2, {"gpu": 8}, within="zone", spread_by="rack", spread_limit=1)
    assert list(trace.demands) == [Demand(pods)]


def test_within_covers_both_pod_sets_of_an_uneven_job(trace_from):
    (demand,) = trace_from("id,submit,runtime,pods,total_gpus,within\na,0,60,2,3,rack\n").demands
    assert (len(demand.pod_sets), demand.within) == (2, "rack")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("4,,1", "spread_limit needs spread_by"),
        ("4,rack,0", "spread_limit .*below the limit of 1"),
        ("4,rack,one", "spread_limit"),
        ("3,rack,1", "does not divide evenly"),
    ],
)
def test_a_bad_limit_is_refused_with_its_line(trace_from, cells, message):
    with pytest.raises(InvalidInput, match=f"jobs:2: .*{message}"):
        trace_from(f"id,submit,runtime,pods,total_gpus,spread_by,spread_limit\na,0,60,2,{cells}\n")


def test_a_column_with_a_similar_name_is_only_left_out(trace_from):
    trace = trace_from("id,submit,runtime,width,speed_limit\na,0,60,1,1\n")
    assert 'Columns not used: "width", "speed_limit".' in trace.notes


@pytest.mark.parametrize(("placement", "started"), [("nodes", False), ("cluster", True)])
def test_the_rules_bind_on_tracked_nodes_and_get_a_note_elsewhere(trace_from, placement, started):
    trace = trace_from("id,submit,runtime,pods,gpu,within\na,0,60,2,8,rack\n")
    racks = [NodeGroup(rack, 1, {"gpu": 8}, labels={"rack": rack}) for rack in "ab"]
    fleet = Fleet(clusters=[Cluster("east", racks, placement=placement)])
    assert simulate(trace, fleet).started == started
    notes = notes_on(trace, prepare(trace, fleet, None))
    assert any("No cluster tracks its nodes" in note for note in notes) == started


def test_an_exported_job_keeps_its_rules(trace_from):
    demand = Demand(PodSet(2, POD, within="zone", spread_by="rack", spread_limit=1, tolerates=["spot"]))
    line = json.dumps(as_json_object(attrs.evolve(ENDED, demand=demand)))
    assert (list(trace_from(line).demands), loses_detail(demand)) == ([demand], False)


@pytest.mark.parametrize(
    ("demand", "within", "is_reduced"),
    [
        (Demand(PodSet(2, POD), within="zone"), "zone", False),
        (Demand(PodSet(2, POD, within="rack"), within="zone"), "rack", True),
        (
            Demand(PodSet(2, POD, within="rack", spread_by="host"), PodSet(1, POD), within="zone"),
            "zone",
            True,
        ),
    ],
)
def test_an_export_keeps_only_the_rules_that_cover_all_pods(demand, within, is_reduced):
    job = as_json_object(attrs.evolve(ENDED, demand=demand))
    assert (job["within"], "spread_by" in job, loses_detail(demand)) == (within, False, is_reduced)
