"""What the adapters do alike to pod templates: turn restarts off, and follow the object's new name."""

import re
from collections.abc import Iterable
from typing import Any, Final

from vecsched.demand._fields import Field

_LONGEST_POD_NAME: Final = 63
# A namespace after a host is dropped, since the object may be created in another one.
_NAMESPACE: Final = r"(?:\.[\w$(){}-]+\.svc[\w.]*|\.[\w-]+(?=:\d))?"
# An index is a number, or what a shell, Kubernetes or a format string turns into one.
_INDEX: Final = r"(?:\d+|\$\w+|\$\([^\s()]+\)|\$\(\([^()]+\)\)|\$?\{[^\s{}]*\}|%[ds])"


def run_once(template: Field) -> dict[str, Any]:
    """Turn off the restarts of a template's containers, and return the template."""
    spec = template["spec"]
    if spec["nodeName"].text(""):
        raise spec["nodeName"].error("this would bypass scheduling. Write a nodeSelector instead.")
    spec.value["restartPolicy"] = "Never"
    found: dict[str, Any] = template.value
    return found


def check_pod_name(longest: str, part: Field) -> None:
    """Refuse a `part` of a pod's name that the object's new name leaves no room for."""
    if (excess := len(longest) - _LONGEST_POD_NAME) > 0:
        raise part.error(
            f"with the name that vecsched gives the job, its pods' names would have over {_LONGEST_POD_NAME} "
            f"characters. Shorten this by {excess}."
        )


class HostNames:
    """Rewrites the host names of a job's pods in commands and variables, as they begin with the job's name.

    A pod's host is `JOB-ROLE-INDEX`, with `indexes` numbers at the end. If the job has a headless Service,
    the name of that follows after a dot, and is `subdomain` in the manifest and the job's name from now on.
    """

    def __init__(
        self,
        old: str | None,
        new: str,
        roles: Iterable[str],
        *,
        indexes: int = 1,
        subdomain: str | None = None,
    ) -> None:
        role = f"-(?:{'|'.join(map(re.escape, roles))})" + f"-{_INDEX}" * indexes
        self._rules: list[tuple[re.Pattern[str], str]] = []
        if subdomain:
            # The job's name before this may come from a variable.
            pattern = rf"({role})\.{re.escape(subdomain)}{_NAMESPACE}(?![\w-]|\.\w)"
            self._rules.append((re.compile(pattern), rf"\1.{new}"))
        if old:
            # After one slash it is a file's name; after two, a URL's host.
            start = rf"(?<![\w.-])(?<![^/]/)(?<!^/){re.escape(old)}"
            end = rf"(?:(\.{re.escape(new)})|{_NAMESPACE})(?![\w-]|\.\w)"
            self._rules.append((re.compile(rf"{start}({role}){end}"), rf"{new}\1\2"))

    def rewrite(self, template: dict[str, Any]) -> None:
        pod = template["spec"]
        for container in (*pod["containers"], *(pod.get("initContainers") or ())):
            for words in filter(None, (container.get("command"), container.get("args"))):
                words[:] = map(self._text, words)
            for variable in container.get("env") or ():
                if "value" in variable:
                    variable["value"] = self._text(variable["value"])

    def _text(self, text: Any) -> Any:
        if isinstance(text, str):
            for pattern, replacement in self._rules:
                text = pattern.sub(replacement, text)
        return text
