"""The ways in which the solvers' functions are compiled.

By default Numba counts references to each array that a function takes, which can cost more than a
short row does, and compiles a wrapper for Python's calls, which can take longer than the function.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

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


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Start to bring an entry into the cache. It may lie outside the array: nothing is read."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        # To be read, into every level of the cache, as data.
        call = [address, *(cgutils.int32_t(flag) for flag in (0, 3, 1))]
        prototype = ir.FunctionType(ir.VoidType(), [value.type for value in call])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, call)
        return context.get_dummy_value()

    return types.void(array, types.int64), emit
