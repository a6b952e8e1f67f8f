"""The documents of a submitted file, sorted by what the Kubernetes executor does with them."""

from __future__ import annotations

from typing import Any, NamedTuple

from vecsched.demand._fields import Field
from vecsched.demand._files import _items
from vecsched.demand._non_workloads import starts_no_pods
from vecsched.demand._reading import key_of
from vecsched.model import InvalidInput

_CREATED = ("core/ConfigMap", "core/Service")


class Bundle(NamedTuple):
    """`workloads` start pods and `others` do not. Each comes with its key, such as `batch/Job`."""

    documents: list[Any]
    workloads: list[tuple[str, Any]]
    others: list[tuple[str, Any]]

    @classmethod
    def of(cls, documents: Any) -> Bundle:
        keyed = [(key_of(item)[0], item.value) for item in _items(Field(documents))]
        workloads = [each for each in keyed if not starts_no_pods(each[0])]
        return cls(
            [each[1] for each in keyed], workloads, [each for each in keyed if starts_no_pods(each[0])]
        )

    @property
    def namespace(self) -> str | None:
        """The namespace that the workload names."""
        return next((_namespace(each) for _, each in self.workloads), None)

    @property
    def has_indexed_hosts(self) -> bool:
        """Whether the workload is an Indexed Job whose pods have host names in a subdomain."""
        specs = (Field(each).get("spec") for key, each in self.workloads if key == "batch/Job")
        return any(
            spec.get("completionMode").value == "Indexed"
            and spec.get("template").get("spec").get("subdomain")
            for spec in specs
        )

    def companions(self) -> list[Any]:
        """Return the ConfigMaps and Services that are created with the workload."""
        found: dict[tuple[str, str], Any] = {}
        for each in (each for key, each in self.others if self._is_created(key, each)):
            field = Field(each)
            try:
                name = field["metadata"]["name"].text()
                for part in (field["metadata"]["labels"], field["data"], field["spec"]["selector"]):
                    part.items()
            except InvalidInput as error:
                raise InvalidInput(f"a {each['kind']} in the file: {error}") from None
            # As with kubectl apply, the last of one name counts.
            found[each["kind"], name] = each
        return list(found.values())

    def kinds_not_created(self) -> list[str]:
        left = ((key, each) for key, each in self.others if not self._is_created(key, each))
        suffixes = ((key, f" in {_namespace(each)}" if key in _CREATED else "") for key, each in left)
        return list(dict.fromkeys(key.partition("/")[2] + suffix for key, suffix in suffixes))

    def _is_created(self, key: str, obj: Any) -> bool:
        return key in _CREATED and (self.namespace is None or _namespace(obj) in (None, self.namespace))


def _namespace(obj: Any) -> str | None:
    metadata = obj.get("metadata")
    named = metadata.get("namespace") if isinstance(metadata, dict) else None
    return str(named) if named else None
