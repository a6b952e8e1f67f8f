"""Builds the engine and the simulator's loops. Everything else about the package is in pyproject.toml."""

import os
import re
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = Path("src/vecsched")

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
}

# Fused multiply-add rounds differently, and shares must compare alike on every processor.
FLAGS = ["-g0", "-ffp-contract=off"]

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

# Python's own flags define signed overflow (-fwrapv, or -fno-strict-overflow), which hides it from UBSan.
# Optimizing instrumented code takes far longer than it saves in the tests, and removes accesses to check.
SANITIZER_FLAGS = [*SANITIZERS, "-O0", "-g1", "-fno-omit-frame-pointer", "-fstrict-overflow", "-fno-wrapv"]


class BuildEngine(build_ext):
    """Runs Cython only when compiling, so that an sdist holds no generated C."""

    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extension(self, ext):
        (source,) = ext.sources
        translated = Path(self.build_temp, source).with_suffix(".c")
        translated.parent.mkdir(parents=True, exist_ok=True)
        ext.depends = [*sources_of(Path(source)), self.record_flags(ext)]
        if not translated.exists() or any(
            Path(path).stat().st_mtime > translated.stat().st_mtime for path in ext.depends
        ):
            # Cython is not thread-safe, so each extension gets a process.
            directives = [f"-X{name}={value}" for name, value in DIRECTIVES.items()]
            subprocess.run(
                [sys.executable, "-m", "cython", *directives, "-Isrc", source, "-o", translated], check=True
            )
        ext.sources = [str(translated)]
        super().build_extension(ext)

    def record_flags(self, ext):
        """Return a file that changes when the flags do: setuptools compares only files' times."""
        record = Path(self.build_temp, f"{ext.name}.flags")
        flags = f"{DIRECTIVES}\n{ext.extra_compile_args}\n{ext.extra_link_args}\n"
        if not record.exists() or record.read_text() != flags:
            record.write_text(flags)
        return str(record)


@cache
def sources_of(path):
    """Return a Cython file, and every file of the package that it includes or cimports."""
    text = path.read_text(encoding="utf-8") if path.suffix != ".h" else ""
    used = [path.parent / name for name in re.findall(r'^include "(.+)"', text, re.MULTILINE)]
    used += [
        PACKAGE / "_engine" / name for name in re.findall(r'^cdef extern from "(.+)"', text, re.MULTILINE)
    ]
    modules = re.findall(r"^from vecsched\.([\w.]+) cimport", text, re.MULTILINE)
    used += [PACKAGE / f"{module.replace('.', '/')}.pxd" for module in modules]
    if path.suffix == ".pyx" and path.with_suffix(".pxd").exists():
        used.append(path.with_suffix(".pxd"))
    return sorted({str(path), *(source for each in used for source in sources_of(each))})


def compiled(module, optimization):
    sanitize = os.environ.get("VECSCHED_SANITIZE") == "1"
    extra = shlex.split(os.environ.get("VECSCHED_CFLAGS", ""))
    return Extension(
        f"vecsched.{module}",
        sources=[str(PACKAGE / f"{module.replace('.', '/')}.pyx")],
        include_dirs=[str(PACKAGE / "_engine")],
        extra_compile_args=[optimization, *FLAGS, *(SANITIZER_FLAGS if sanitize else []), *extra],
        extra_link_args=[*(SANITIZERS if sanitize else []), *extra],
    )


setup(
    ext_modules=[compiled("_core", "-O3"), compiled("_engine.cold", "-O1"), compiled("sim._compiled", "-O3")],
    cmdclass={"build_ext": BuildEngine},
)
