"""The worker's calls in another namespace, and with preconditions, against a real API server."""

import asyncio
from contextlib import aclosing

import pytest

from kube.cluster import NAMESPACE, pod_spec
from vecsched.worker.kubernetes.api import PODS, Api, KubeApiError

# The gate keeps the scheduler from changing the pod's version.
POD = {"metadata": {"name": "a", "labels": {"x": "1"}}, "spec": pod_spec(schedulingGates=[{"name": "x/y"}])}
WRITES = {
    "patch": lambda api, **more: api.patch(PODS, "a", {"metadata": {"labels": {"x": "2"}}}, **more),
    "delete": lambda api, **more: api.delete(PODS, "a", 0, **more),
    "evict": lambda api, **more: api.evict("a", 0, **more),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_reaches_only_the_object_that_was_meant(plane, monkeypatch, write):
    monkeypatch.setenv("KUBECONFIG", str(plane.admin_kubeconfig))

    async def main():
        api, there = Api(NAMESPACE), {"namespace": "default"}
        api.allow_writes(float("inf"))
        assert await WRITES[write](api, **there) is None
        namesake = (await api.create(PODS, POD))["metadata"]
        first = (await api.create(PODS, POD, **there))["metadata"]
        noted = await api.patch(PODS, "a", {"metadata": {"annotations": {"y": "1"}}}, **there)
        for stale in ({"uid": namesake["uid"]}, {"version": first["resourceVersion"]}):
            with pytest.raises(KubeApiError) as refusal:
                await WRITES[write](api, **there, **stale)
            assert refusal.value.code == 409
        assert await api.get(PODS, "a", **there) == noted
        await WRITES[write](api, **there, uid=first["uid"], version=noted["metadata"]["resourceVersion"])
        assert await api.pods({"x": "1"}, **there) == []
        assert [pod["metadata"]["uid"] for pod in await api.pods({"x": "1"})] == [namesake["uid"]]
        await api.close()

    asyncio.run(main())


def test_a_watch_passes_on_text_that_has_a_unicode_line_break(plane, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(plane.admin_kubeconfig))
    notes = {"note": "one\x85two\u2028three"}

    async def main():
        api = Api(NAMESPACE)
        api.allow_writes(float("inf"))
        version = (await api.create(PODS, POD))["metadata"]["resourceVersion"]
        await api.patch(PODS, "a", {"metadata": {"annotations": notes}})
        async with aclosing(api.changes(PODS, version)) as changes:
            event, pod = await anext(changes)
        await api.close()
        return event, pod["metadata"]["annotations"]

    assert asyncio.run(main()) == ("MODIFIED", notes)
