"""Points a pod at a DaskCluster that is a replica of a warm environment."""

from collections.abc import Mapping
from typing import Any

_SCHEDULER_PORT = 8786


class WarmDaskCluster:
    """The member by which the adapter of a DaskCluster offers warm environments."""

    def connect(self, cluster: Mapping[str, Any], pod: dict[str, Any]) -> None:
        scheduler = cluster["spec"]["scheduler"]
        ports = scheduler["service"].get("ports") or ()
        port = next((each["port"] for each in ports if each.get("name") == "tcp-comm"), _SCHEDULER_PORT)
        address = f"tcp://{cluster['metadata']['name']}-scheduler:{port}"
        # A client needs the workers' packages, which the scheduler's image may lack.
        worker = cluster["spec"]["worker"]["spec"]
        for container in pod["containers"]:
            container["image"] = container.get("image") or worker["containers"][0]["image"]
            own = container.get("env") or []
            if all(each["name"] != "DASK_SCHEDULER_ADDRESS" for each in own):
                container["env"] = [{"name": "DASK_SCHEDULER_ADDRESS", "value": address}, *own]
        for key in ("imagePullSecrets", "tolerations"):
            own = pod.get(key) or []
            if added := [each for each in worker.get(key) or () if each not in own]:
                pod[key] = [*own, *added]
