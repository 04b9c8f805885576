"""The ways in which the solvers' functions are compiled.

By default Numba counts references to each array that a function takes, which can cost more than a
short row does, and compiles a wrapper for Python's calls, which can take longer than the function.
"""

from marginlearn.compute._compiling import compiled

# Infinite bounds pass through, so fast math may not assume finite values.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}

_INNER = {"no_cpython_wrapper": True}  # Such a function must never be called from Python.

# Python calls these. A loop allocates nothing.
kernel = compiled(**_OPTIONS)
loop = compiled(_nrt=False, **_OPTIONS)
# Compiled code calls these. Only a part may allocate.
part = compiled(**_INNER, **_OPTIONS)
subroutine = compiled(_nrt=False, **_INNER, **_OPTIONS)
inlined = compiled(_nrt=False, forceinline=True, **_INNER, **_OPTIONS)
# Sums keep their order, so they are not vectorised.
in_order = compiled(_nrt=False, forceinline=True, fastmath={"contract"}, **_INNER)
