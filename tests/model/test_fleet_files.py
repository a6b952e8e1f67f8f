import json

import pytest

from vecsched._yaml import MAX_FILE_BYTES, read_documents
from vecsched.config import Fleet, load_fleet, to_plain
from vecsched.model import Cluster, InvalidInput, NodeGroup, Queue, Tenant

TEXT = """\
clusters:
  - name: zürich
    labels: {spot: true, driver: 1.10, country: no}
    nodes:
      - {name: 007, count: 2, resources: {cpu: 0.1, memory: 64 GiB, gpu: H100:8}}
queues:
  - &base {name: prod, priority: high, clusters: [zürich], grace: 1:30:00, hold_after: null}
  - {<<: *base, name: batch, priority: 1}
"""
FLEET = Fleet(
    [
        Cluster(
            "zürich",
            [NodeGroup("007", 2, {"cpu": "100m", "memory": "64Gi", "gpu": "H100:8"})],
            labels={"spot": "true", "driver": "1.10", "country": "no"},
        )
    ],
    [
        Queue(name, priority=priority, clusters=["zürich"], grace=5400, hold_after=None)
        for name, priority in (("prod", 100), ("batch", 1))
    ],
)


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(content):
        (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
        return "f"

    return save


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(save, encoding, ending):
    assert load_fleet(save(TEXT.replace("\n", ending).encode(encoding))) == FLEET


@pytest.mark.parametrize("symbol", ["→", "✓", "€5"])
def test_a_symbol_in_a_comment_does_not_change_the_encoding(save, symbol):
    assert load_fleet(save(TEXT.replace("queues:", f"queues: # {symbol}"))) == FLEET


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_json(save, indent):
    assert load_fleet(save(json.dumps(to_plain(FLEET), indent=indent))) == FLEET


@pytest.mark.parametrize("comment", ["", "# read as YAML\n"])
def test_json_scalars_stay_as_typed(save, comment):
    text = r'{"clusters": [{"name": "\ud83d\ude80", "labels": {"a": true, "b": 1.10}}]}'
    assert load_fleet(save(comment + text)) == Fleet([Cluster("🚀", labels={"a": "true", "b": "1.10"})])


def test_empty_sections_and_queues_without_clusters(save):
    fleet = load_fleet(save("---\nclusters:\ntenants: []\nqueues: [{name: q, clusters: later}]\n---\n"))
    assert (fleet.clusters, fleet.queues, fleet.tenants) == ((), (Queue("q", clusters=["later"]),), ())


def test_tenants_may_be_listed_after_the_queues_that_name_them(save):
    text = "queues: [{name: q, tenant: 007}]\ntenants:\n  - {name: 007, max_runs: 2k, submit_rate: 0.5}\n"
    fleet = Fleet(queues=[Queue("q", tenant="007")], tenants=[Tenant("007", max_runs=2000, submit_rate=0.5)])
    assert load_fleet(save(text)) == fleet
    assert load_fleet(save(json.dumps(to_plain(fleet)))) == fleet


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("text", "start"),
    [
        (
            TEXT.replace("64 GiB", "16 gigs"),
            'f:5:61: cluster "zürich": node group "007": memory "16 gigs" is not',
        ),
        (
            TEXT.replace("cpu:", "cpus:"),
            'f:5:43: cluster "zürich": node group "007": unknown resource "cpus"',
        ),
        (TEXT.replace("grace", "grase"), 'f:7:60: queue "prod": unknown key "grase". Did you mean "grace"?'),
        (TEXT.replace("batch", "prod"), 'f:8:23: two queues are named "prod"'),
        (TEXT.replace("[zürich]", "[zurich]"), 'f:7:51: queue "prod": there is no cluster "zurich". Did you'),
        (
            TEXT.replace("count: 2, ", ""),
            'f:5:9: cluster "zürich": node group "007": the node group has no "count"',
        ),
        (TEXT[:-10], "f:8:33: this is not valid YAML"),
        (
            '{"queues": [{"name": "a"},\n {"name": "b", "depth": -1}]}',
            'f:2:25: queue "b": depth -1 is negative',
        ),
        ('{"queues": [{"name": "a", "dept": 1}]}', 'f:1:27: queue "a": unknown key "dept"'),
        ('{"queues": [],\n "queues": []}', 'f:2:2: the key "queues" is repeated from line 1'),
        ('{"queues": [{"name": "a", "weight": NaN}]}', 'f:1:37: queue "a": weight NaN is not a finite'),
        ("queues:\n  - name: q\n    priority:\n", 'f:3:5: queue "q": priority'),
        ("queues:\n  prod: {}\n", "f:2:3: queues must be a list"),
        ("queues: [prod]\n", "f:1:10: a queue must be a mapping"),
        ("queues: [{name:prod}]\n", 'f:1:11: unknown key "name:prod". Write a colon and a space'),
        ("queues:\n\t- name: q\n", "f:2:1: this is not valid YAML"),
        ("queues:\n  - {name: q, tenant: ml}\n", 'f:2:23: queue "q": there is no tenant "ml". Add it under'),
        (
            "tenants: [{name: vision}]\nqueues: [{name: q, tenant: visoin}]\n",
            'f:2:28: queue "q": there is no tenant "visoin". Did you mean "vision"?',
        ),
        ("tenants: [{name: t}, {name: t}]\n", 'f:1:29: two tenants are named "t"'),
        ("tenants: [{name: t, max_run: 1}]\n", 'f:1:21: tenant "t": unknown key "max_run". Did you mean'),
        ("tenants: [{name: t, submit_rate: -1}]\n", 'f:1:34: tenant "t": submit_rate -1'),
        ("tenants:\n  ml: {}\n", "f:2:3: tenants must be a list"),
        ("# nothing\n", "f:1:1: the file is empty"),
        ("queues: []\n---\nqueues: []\n", "f:3:1: a second document"),
        ("queues: !!python/name:os.getcwd\n", "f:1:9: the tag"),
        ("queues: &a [*a]\n", "f:1:13: no finished value"),
        (TEXT.replace("grace", "\x07"), "f:7:60: the character U+0007"),
        ('queues: "\\UFFFFFFFF"\n', "f:1:1: an escape"),
        (BOMB, "f:18:18: aliases expand to more than the limit of 1,000,000"),
        ("[" * 100_000, "f:1:66: values nest deeper than the limit of 64"),
        (b"\x1f\x8b\x08\x00\x00", "f: this is not a text file"),
        ("# é\n# ".encode() + b"\xe9", "f:2: the text is damaged"),
        (TEXT.encode("utf-16")[:-1], "f:8: the text is damaged"),
        (TEXT.replace("grace", "\0"), "f:7: this is binary data"),
        (json.dumps({"clusters": [{}] * 10_001}), "f:1:40015: 10,001 clusters are above the limit of 10,000"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_a_fault_is_placed(save, text, start):
    with pytest.raises(InvalidInput) as caught:
        load_fleet(save(text))
    assert str(caught.value).startswith(start)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("queues:\n\t- name: q\n", "spaces in place of tabs"),
        ("queues:\n  - name:\xa0q\n    depth: 1\n", "no-break space"),
        ("```yaml\nqueues: []\n```\n", "Remove the ``` lines"),
        ('// ours\n{\n "queues": []\n}\n', "comment with #"),
        ("queues: [{name: q", "cut short"),
    ],
)
def test_a_syntax_error_names_its_likely_cause(save, text, hint):
    with pytest.raises(InvalidInput, match=hint):
        load_fleet(save(text))


def test_a_file_that_is_missing_or_too_large(save):
    with pytest.raises(InvalidInput, match="absent: cannot be read: no such file"):
        load_fleet("absent")
    assert load_fleet(save("{}".ljust(MAX_FILE_BYTES))) == Fleet()
    with pytest.raises(InvalidInput, match="limit of 16 MiB"):
        load_fleet(save("{}".ljust(MAX_FILE_BYTES + 1)))


def test_several_documents_with_typed_scalars(save):
    first, second = read_documents(save("a: [1, 1.5, true, '1', no, ~]\n---\n---\nb:\n  c: 2\n"))
    assert repr(first.data) == repr({"a": [1, 1.5, True, "1", "no", None]})
    assert (second.where(["b", "c"]), second.where(["b", "c"], key=True)) == ("f:5:6", "f:5:3")


def test_the_fleets_of_the_gpu_traces(shared):
    for name, gpus in ("helios", [160, 16]), ("itp", [768, 512, 256]):
        fleet = load_fleet(shared / f"traces/gpu/{name}.fleet.yaml")
        assert [sum(g.count * g.resources.gpus for g in c.nodes) for c in fleet.clusters] == gpus
