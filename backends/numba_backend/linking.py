"""Optimising a kernel once, whole.

Numba optimises every function that a kernel calls and generates machine code for it, and does both
again for each caller up the chain. Only the last of these results is ever run.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target


class _LazyLibrary(JITCodeLibrary):
    """It stays LLVM's intermediate code, for callers to link, until its address is asked for."""

    def __init__(self, codegen: Any, name: str, level: int) -> None:
        super().__init__(codegen, name)
        self._level, self._generated = level, False
        self._functions: set[str] = set()

    def add_ir_module(self, module: Any) -> None:
        self._functions |= {each.name for each in module.functions if not each.is_declaration}
        parsed = binding.parse_assembly(str(module))
        # Numba keeps every value on the stack. Undoing that here saves doing it at each call.
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(parsed, self._codegen._pass_builder())
        self._final_module.link_in(parsed)

    def finalize(self) -> None:
        for library in dict.fromkeys(self._linking_libraries):
            self._reload_init.update(library._reload_init)
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        if name in self._functions and not self._generated:
            self._generated = True
            self._optimize_final_module()
            self._finalize_final_module()
        return int(super().get_pointer_to_function(name))

    def _optimize_final_module(self) -> None:
        self._final_module.verify()
        for function in self.get_defined_functions():
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
        tuning = binding.create_pipeline_tuning_options(speed_level=self._level)
        tuning.loop_vectorization, tuning.slp_vectorization = True, False
        tuning.loop_unrolling = self._level == 3
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


def _set_environment(codegen: Any, waiting: dict[str, Any], name: str, environment: Any) -> None:
    """Numba stores a function's environment in its machine code, which only a kernel has."""
    waiting[name] = environment
    for defined in [*filter(codegen._engine.is_symbol_defined, waiting)]:
        type(codegen).set_env(codegen, defined, waiting.pop(defined))


@contextmanager
def once_for_each_kernel(level: int) -> Iterator[None]:
    """Within it, Numba compiles in this way. The lock keeps other threads to its usual one.

    `level` is LLVM's. All vectorise, but only 3 unrolls loops, which about doubles LLVM's time.
    """
    with global_compiler_lock:
        cpu_target.target_context.refresh()  # Numba's own runtime is called by its address
        codegen, collecting = cpu_target.target_context.codegen(), gc.isenabled()
        codegen._library_class = partial(_LazyLibrary, level=level)
        codegen.set_env = partial(_set_environment, codegen, {})
        gc.disable()
        try:
            yield
        finally:
            del codegen._library_class, codegen.set_env
            if collecting:
                gc.enable()
