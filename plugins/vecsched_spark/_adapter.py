"""A SparkApplication on Kubernetes: as one attempt, or admitted in place."""

import copy
from collections.abc import Mapping
from typing import Any

from vecsched.demand import Field
from vecsched_spark._sizing import container_of

_DROPPED = ("failureRetries", "retryInterval", "suspend", "timeToLiveSeconds")
_DROPPED_CONF = (
    "spark.kubernetes.driver.pod.name",
    "spark.kubernetes.executor.podNamePrefix",
    "spark.kubernetes.namespace",
)
# With restarts off, each passing state has one way out.
_STATES = {
    "RUNNING": "running",
    "SUCCEEDING": "succeeded",
    "COMPLETED": "succeeded",
    "SUBMISSION_FAILED": "failed",
    "FAILING": "failed",
    "FAILED": "failed",
}


class SparkApplication:
    api_version = "sparkoperator.k8s.io/v1beta2"
    plural = "sparkapplications"
    suspend_path = ("spec", "suspend")

    def expendable(self, pod_set: str) -> bool:
        return pod_set == "executor"

    def prepare(self, manifest: dict[str, Any], attempt: Any) -> None:
        spec = manifest["spec"]
        if (spec.get("mode") or "cluster") != "cluster":
            raise Field(manifest)["spec"]["mode"].error(
                "the operator follows an application by its driver pod, and this mode makes none. "
                "Write cluster."
            )
        for key in _DROPPED:
            spec.pop(key, None)
        spec["restartPolicy"] = {"type": "Never"}
        conf = spec.get("sparkConf") or {}
        for key in _DROPPED_CONF:
            conf.pop(key, None)
        # The operator refuses a node selector on both levels, so the common one moves down to the roles.
        common = {
            "nodeSelector": (spec.pop("nodeSelector", None) or {}) | _take_selector(conf, "spark.kubernetes"),
            "affinity": spec.pop("affinity", None),
        }
        for name in ("driver", "executor"):
            spec[name] = spec.get(name) or {}
            _mark(spec, name, copy.deepcopy(common), attempt)
        spec["driver"].pop("podName", None)

    def read(self, obj: Mapping[str, Any]) -> tuple[str, str | None]:
        application = _application(obj)
        named = application.get("state") or ""
        state = _STATES.get(named, "pending")
        return state, application.get("errorMessage") or (named if state == "pending" else None) or None

    def mark_pods(self, obj: dict[str, Any], attempt: Any) -> None:
        spec = obj["spec"]
        for name in ("driver", "executor"):
            role = spec[name] = spec.get(name) or {}
            role["labels"] = role.get("labels") or {}
            inner = dict((role.get("template") or {}).get("spec") or {})
            attempt.mark(name, {"metadata": {"labels": role["labels"]}, "spec": inner})
            if inner:
                _put_in_template(spec, name, inner)

    def outcome(self, obj: Mapping[str, Any]) -> tuple[str, str | None] | None:
        # FAILING and SUBMISSION_FAILED may still lead to a retry, by the application's own policy.
        return self.read(obj) if _application(obj).get("state") in ("COMPLETED", "FAILED") else None

    def is_active(self, obj: Mapping[str, Any]) -> bool:
        return _application(obj).get("state") not in (None, "", "SUSPENDED")


def _application(obj: Mapping[str, Any]) -> Mapping[str, Any]:
    return (obj.get("status") or {}).get("applicationState") or {}


def _mark(spec: dict[str, Any], name: str, common: dict[str, Any], attempt: Any) -> None:
    """Gather a role's node rules from wherever they are written, and leave them, marked, in its fields."""
    role, conf = spec[name], spec.get("sparkConf") or {}
    inner = (role.get("template") or {}).get("spec") or {}
    grace = "terminationGracePeriodSeconds"
    rules = {
        "nodeSelector": (inner.pop("nodeSelector", None) or {})
        | common["nodeSelector"]
        | _take_selector(conf, f"spark.kubernetes.{name}")
        | (role.pop("nodeSelector", None) or {}),
        "affinity": _first(role.pop("affinity", None), common["affinity"], inner.pop("affinity", None)),
        "tolerations": role.pop("tolerations", None),
        "schedulingGates": inner.pop("schedulingGates", None),
        grace: _first(role.get(grace), inner.get(grace)),
    }
    pod = {
        "metadata": {"labels": role.get("labels") or {}},
        "spec": {key: value for key, value in rules.items() if value or value == 0},
    }
    attempt.mark(name, pod)
    gates = pod["spec"].pop("schedulingGates", None)
    role.update(pod["spec"], labels=pod["metadata"]["labels"])
    if gates:
        _put_in_template(spec, name, {**inner, "schedulingGates": gates})


def _put_in_template(spec: dict[str, Any], name: str, pod_spec: dict[str, Any]) -> None:
    """Only a template can hold gates. Spark 2 has none, and one made here would displace the user's file."""
    role, conf = spec[name], spec.get("sparkConf") or {}
    too_old = str(spec.get("sparkVersion")).removeprefix("v").startswith("2.")
    own_file = f"spark.kubernetes.{name}.podTemplateFile" in conf and not role.get("template")
    if not too_old and not own_file:
        containers = pod_spec.get("containers") or [{"name": container_of(name)}]
        role["template"] = {**(role.get("template") or {}), "spec": {**pod_spec, "containers": containers}}


def _take_selector(conf: dict[str, Any], scope: str) -> dict[str, Any]:
    prefix = f"{scope}.node.selector."
    return {key.removeprefix(prefix): conf.pop(key) for key in list(conf) if key.startswith(prefix)}


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)
