"""Records of a release that knew fewer spellings of models."""

import pytest

from vecsched import Cluster, Demand, NodeGroup, Scheduler
from vecsched._engine import records
from vecsched.model import accelerators

SPELLING = "NVIDIA RTX PRO 6000 Blackwell Server Edition"


def forget_names():
    for cached in (accelerators._canonical, records.text_of, records._parsed):
        cached.cache_clear()


@pytest.mark.parametrize("placement", ["cluster", "nodes"])
def test_work_in_flight_stays_charged_when_its_model_gets_another_name(monkeypatch, placement):
    with monkeypatch.context() as earlier:
        earlier.setattr(accelerators, "_MODEL_BY_SPELLING", {})
        forget_names()
        # With the second group, the cluster's total of GPUs does not hide a charge that was lost.
        groups = [NodeGroup("n", 1, {"gpu": f"{SPELLING}:8"}), NodeGroup("other", 1, {"gpu": "H100:8"})]
        first = Scheduler([Cluster("east", groups, placement=placement)])
        first.submit("a", Demand.pods(1, gpu=f"{SPELLING}:6"))
        first.tick()
        stored = first.snapshot()
    forget_names()
    assert '"RTX-PRO-6000-BLACKWELL-SERVER-EDITION"' in str([each["value"] for each in stored]).replace(
        "'", '"'
    )
    second = Scheduler()
    second.restore(stored)
    second.validate()
    for count in (3, 2):
        second.submit(f"needs-{count}", Demand.pods(1, gpu=f"RTX-PRO-6000:{count}"))
        assert len(second.tick().placed) == (count == 2)
        second.cancel(f"needs-{count}")
