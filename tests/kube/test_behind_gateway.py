"""A Kubernetes worker behind a gateway."""

from kube.cluster import is_clean, pods_of, start_worker, submit
from service.rig import Sharded, output, reaches, until


def test_a_pod_is_adopted_by_a_worker_that_comes_another_way(tmp_path, plane):
    """Objects are labelled with the shard's own id, so a gateway's name for it must not take its place."""
    plane.add_node("n0")
    with Sharded(tmp_path, heartbeat=0.5) as site:
        client = site.start().client()
        first = start_worker(site.shards["b"], plane)
        submit(client, "a", queue="qb")
        (pod,) = pods_of(plane, "a")
        assert first.stop() == 0

        start_worker(site, plane)
        plane.kubelet.write(pod, "one\n")
        until(lambda: output(client, "a") == "one\n")
        plane.kubelet.finish(pod)
        status = reaches(client, "a", "succeeded")
        assert (status["shard"], len(status["attempts"])) == ("b", 1)
        until(lambda: is_clean(client, plane))
        assert site.faults() == []
