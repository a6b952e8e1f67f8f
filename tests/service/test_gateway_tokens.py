"""Tokens and TLS through a gateway."""

import pytest
import trustme

from service.commands import cells, printed, refused
from service.rig import Sharded
from vecsched import Conflict, InvalidInput
from vecsched.client import Forbidden, NotFound, Unavailable

HELD = {"command": ["true"], "hold": True}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Sharded(tmp_path_factory.mktemp("sharded")) as site:
        site.start()
        fleet = {"tenants": [{"name": "team"}], "queues": [{"name": "teams", "tenant": "team"}]}
        site.shards["b"].client().apply(fleet)
        yield site
        assert site.faults() == []


def known_on(site, secret):
    return [
        name for name, shard in site.shards.items() if shard.http(secret).get("/v1/me").status_code != 401
    ]


def holders(site, name):
    return [key for key, shard in site.shards.items() if shard.http().get(f"/v1/tokens/{name}").is_success]


def test_a_token_is_made_and_revoked_on_every_shard(site):
    client = site.client()
    secret = client.create_token("ada", "submit")
    assert (
        known_on(site, secret)
        == site.client(secret).me()["shards"]
        == client.get("tokens", "ada")["shards"]
        == ["a", "b"]
    )
    assert ["ada", "a,", "b", "submit"] in [row[:4] for row in cells(printed(site, "get", "tokens"))]
    site.client(secret).submit(queue="qa", **HELD)
    with pytest.raises(Conflict, match='there is a token "ada" already, on shards "a" and "b"'):
        client.create_token("ada", "read")

    client.delete("tokens", "ada")
    assert known_on(site, secret) == []
    with pytest.raises(Forbidden, match="not known"):
        site.client(secret).submit(queue="qa", **HELD)
    with pytest.raises(NotFound):
        client.delete("tokens", "ada")


def test_a_token_that_one_shard_knows_works_there(site):
    client = site.client(site.shards["b"].token)
    assert client.status(client.submit(**HELD))["shard"] == "b"
    assert {each["shard"] for each in client.items("queues")} == {"b"}
    assert client.create_queue({"name": "only-choice"})["shard"] == "b"
    with pytest.raises(NotFound):
        client.get("queues", "qa")
    with pytest.raises(Forbidden, match='not known on shard "a", so token "half" was not made'):
        client.create_token("half", "read")
    with pytest.raises(Forbidden, match='not known on shard "a", so token "root" was not revoked'):
        client.delete("tokens", "root")
    assert (holders(site, "half"), holders(site, "root")) == ([], ["a", "b"])


def test_an_admin_spreads_a_token_to_the_other_shards(site):
    first, second = (shard.token for shard in site.shards.values())
    secret = printed(site, "create", "token", "ops", "--role", "admin", "--shard", "a", token=first)
    (site.folder / "ops.token").write_text(secret)
    again = ("create", "token", "ops", "--role", "admin", "--secret-file", "ops.token")
    assert printed(site, *again, "--shard", "b", token=second) == secret == printed(site, *again)
    assert known_on(site, secret.strip()) == ["a", "b"]

    assert "has this secret already" in refused(site, "create", "token", "other", *again[3:])[1]
    (site.folder / "ops.token").write_text("password")
    assert "not one that vecsched made" in refused(site, "create", "token", "other", *again[3:])[1]
    assert holders(site, "other") == []


def test_a_token_that_a_later_shard_refuses_is_taken_back(site):
    secret = site.shards["b"].client().create_token("taken", "read")
    with pytest.raises(Conflict, match='token "copy" was not made on shard "b": token "taken" has this'):
        site.client().create_token("copy", "read", secret=secret)
    assert (holders(site, "copy"), known_on(site, secret)) == ([], ["b"])


def test_a_tokens_only_queue_is_its_default(site):
    only = site.client(site.client().create_token("only", "submit", queues="qb"))
    assert only.status(only.submit(**HELD))["queue"] == only.create_run("own")["queue"] == "qb"
    with pytest.raises(Forbidden):
        only.submit(queue="qa", **HELD)

    both = site.client(site.client().create_token("both", "submit", queues=["qa", "qb"]))
    assert both.me()["queues"] == ["qa", "qb"]
    assert both.status(both.submit(queue="qa", **HELD))["shard"] == "a"
    with pytest.raises(Forbidden, match='several queues, and not for "default". Name one'):
        both.submit(**HELD)


