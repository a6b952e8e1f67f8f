"""The accelerators behind a pod's `resourceClaims` (Dynamic Resource Allocation).

A pod only names its claims. The devices are listed in a ResourceClaimTemplate or a ResourceClaim, so they
can be counted only if that is in the same file, and if it asks for a device class of a known driver.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from vecsched.demand._devices import MIG_PREFIX
from vecsched.demand._fields import Field
from vecsched.demand._requests import GPU, Amounts
from vecsched.demand._variables import unfilled_variable
from vecsched.model import InvalidInput
from vecsched.model.errors import quote

Finder: TypeAlias = Callable[[str, str], Mapping[str, Any] | None]

_RESOURCE_BY_CLASS = {"gpu.nvidia.com": GPU, "gpu.amd.com": "amd.com/gpu", "tpu.google.com": "google.com/tpu"}
_MIG_CLASS = "mig.nvidia.com"
_MIG_PROFILE = re.compile(r"""\.profile\s*==\s*["']([0-9]g\.[0-9]+gb)["']""")
_OTHER_WAYS = "ask for the devices under a container's resources, or give the demand directly."


class Claims:
    """The `amounts` of accelerators that one pod claims, and `remarks` about the rest.

    A remark is a sentence without its subject, which is the pod set. What cannot be counted may be the pod's
    accelerators, and is then refused. If the pod has accelerators in any case, it is taken for a network
    device or the like, and is only remarked on.
    """

    def __init__(self, claims: Field, find: Finder, *, pod_count: int, has_accelerator: bool) -> None:
        self.amounts: Amounts = {}
        self.remarks: list[str] = []
        self._has_accelerator = has_accelerator
        self._unknown_classes: list[InvalidInput] = []
        for claim in claims:
            self._add_claim(claim, find, pod_count)
        if self._unknown_classes and not self.amounts and not has_accelerator:
            raise self._unknown_classes[0]

    def _add_claim(self, claim: Field, find: Finder, pod_count: int) -> None:
        # Before Kubernetes 1.31, the names were one level down.
        source = claim["source"] if claim["source"].present else claim
        is_shared = source["resourceClaimName"].present
        kind = "ResourceClaim" if is_shared else "ResourceClaimTemplate"
        reference = source["resourceClaimName" if is_shared else "resourceClaimTemplateName"]
        name = reference.text("")
        spec = Field(find(kind, name))["spec"]
        requests = (spec if is_shared else spec["spec"])["devices"]["requests"]
        if not requests.present:
            if not self._has_accelerator:
                raise (reference if name else claim).error(
                    unfilled_variable(name)
                    or "the devices behind this claim are not in this file, so they cannot be counted. "
                    f"Put its {kind} in the same file, {_OTHER_WAYS}"
                )
            self.remarks.append(f"has the claim {quote(name)}, whose devices are not listed or counted.")
            return
        for request in requests:
            self._add_request(request)
        if is_shared and pod_count > 1:
            self.remarks.append(f"shares the claim {quote(name)}, which is counted once for each pod.")

    def _add_request(self, request: Field) -> None:
        if alternatives := list(request["firstAvailable"]):
            request = alternatives[0]
            if len(alternatives) > 1:
                self.remarks.append("claims one of several kinds of device, and the first is counted.")
        elif request["exactly"].present:
            # The version v1beta1 has no such level.
            request = request["exactly"]
        if request["adminAccess"].flag():
            # This is for monitoring, and leaves the devices free for other pods.
            return
        device_class = request["deviceClassName"].text()
        selectors = [selector["cel"]["expression"].text("") for selector in request["selectors"]]
        resource = _RESOURCE_BY_CLASS.get(device_class)
        if device_class == _MIG_CLASS and len(profiles := _MIG_PROFILE.findall(" ".join(selectors))) == 1:
            resource = MIG_PREFIX + profiles[0]
        elif resource and selectors:
            self.remarks.append("claims devices by a CEL selector, which is not read, so any model will do.")
        if resource is None:
            self.remarks.append(f"claims devices of the class {quote(device_class)}, which are not counted.")
            self._unknown_classes.append(
                request["deviceClassName"].error(
                    f"the devices of the class {quote(device_class)} cannot be counted. Write one of "
                    f"{', '.join(_RESOURCE_BY_CLASS)} or {_MIG_CLASS} with one profile, {_OTHER_WAYS}"
                )
            )
        elif request["allocationMode"].choice(("ExactCount", "All"), "ExactCount") == "All":
            raise request["allocationMode"].error(
                "all the devices of a node cannot be counted before the node is known. Write a count instead."
            )
        else:
            self.amounts[resource] = self.amounts.get(resource, 0) + 1000 * request["count"].count(1, least=1)
