"""Kernels that allocate nothing. Without reference counts and unused wrappers, they compile sooner."""

from streamminer.jit import kernel_with

lean_kernel = kernel_with(_nrt=False, no_cfunc_wrapper=True)
inner_kernel = kernel_with(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)
"""For those that only other kernels call."""
