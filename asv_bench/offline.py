"""Gives asv's site its own copies of the libraries that it would load from CDNs."""

import hashlib
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import PurePosixPath

# Each npm package, its archive's SHA-256, and the files that the pages load.
PACKAGES = {
    "blueimp-md5@2.19.0": (
        "0fff5798c7733b21f3e4c0de69ccba12af266e0f01c3e3a41051c0e49a655512",
        ["js/md5.min.js"],
    ),
    "bootstrap@3.1.1": (
        "23b27da4dd80b8fbe8972ac4be87037627e007ad5dd1edb27435844f0a4646a0",
        ["dist/js/bootstrap.min.js", "dist/css/bootstrap.min.css"],
    ),
    "flot@0.8.3": (
        "5e4cea78a9efa2d3dbba363ac76c688951e6c638ee916883c36e23516208b1ed",
        ["jquery.flot.js", "jquery.flot.categories.js", "jquery.flot.selection.js", "jquery.flot.time.js"],
    ),
    "flot-orderbars@1.0.0": (
        "e5523ee7cca778f194b34fc31afb6dda40bf1557e6669fda4730c29f53e87101",
        ["js/jquery.flot.orderBars.js"],
    ),
    "jquery@3.3.1": (
        "2c7c70a1e796c1568ff05d45a8cb2da2a0fc6e37426c65e4eef6ee55e217933e",
        ["dist/jquery.min.js"],
    ),
    "stupid-table-plugin@1.1.3": (
        "1186089584b7c2f7fec9ad4232e9aa1adbfea273eaa233b713beb8c2c916b4ac",
        ["stupidtable.min.js"],
    ),
}

REMOTE_TAG = re.compile(r'<(script|link)\b[^>]*?\b(?:src|href)="((?:https?:)?//[^"]+)"[^>]*>')


def plain_name(path):
    """A file's name without `.min` or a version, on which a CDN and npm may differ."""
    return re.sub(r"(-[\d.]+\d)?(\.min)?(?=\.\w+$)", "", PurePosixPath(path).name)


def fetch_libraries(cache):
    """Return each library's content by its plain name. Only archives that `cache` lacks are downloaded."""
    cache.mkdir(parents=True, exist_ok=True)
    libraries = {}
    for package, (checksum, files) in PACKAGES.items():
        path = cache / f"{package.replace('@', '-')}.tgz"
        if not path.exists():
            download(package, cache)
        if (found := hashlib.sha256(path.read_bytes()).hexdigest()) != checksum:
            sys.exit(f"{path} has SHA-256 {found}, not {checksum}. Delete it to fetch it again.")
        with tarfile.open(path) as archive:
            libraries |= {plain_name(file): archive.extractfile(f"package/{file}").read() for file in files}
    return libraries


def download(package, cache):
    if not (npm := shutil.which("npm")):
        sys.exit(
            "The dashboard's JavaScript libraries are fetched with npm, which is not on PATH. Install it."
        )
    if subprocess.run([npm, "pack", "--ignore-scripts", "--loglevel=error", package], cwd=cache).returncode:
        sys.exit(f"npm could not fetch {package}. The first `make dashboard` needs to reach its registry.")


def make_offline(site, libraries):
    def local_tag(match):
        tag, url = match.groups()
        if (name := plain_name(url)) not in libraries:
            sys.exit(f"asv's pages load {url}, which has no local copy. Add it to PACKAGES in {__file__}.")
        if tag == "script":
            return f'<script src="vendor/{name}">'
        return f'<link rel="stylesheet" href="vendor/{name}">'

    (site / "vendor").mkdir(exist_ok=True)
    for name, content in libraries.items():
        (site / "vendor" / name).write_bytes(content)
    for page in site.glob("*.html"):
        page.write_text(REMOTE_TAG.sub(local_tag, page.read_text("utf-8")), "utf-8")
