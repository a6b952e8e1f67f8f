"""A replica of a warm environment on a process worker: its folder, and what its actions take from it."""

import os
import tempfile
from typing import Final

import attrs

from vecsched.worker.protocol import NodeAssignment
from vecsched.worker.supervisor import Launch

# A folder that cannot be removed is given up on, since the replica's GPUs are held until this ends.
_REMOVE_FOLDER_SCRIPT: Final = """
for pause in 0 1 1; do sleep "$pause"; rm -rf -- "$1" && break; chmod -R -- u+rwx "$1"; done; exit 0"""


@attrs.define
class RunningReplica:
    """`id` is its pod's. With an image, `folder` is a path in its container."""

    id: str
    assignment: NodeAssignment
    devices: list[str]
    folder: str = attrs.field(init=False)
    # Whether actions can start. A container is not ready until it says so.
    is_ready: bool = attrs.field(init=False)
    # The supervisor's commands for the actions that came before it was ready, by pod id.
    waiting: dict[str, Launch] = attrs.Factory(dict)

    def __attrs_post_init__(self) -> None:
        self.is_ready = self.assignment["image"] is None
        # The name is short, since the path of a Unix socket is limited to about 100 bytes.
        self.folder = os.path.join(tempfile.gettempdir() if self.is_ready else "/tmp", f"vecsched-{self.id}")

    @property
    def title(self) -> str:
        replica = self.assignment["replica"]
        return f"replica {replica['number']} of environment {replica['environment']}"

    @property
    def env(self) -> dict[str, str]:
        """The variables that its command and its actions share."""
        replica = self.assignment["replica"]
        return {
            "VECSCHED_ENVIRONMENT": replica["environment"],
            "VECSCHED_REPLICA": str(replica["number"]),
            "VECSCHED_REPLICA_DIR": self.folder,
            **self.assignment["env"],
        }

    def working_directory(self, of_action: str | None = None) -> str:
        """Return its own working directory, or that of an action, whose relative path starts from there."""
        own = self.assignment["cwd"] or self.folder
        return os.path.join(own, of_action) if of_action else own

    def folder_removal(self) -> list[str]:
        """Return the command that removes the folder of a replica that has no image."""
        return ["/bin/sh", "-c", _REMOVE_FOLDER_SCRIPT, "sh", self.folder]

    def refusal(self, action: NodeAssignment) -> str | None:
        """Say why an action cannot run in this replica, if it cannot."""
        if action["pod_count"] > 1 or not action["command"]:
            return f"an action in {self.title} must be one pod with a command"
        if action["image"] not in (None, self.assignment["image"]):
            return f"an action in {self.title} cannot have an image of its own"
        return None
