"""Build the Cython extensions. CONDIMP_BOUNDSCHECK=1 turns index checks on."""

import os
import sysconfig
from functools import partial

from Cython.Build import cythonize
from setuptools import Extension, setup

checked = os.environ.get("CONDIMP_BOUNDSCHECK") == "1"
# Free-threaded Python has no limited API, so a wheel for it serves one version.
limited = not sysconfig.get_config_var("Py_GIL_DISABLED")
macros = [("Py_LIMITED_API", "0x030B0000")] if limited else []
if not checked:
    macros.append(("CYTHON_WITHOUT_ASSERTIONS", "1"))

# Debugging symbols would double the time to compile, and the size of a wheel. On Arm,
# GCC and Clang would fuse products with sums, and so round otherwise than on x86-64.
flags = [] if os.name == "nt" else ["-g0", "-ffp-contract=off"]
extension = partial(
    Extension, define_macros=macros, extra_compile_args=flags, py_limited_api=limited
)
# Cython's memoryview code, compiled once. It is most of each module otherwise.
shared = "sklearn_condimp._core._cyutility"

setup(
    ext_modules=cythonize(
        [extension("*", ["sklearn_condimp/_core/*.pyx"]), extension(shared, [])],
        shared_utility_qualified_name=shared,
        # Separate folders, so that neither build reuses the other's C files.
        build_dir="build/checked" if checked else "build/unchecked",
        compiler_directives={
            "language_level": 3,
            "boundscheck": checked,
            "initializedcheck": checked,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            # The kernels have no global state, and already run without the GIL.
            "freethreading_compatible": True,
        },
    ),
    options={
        "bdist_wheel": {"py_limited_api": "cp311"} if limited else {},
        "build_ext": {"force": True, "parallel": True},
    },
)
