"""numba's compiler, arranged so that each line is optimised once.

Left alone, numba runs three rounds of LLVM's passes on every function and makes machine code of
it, and then does all that again inside each caller. Here a routine stays as it was written until
it is linked into a kernel. A kernel exports only its entry point, so the symbols of kernels that
were compiled in different processes cannot collide.
"""

import gc
from types import SimpleNamespace
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelCode(JITCodeLibrary):
    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            # Only Python's way in is called from outside, so what has been inlined can go.
            if not (function.is_declaration or function.name.startswith("_ZN7cpython")):
                function.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization, tuning.slp_vectorization = True, False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _RoutineCode(_KernelCode):
    # With no machine code, it has no variable in which numba could leave its environment.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def add_ir_module(self, module: ir.Module) -> None:
        # LLVM would otherwise inline nearly every routine into one function, which takes longer
        # to optimise and makes wide Chow-Liu fits a sixth slower.
        for function in module.functions:
            if not (function.is_declaration or "alwaysinline" in function.attributes):
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):
    code_type = _KernelCode

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.code_type(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # Searching the compiler's objects for cycles takes a fifth of its time.
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class RoutineCompiler(KernelCompiler):
    code_type = _RoutineCode
