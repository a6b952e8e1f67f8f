"""What `get clusters` and the metrics say of a cluster whose workers die."""

from service.rig import until
from service.test_metrics import samples


def test_a_dead_workers_node_is_neither_idle_nor_free(sqlite_site):
    site = sqlite_site
    site.heartbeat = 0.5
    site.server()
    workers = {name: site.worker(name, "--gpu", "H100:8") for name in "ab"}
    client, http = site.client(), site.http()

    def figures():
        """Return the state, idle nodes and GPUs that the API gives, and then those of the metrics."""
        cluster, metrics = client.get("clusters", "east"), samples(http.get("/metrics").text)
        return (
            (cluster["state"], cluster["idle_nodes"], cluster["room_in_service"]["gpus"]),
            (
                metrics["cluster_unhealthy", "east"],
                metrics["cluster_idle_nodes", "east"],
                metrics["cluster_capacity", "east", "H100", "gpu"],
            ),
        )

    until(lambda: figures() == (("healthy", 2, 16), (0, 2, 16)))
    workers["a"].stop()
    until(lambda: figures() == (("healthy", 1, 8), (0, 1, 8)))
    workers["b"].kill()
    until(lambda: client.get("workers", "b")["state"] == "gone")
    assert figures() == (("unhealthy", 0, 0), (1, 0, 0))
    row = site.run("get", "clusters").stdout.splitlines()[-1]
    assert (
        " ".join(row.split())
        == "east unhealthy 0 2 0 0 - - - no worker; 2 workers gone; 16 GPUs out of service"
    )

    # The nodes still count for what is feasible.
    assert client.dry_run({"pods": 2, "gpu": 8}, command=["true"])["wait"]["reason"] == "no_worker"
