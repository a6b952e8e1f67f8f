"""The operators' own CustomResourceDefinitions, from the folders that `make operators` and a user give."""

import os
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import yaml

from kube.control_plane import DEFINITIONS, ROOT
from service.rig import until

OPERATORS = ROOT / "build/operators"
FOLDER = Path(os.environ.get("VECSCHED_DEFINITIONS") or OPERATORS / "definitions")


def name_of(api_version, kind):
    return f"{kind.lower()}s.{api_version.partition('/')[0]}"


def files_of(api_version, kind):
    """Return the files in which a kind is defined, one for each release of its operator."""
    return [path for path, found in _definitions().items() if (api_version, kind) in found]


@cache
def _definitions():
    """Return each file's definitions, by API version and kind."""
    found = {}
    for path in sorted(FOLDER.rglob("*.yaml")):
        found[path] = {
            (f"{each['spec']['group']}/{version['name']}", each["spec"]["names"]["kind"]): each
            for each in yaml.load_all(path.read_bytes(), yaml.CSafeLoader)
            if isinstance(each, dict) and each.get("kind") == "CustomResourceDefinition"
            for version in each["spec"]["versions"]
        }
    return found


def define(plane, api_version, kind, namespace, file=None):
    """Serve a kind in place of any earlier definition, and return the path of its objects.

    It is served as `file` or else its operator's last release defines it, and with no schema if none is here.
    """
    undefine(plane, api_version, kind)
    file = file or max(files_of(api_version, kind), default=None)
    return plane.define(api_version, kind, namespace, file and _definitions()[file][api_version, kind])


def undefine(plane, api_version, kind):
    """Remove a kind with its objects."""
    path = f"{DEFINITIONS}/{name_of(api_version, kind)}"
    if plane.delete(path):
        until(lambda: plane.get(path) is None, f"{kind} to be undefined")


@contextmanager
def defined(plane, api_version, kind, namespace, file=None):
    """Like `define`, but leave the shared control plane without the kind afterwards."""
    try:
        yield define(plane, api_version, kind, namespace, file)
    finally:
        undefine(plane, api_version, kind)
