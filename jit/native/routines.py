"""The compiled form of routines, and of operations that are written in LLVM instructions."""

from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any, TypeVar

import numba
from llvmlite import binding as llvm
from numba.core import codegen, typed_passes, types, untyped_passes
from numba.core.imputils import lower_builtin, lower_constant
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import models, register_model

from tapewalk.jit.native.cache import OPTIONS, Pipeline, cached

F = TypeVar("F", bound=Callable[..., Any])

# They fuse array expressions, and inline or unroll on request. Routines need none of it.
_NEEDLESS_PASSES = (
    *(typed_passes.NopythonRewrites, typed_passes.InlineOverloads),
    *(untyped_passes.InlineInlinables, untyped_passes.LiteralUnroll, untyped_passes.FindLiterallyCalls),
)


def _positional(function: Any) -> Any:
    """The same function with its keyword-only parameters made ordinary, since Numba cannot leave those out."""
    code, defaults = function.__code__, function.__kwdefaults__ or {}
    names = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    if not names:
        return function
    code = code.replace(co_argcount=code.co_argcount + len(names), co_kwonlyargcount=0)
    defaults = (*(function.__defaults__ or ()), *map(defaults.get, names))
    twin = FunctionType(code, function.__globals__, function.__name__, defaults, function.__closure__)
    twin.__qualname__ = function.__qualname__
    return twin


class LinkedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into a caller's. Numba would optimise it and emit it again at every level."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _Outlined(LinkedLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.add("noinline")
        super().add_ir_module(module)


class WholeLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code with all its routines linked in. With those private to it, one optimisation beats Numba's two."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr and not function.name.startswith("NRT_"):
                function.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False  # our loops are short
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class LinkOnly(Pipeline):
    library: Any = LinkedLibrary

    def define_pipelines(self) -> list[Any]:
        (passes,) = super().define_pipelines()
        passes.passes = [step for step in passes.passes if step[0] not in _NEEDLESS_PASSES]
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class Standalone(LinkOnly):
    library = WholeLibrary


class _NeverInlined(LinkOnly):
    library = _Outlined


class Routine(types.Callable, types.Opaque):  # type: ignore[misc]
    """A function compiled for the types of its arguments; never for their values, which would multiply the work."""

    def __init__(self, function: Callable[..., Any], *, on_disk: bool = False, **options: Any) -> None:
        options.setdefault("forceinline", False)  # or it would take after its first caller
        options.setdefault("pipeline_class", Standalone if on_disk else LinkOnly)
        self.dispatcher = numba.njit(**{**OPTIONS, "no_cpython_wrapper": True, "fastmath": False, **options})(
            _positional(function)
        )
        self._known: dict[Any, Any] = {}
        if on_disk:
            cached(self.dispatcher, function, "routine")
        super().__init__(f"function {function.__name__} at {id(self):#x}")

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        key = (*arguments, *keywords.items())
        if key not in self._known:  # type inference asks again on each of its rounds
            self._known[key] = self._compile_for(arguments, keywords)
        return self._known[key]

    def _compile_for(self, arguments: Any, keywords: Any) -> Any:
        arguments = tuple(map(types.unliteral, arguments))
        keywords = {name: types.unliteral(kind) for name, kind in keywords.items()}
        _, python_signature, arguments, _ = self.dispatcher.get_call_template(arguments, keywords)
        return self.dispatcher.overloads[tuple(arguments)].signature.replace(pysig=python_signature)

    def get_call_signatures(self) -> Any:
        return self.dispatcher.nopython_signatures, True

    def get_impl_key(self, signature: Any) -> Any:
        return self.dispatcher.get_overload(signature.args)

    def result_type(self, *arguments: Any) -> Any:
        return self.get_call_type(None, arguments, {}).return_type

    def address(self, *arguments: Any) -> int:
        """Of its machine code, for a routine that is not only linked into others."""
        compiled = self.dispatcher.overloads[self.get_call_type(None, arguments, {}).args]
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    def emit(self, context: Any, builder: Any, arguments: Any, values: Any) -> Any:
        """Generate a call to it."""
        signature = self.get_call_type(None, arguments, {})
        values = [context.cast(builder, *each) for each in zip(values, arguments, signature.args, strict=True)]
        call = context.get_function(self, signature)
        return call(builder, values)

    def emit_by_address(self, context: Any, builder: Any, arguments: Any, values: Any) -> Any:
        """Generate a call to its machine code, which is valid only in this process."""
        result, convention = self.result_type(*arguments), context.call_conv
        prototype = convention.get_function_type(result, arguments).as_pointer()
        function = builder.inttoptr(context.get_constant(types.int64, self.address(*arguments)), prototype)
        status, value = convention.call_function(builder, function, result, arguments, values)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return value


register_model(Routine)(models.OpaqueModel)
lower_constant(Routine)(lambda context, *_: context.get_dummy_value())


class BoundRoutine(types.BoundFunction):  # type: ignore[misc]
    """A routine whose first argument is the object it was looked up on."""

    def __init__(self, function: Routine, this: Any) -> None:
        self.function = function
        super().__init__(type("Template", (AbstractTemplate,), {"key": function.name}), this)

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        return self.function.get_call_type(context, (self.this, *arguments), keywords).as_method()

    def get_impl_key(self, signature: Any) -> Any:
        return self.function.get_impl_key(signature)

    def copy(self, this: Any) -> "BoundRoutine":
        return BoundRoutine(self.function, this)


register_model(BoundRoutine)(lambda manager, method: manager[method.this])


def register(function: Any, body: Callable[..., Any], inline: bool | None, on_disk: bool) -> None:
    options = {"pipeline_class": _NeverInlined} if inline is False else {"forceinline": bool(inline)}
    infer_global(function, Routine(body, on_disk=on_disk, **options))


def compile_entry(function: Callable[..., Any], arguments: tuple[Any, ...], keep_gil: bool) -> Any:
    return Routine(function, on_disk=True, no_cpython_wrapper=False, nogil=not keep_gil).dispatcher.compile(arguments)


def primitive(function: Callable[..., Any]) -> Callable[[F], F]:
    """Give `function` a compiled form in LLVM instructions.

    The decorated definition takes the arguments' types. It returns None if it is not for them, else the result's type
    and a generator of code, `(context, builder, *values) -> value`.
    """

    def register(definition: F) -> F:
        class Template(AbstractTemplate):  # type: ignore[misc]
            key = function

            def get_impl_key(self, signature: Any) -> Any:
                return definition

            def generic(self, arguments: Any, keywords: Any) -> Any:
                found = None if keywords else definition(*arguments)
                return found and found[0](*arguments)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = definition(*signature.args)[1](context, builder, *values)
            return context.get_dummy_value() if value is None else value

        infer_global(function, types.Function(Template))
        lower_builtin(definition, types.VarArg(types.Any))(generate)
        return definition

    return register
