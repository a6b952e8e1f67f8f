"""Points a pod or a RayJob at a RayCluster that is a replica of a warm environment."""

from collections.abc import Mapping
from typing import Any

from vecsched_ray import _injected

_CLIENT_PORT = 10001
_DASHBOARD_PORT = 8265


class WarmRayCluster:
    """The members by which the adapter of a RayCluster offers warm environments."""

    job_kinds = ("ray.io/RayJob",)

    def connect(self, cluster: Mapping[str, Any], pod: dict[str, Any]) -> None:
        head = cluster["spec"]["headGroupSpec"]
        host = f"{cluster['metadata']['name']}-head-svc"
        client = _port(head, "client", "ray-client-server-port", _CLIENT_PORT)
        dashboard = _port(head, "dashboard", "dashboard-port", _DASHBOARD_PORT)
        variables = [
            # A pod that is no Ray node can reach the cluster only through Ray Client.
            {"name": "RAY_ADDRESS", "value": f"ray://{host}:{client}"},
            {"name": "RAY_API_SERVER_ADDRESS", "value": f"http://{host}:{dashboard}"},
            *_token_variables(cluster),
        ]
        _inherit(head["template"]["spec"], pod)
        for container in pod["containers"]:
            own = container.get("env") or []
            names = {each["name"] for each in own}
            container["env"] = [*(each for each in variables if each["name"] not in names), *own]

    def attach(self, cluster: Mapping[str, Any], job: dict[str, Any]) -> None:
        spec = job["spec"]
        spec["clusterSelector"] = {"ray.io/cluster": cluster["metadata"]["name"]}
        if (spec.get("submissionMode") or "K8sJobMode") == "K8sJobMode":
            # KubeRay gives the submitter the dashboard's address and the token itself.
            spec["submitterPodTemplate"] = spec.get("submitterPodTemplate") or _injected.submitter_template(
                ""
            )
            _inherit(
                cluster["spec"]["headGroupSpec"]["template"]["spec"], spec["submitterPodTemplate"]["spec"]
            )


def _port(head: Mapping[str, Any], name: str, parameter: str, default: int) -> object:
    listed = head["template"]["spec"]["containers"][0].get("ports") or ()
    named = next((each["containerPort"] for each in listed if each.get("name") == name), None)
    return (head.get("rayStartParams") or {}).get(parameter) or named or default


def _token_variables(cluster: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the variables that KubeRay gives its own pods when a token in a Secret guards the cluster."""
    options = cluster["spec"].get("authOptions") or {}
    if options.get("mode") != "token" or options.get("enableK8sTokenAuth"):
        return []
    secret = {"name": options.get("secretName") or cluster["metadata"]["name"], "key": "auth_token"}
    return [
        {"name": "RAY_AUTH_MODE", "value": "token"},
        {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": secret}},
    ]


def _inherit(head: Mapping[str, Any], pod: dict[str, Any]) -> None:
    """Give a pod the head's image where it has none, and what it needs to pull that and run beside it."""
    for container in pod["containers"]:
        container["image"] = container.get("image") or head["containers"][0]["image"]
    for key in ("imagePullSecrets", "tolerations"):
        own = pod.get(key) or []
        if added := [each for each in head.get(key) or () if each not in own]:
            pod[key] = [*own, *added]
