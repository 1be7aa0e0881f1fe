"""Build the Cython extensions. CONDIMP_BOUNDSCHECK=1 turns index checks on."""

import os

from Cython.Build import cythonize
from setuptools import Extension, setup

checked = os.environ.get("CONDIMP_BOUNDSCHECK") == "1"
macros = [("Py_LIMITED_API", "0x030B0000")]
if not checked:
    macros.append(("CYTHON_WITHOUT_ASSERTIONS", "1"))

setup(
    ext_modules=cythonize(
        Extension(
            "*",
            ["sklearn_condimp/_core/*.pyx"],
            define_macros=macros,
            py_limited_api=True,
        ),
        # Separate folders, so that neither build reuses the other's C files.
        build_dir="build/checked" if checked else "build/unchecked",
        compiler_directives={
            "language_level": 3,
            "boundscheck": checked,
            "initializedcheck": checked,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={
        "bdist_wheel": {"py_limited_api": "cp311"},
        "build_ext": {"force": True, "parallel": True},
    },
)
