"""The kinds of work. A worker says which of them it runs, and the service places work only where it can run.

Besides the constants here, each kind of manifest is a kind of work.
"""

from typing import Any, Final

from vecsched.demand._files import workload_documents

# A command with no image.
COMMAND: Final = "command"
# A container image, with or without a command.
IMAGE: Final = "image"
# A replica of a warm environment that has no image, and the actions in it.
ENVIRONMENT: Final = "environment"
# A replica of a warm environment that has an image, and the actions in it.
ENVIRONMENT_IMAGE: Final = "environment-image"
# An object that its owner created in a cluster, and that the cluster's worker admits in place.
ADMITTED: Final = "admitted"


def kind_of_workload(workload: Any) -> str:
    """Return the kind of a submitted workload, such as `batch/Job`, `Pod` or `ray.io/RayCluster`.

    `workload` is a manifest or a list of them, which the service has accepted. Documents that start no
    pods, such as a ConfigMap, are passed over.
    """
    key, _ = workload_documents(workload)[0]
    return kind_of_key(key)


def kind_in_environment(replica: str, action: str | None = None) -> str:
    """Return the kind of an action in an environment whose replicas are manifests of the kind `replica`.

    `action` is the kind of the action's own manifest, or None for a command.
    """
    return f"{ENVIRONMENT}:{replica}" + ("" if action is None else f"+{action}")


def kind_of_key(key: str) -> str:
    """Return the kind that the plugin or adapter with this key serves. The core API group has no name."""
    return key.removeprefix("core/")
