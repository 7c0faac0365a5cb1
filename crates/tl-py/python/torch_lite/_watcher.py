"""Following the user's Python code during a trace, which itself records only the tensor ops.

As a profiler, the watcher sees each call in its own thread before it happens. It guards the globals,
closures and class attributes that the code reads, and refuses whatever has an effect, or may have
another result next time.
"""

import builtins
import contextlib
import dis
import gc
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from ._errors import Untraceable
from ._guards import MISSING, VALUES, Guards, is_constant
from ._modules import GRAD_MODE_DECORATORS, home, is_library

CALLERS = "torch.nn.modules.", GRAD_MODE_DECORATORS, "torch_lite.nn", "torch_lite._tracing"
"""The library code that calls a model's."""

FUNCTIONAL = "torch.nn.functional", "torch.functional", "torch._jit_internal"
PATCHED_INIT = "torch._dynamo.mutation_guard"
TRACEABLE = *CALLERS, *FUNCTIONAL, PATCHED_INIT, "torch.fx.", "torch_lite.", "typing"
"""The library code that a model's may call."""

QUERIES = {"is_tracing", "is_compiling", "is_dynamo_compiling", "is_exporting", "is_in_onnx_export"}
QUERIES |= {"is_grad_enabled", "is_inference_mode_enabled", "_get_tracing_state", "_assert"}
"""PyTorch's functions that have the same answer wherever a plan runs."""

PURE_BUILTINS = {"abs", "all", "any", "divmod", "getattr", "hasattr", "isinstance", "issubclass"}
PURE_BUILTINS |= {"iter", "len", "max", "min", "next", "pow", "round", "sorted", "sum"}
PURE_MODULES = {"math", "_operator", "_functools"}
PURE_MODULES |= {f"torch._C._{name}" for name in ("nn", "linalg", "fft", "special")}

PROBES = {"__class__": "tests the type of", "__hash__": "hashes", "__repr__": "formats"}

REFUSED_INSTRUCTIONS = {
    **dict.fromkeys(["STORE_ATTR", "DELETE_ATTR"], "sets an attribute"),
    **dict.fromkeys(["STORE_GLOBAL", "DELETE_GLOBAL"], "sets a global variable"),
    **dict.fromkeys(["PUSH_EXC_INFO", "SETUP_FINALLY", "SETUP_WITH"], "uses `try` or `with`"),
    **dict.fromkeys(["MATCH_SEQUENCE", "MATCH_MAPPING"], "matches on a value's type"),
    "IMPORT_NAME": "imports a module",
}


