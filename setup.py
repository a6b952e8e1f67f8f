"""Builds the engine and the simulator's loops. Everything else about the package is in pyproject.toml."""

import os
import shlex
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
FLAGS = ["-O3", "-g0", "-ffp-contract=off"]

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

# Python's own flags define signed overflow (-fwrapv, or -fno-strict-overflow), which hides it from UBSan.
SANITIZER_FLAGS = [*SANITIZERS, "-O1", "-g1", "-fno-omit-frame-pointer", "-fstrict-overflow", "-fno-wrapv"]


class BuildEngine(build_ext):
    """Runs Cython only when compiling, so that an sdist holds no generated C."""

    def build_extension(self, ext):
        from Cython.Build import cythonize

        ext.depends = [*ext.depends, self.record_flags(ext)]
        (translated,) = cythonize(ext, build_dir=self.build_temp, compiler_directives=DIRECTIVES)
        ext.sources = translated.sources
        super().build_extension(ext)

    def record_flags(self, ext):
        """Return a file that changes when the flags do: setuptools compares only files' times."""
        record = Path(self.build_temp, "flags.txt")
        flags = f"{ext.extra_compile_args}\n{ext.extra_link_args}\n"
        if not record.exists() or record.read_text() != flags:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(flags)
        return str(record)


def compiled(module):
    sanitize = os.environ.get("VECSCHED_SANITIZE") == "1"
    extra = shlex.split(os.environ.get("VECSCHED_CFLAGS", ""))
    return Extension(
        f"vecsched.{module}",
        sources=[str(PACKAGE / f"{module.replace('.', '/')}.pyx")],
        depends=sorted(str(path) for kind in ("pxd", "pxi", "h") for path in PACKAGE.rglob(f"*.{kind}")),
        include_dirs=[str(PACKAGE), str(PACKAGE / "_engine")],
        extra_compile_args=[*FLAGS, *(SANITIZER_FLAGS if sanitize else []), *extra],
        extra_link_args=[*(SANITIZERS if sanitize else []), *extra],
    )


setup(ext_modules=[compiled("_core"), compiled("sim._compiled")], cmdclass={"build_ext": BuildEngine})
