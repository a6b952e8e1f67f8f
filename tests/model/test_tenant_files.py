"""Nested tenants and half-lives in fleet files."""

import json

import pytest

from vecsched import Fleet, InvalidInput, Queue, Tenant, load_fleet
from vecsched.config import Additions, check_names, to_plain

TEXT = """\
queues:
  - {name: train, tenant: vision, half_life: 12h}
tenants:
  - {name: vision, parent: science, guaranteed: {gpu: "H100:8"}, weight: 0.5}
  - {name: science, half_life: 7d}
"""


def load(tmp_path, text):
    (path := tmp_path / "fleet.yaml").write_text(text)
    return load_fleet(path)


def test_children_may_come_first_and_every_field_survives_a_round_trip(tmp_path):
    fleet = load(tmp_path, TEXT)
    assert fleet == Fleet(
        queues=[Queue("train", tenant="vision", half_life=43_200)],
        tenants=[
            Tenant("vision", parent="science", guaranteed={"gpu": "H100:8"}, weight=0.5),
            Tenant("science", half_life=604_800),
        ],
    )
    assert load(tmp_path, json.dumps(to_plain(fleet))) == fleet


@pytest.mark.parametrize(
    ("links", "error"),
    [
        (["ab", "bz"], '3:23: tenant "b": there is no tenant "z". Add it under tenants'),
        (["aa"], '2:23: tenants form a cycle: "a" under "a". Give one of them another parent.'),
        (["ab", "bc", "cb"], '3:23: tenants form a cycle: "b" under "c" under "b".'),
        (
            ["a~", "ba", "cb", "dc", "ed", "fe", "gf", "hg", "ih"],
            '10:23: tenant "i" would be more than 8 deep.',
        ),
    ],
)
def test_a_bad_tree_is_refused_at_the_parent_that_causes_it(tmp_path, links, error):
    lines = "".join(f"  - {{name: {name}, parent: {parent}}}\n" for name, parent in links)
    with pytest.raises(InvalidInput) as caught:
        load(tmp_path, f"tenants:\n{lines}")
    assert f"fleet.yaml:{error}" in str(caught.value)


def test_additions_are_checked_together_with_the_tenants_that_exist():
    chain = [Tenant(f"t{n}", parent=f"t{n - 1}" if n else None) for n in range(8)]
    check_names(Additions(tenants=[Tenant("new", parent="t6")]), tenants=chain)
    with pytest.raises(InvalidInput, match='"t7" would be more than 8 deep') as caught:
        check_names(Additions(tenants=[Tenant("top"), Tenant("t0", parent="top")]), tenants=chain)
    assert caught.value._path == ("tenants", 1, "parent")