def test_a_token_does_not_cover_a_name_that_another_shard_comes_to_have(site):
    admin, first = site.client(), site.shards["a"].client()
    secrets = [
        admin.create_token("of-queue", "submit", queues="teams"),
        admin.create_token("of-team", "submit", tenant="team"),
    ]
    first.apply({"tenants": [{"name": "team"}], "queues": [{"name": "teams", "tenant": "team"}]})
    for secret in secrets:
        assert known_on(site, secret) == ["a", "b"]
        assert [each["shard"] for each in site.client(secret).items("queues")] == ["b"]
        assert site.client(secret).dry_run(queue="teams")["shard"] == "b"
    with pytest.raises(Conflict, match="ambiguous"):
        admin.create_token("unclear", "read", queues="teams")
    with pytest.raises(NotFound, match='no tenant "nobody"'):
        admin.create_token("unclear", "read", tenant="nobody")
    with pytest.raises(InvalidInput, match="queues is empty"):
        admin.create_token("unclear", "read", queues=[])
    assert holders(site, "unclear") == []


def test_a_deleted_tenants_tokens_go_on_every_shard(site):
    site.shards["a"].client().apply({"tenants": [{"name": "brief"}]})
    secret = site.client().create_token("of-brief", "read", tenant="brief")
    site.client().delete("tenants", "brief")
    assert known_on(site, secret) == []


def test_a_lookup_tells_a_token_only_of_what_it_may_see(site):
    shard, admin = site.shards["b"], site.shards["b"].client()
    for queue in ("qb", "teams"):
        admin.submit(f"in-{queue}", queue=queue, **HELD)
        admin.create_run(f"in-{queue}", queue=queue), admin.create_environment(f"in-{queue}", queue=queue)
    names = ["in-qb", "in-teams", "qb", "teams", "team", "cb", "absent"]

    def found(token):
        kinds = ("action", "run", "environment", "queue", "tenant", "cluster", "worker", "session")
        http = shard.http(token)
        return [
            name
            for kind in kinds
            for name in http.post("/v1/lookups", json={"kind": kind, "names": names}).json()["names"]
        ]

    assert found(shard.token) == [*["in-qb", "in-teams"] * 3, "qb", "teams", "team", "cb"]
    assert found(admin.create_token("l1", "read", tenant="team")) == [
        *["in-teams"] * 3,
        "teams",
        "team",
        "cb",
    ]
    assert found(admin.create_token("l2", "submit", queues="qb")) == [*["in-qb"] * 3, "qb", "cb"]
    assert found(admin.create_token("l3", "worker")) == ["cb"]
    assert shard.http("vs_wrong").post("/v1/lookups", json={"kind": "queue", "names": []}).status_code == 401


def test_a_workers_token_finds_only_its_cluster(site):
    secret = site.client().create_token("of-cb", "worker", cluster="cb")
    site.worker("right", cluster="cb", token=secret)
    assert site.client().get("workers", "right")["shard"] == "b"
    code, message = refused(site, "worker", "--cluster", "ca", token=secret)
    assert (code, 'for workers of cluster "cb" only' in message) == (77, True)


def test_a_shards_last_admin_token_is_revoked_nowhere(tmp_path):
    with Sharded(tmp_path) as site:
        site.start().client(shard="b").delete("tokens", "admin")
        with pytest.raises(Conflict, match='"root" is the last admin token of shard "b"'):
            site.client().delete("tokens", "root")
        assert known_on(site, site.token) == ["a", "b"]


def test_tls_on_both_sides(tmp_path):
    authority, certificate = trustme.CA(), tmp_path / "certificate.pem"
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    with Sharded(tmp_path, ["a"]) as site:
        site.shards["a"].server("--tls-cert", certificate)
        site.token = site.shards["a"].token
        trusting = site.gateway("--tls-cert", certificate, env={"VECSCHED_CA": ca})
        client = site.client(urls=[trusting.url], ca=ca)
        assert client.status(client.submit(**HELD))["shard"] == "a"

        wary = site.gateway()
        assert "CERTIFICATE_VERIFY_FAILED" in wary.logged("shard_down")["why"]
        with pytest.raises(Unavailable, match='no leader of shard "a"'):
            site.client(urls=[wary.url], timeout=0).fleet()
        assert site.faults() == []