class Namespace:
    """Makes global variables the attributes of an object, which is what guards read."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.__dict__ = variables


class Watcher:
    def __init__(self, guards: Guards, is_module: Callable[[Any], bool]) -> None:
        self.guards, self.is_module = guards, is_module
        self.entered: dict[int, CodeType] = {}
        self.nested: set[int] = set()
        self.functions: dict[int, list[FunctionType]] = {}
        """Those not yet called, by their code. A frame doesn't lead to its closure's cells."""
        self.classes: set[type] = set()
        self.names = {"forward", "__call__", "_conv_forward"}
        """Every word in the code so far, any of which may be read from a module or class."""
        self.namespaces: dict[int, Namespace] = {}
        self.builtin: Any = None
        self.tests_for_none = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        # A finalizer would look like a call by the model.
        was_collecting = gc.isenabled()
        gc.disable()
        sys.setprofile(self.on_event)
        try:
            yield
            # Python swallows a refusal that is raised in a finalizer, and turns the profiler off.
            if sys.getprofile() is None:
                raise Untraceable("drops an object that has a finalizer")
        finally:
            sys.setprofile(None)
            if was_collecting:
                gc.enable()

    def on_event(self, frame: FrameType, event: str, builtin: Any) -> None:
        if event == "call" and frame.f_back is not None:
            by_user = id(frame.f_back.f_code) in self.entered
            if is_library(home(frame.f_globals)):
                if by_user:
                    self.check_library_call(frame)
            elif by_user or home(frame.f_back.f_globals).startswith(CALLERS):
                self.enter(frame)
        elif event.startswith("c_") and id(frame.f_code) in self.entered:
            self.builtin = builtin if event == "c_call" else None
            if event == "c_call" and not is_pure(builtin):
                raise Untraceable(f"calls {builtin.__qualname__}")

    def check_library_call(self, frame: FrameType) -> None:
        module, name = home(frame.f_globals), frame.f_code.co_name
        if module in ("enum", "types") or name in QUERIES:
            return
        # Once `torch.compile` has run, this weak reference's callback follows any module's end.
        if (module, name) == ("torch._dynamo.utils", "<lambda>"):
            return
        if name in PROBES:
            raise Untraceable(f"{PROBES[name]} a value")
        if module == "torch_lite._proxy" and self.builtin in (hasattr, getattr):
            raise Untraceable("asks which attributes a tensor has")
        if not module.startswith(TRACEABLE):
            raise Untraceable(f"calls {module}.{name}")

    def enter(self, frame: FrameType) -> None:
        code = frame.f_code
        functions = self.functions.pop(id(code), [])
        is_new = id(code) not in self.entered
        has_unknown_cells = not functions and set(code.co_freevars) - {"__class__"}
        if is_new and has_unknown_cells and id(code) not in self.nested:
            raise Untraceable(f"calls the closure {code.co_name}")
        for function in functions:
            defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
            self.require(defaults, f"a default argument of {code.co_name}")
            cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
            self.read(code, function.__globals__, cells)
        if is_new:
            self.entered[id(code)] = code
            self.read(code, frame.f_globals, {})
            self.guard_classes()

    def read(self, code: CodeType, variables: dict[str, Any], cells: dict[str, Any]) -> None:
        """Goes through all of `code`, since the profiler doesn't say which branches run."""
        self.names.update(code.co_names, (text for text in code.co_consts if type(text) is str))
        namespace = self.namespaces.setdefault(id(variables), Namespace(variables))
        instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
        for position, instruction in enumerate(instructions):
            op, name, rest = instruction.opname, instruction.argval, instructions[position + 1 :]
            self.tests_for_none |= op == "IS_OP" or op.endswith("_NONE")
            if op in REFUSED_INSTRUCTIONS:
                raise Untraceable(REFUSED_INSTRUCTIONS[op])
            if op == "IS_OP" and instructions[position - 1].opname != "LOAD_CONST":
                raise Untraceable("compares with `is`")
            if op == "STORE_DEREF" and name in code.co_freevars:
                raise Untraceable(f"sets the outer variable {name}")
            if op == "LOAD_DEREF" and name in cells:
                self.follow(self.guards.add(cells[name], "cell_contents"), name, rest)
            elif op == "LOAD_GLOBAL" and name in variables:
                self.follow(self.guards.add(namespace, name), name, rest)
            elif op == "LOAD_GLOBAL" and name == "type":
                raise Untraceable("tests the type of a value")
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                self.nested.add(id(inner))
                self.read(inner, variables, {n: cells[n] for n in inner.co_freevars if n in cells})

    def follow(self, value: Any, label: str, rest: Sequence[dis.Instruction]) -> None:
        """Guards each link of a chain such as `config.model.gain`."""
        for load in itertools.takewhile(lambda i: i.opname in ("LOAD_ATTR", "LOAD_METHOD"), rest):
            if value is MISSING or isinstance(value, (*VALUES, tuple)) or self.is_module(value):
                break
            label = f"{label}.{load.argval}"
            value = self.guards.add_stored(value, load.argval, label)
        if value is not MISSING:
            self.require(value, label)

    def require(self, value: Any, label: str) -> None:
        if not is_constant(value, self.is_module):
            raise Untraceable(f"uses {label}, which could change unnoticed")
        self.admit(value)

    def admit(self, value: Any) -> None:
        """Notes the code in a constant, which may be called later."""
        if isinstance(value, (tuple, list, set, dict)):
            for item in value.values() if isinstance(value, dict) else value:
                self.admit(item)
        elif isinstance(value, (MethodType, staticmethod, classmethod)):
            self.admit(value.__func__)
        elif isinstance(value, property):
            self.admit(value.fget)
        elif isinstance(value, FunctionType):
            known = self.functions.setdefault(id(value.__code__), [])
            if value not in known:
                known.append(value)
                self.admit(vars(value).get("__wrapped__"))
        elif isinstance(value, type) and value not in self.classes:
            self.classes.add(value)
            self.guard_classes([value])

    def guard_classes(self, classes: Sequence[type] | None = None) -> None:
        """Guards the methods and class attributes that the code so far may have read."""
        for kind in classes or list(self.classes):
            for base in kind.__mro__:
                names = {"forward"} if is_library(base.__module__) else self.names
                for name in names & vars(base).keys():
                    if (id(base), name) in self.guards.known:
                        continue
                    self.guards.add(kind, name)
                    self.guards.add(base, name)
                    value = vars(base)[name]
                    # Python's own attributes, and the fields of enums and named tuples, stay put.
                    is_fixed = name.startswith("__") or issubclass(kind, (tuple, *VALUES))
                    if is_fixed or isinstance(value, (property, staticmethod, classmethod)):
                        self.admit(value)
                    else:
                        self.require(value, f"{base.__name__}.{name}")


def is_pure(builtin: Any) -> bool:
    """Whether a C function changes nothing but the trace's own lists, or goes through its mode."""
    owner, name = getattr(builtin, "__self__", None), builtin.__name__
    if owner is builtins:
        return name in PURE_BUILTINS
    if owner is tuple or isinstance(owner, (str, int, float, tuple, list, set, frozenset, dict)):
        return True
    is_tensor_op = builtin.__qualname__.startswith("_VariableFunctionsClass.")
    return is_tensor_op or name in QUERIES or getattr(builtin, "__module__", "") in PURE_MODULES
