"""Sees each call of PyTorch's attention, and the module that makes it, without changing which kernel runs."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from ._tap import Tap

_OUTSIDE = "(outside any module)"

# Inference mode skips the keys of autograd.
_DISPATCH_KEYS = ("AutogradCPU", "AutogradCUDA", "CPU", "CUDA")

_only_one = threading.Lock()


class Listener(Protocol):
    backward: bool

    def hear(self, layer: str, out: Any, arguments: tuple[Any, ...], named: dict[str, Any], tap: Tap | None) -> None:
        ...

    def miss(self, layer: str, reason: str) -> None:
        ...


def in_backward_pass() -> bool:
    return bool(importlib.import_module("torch")._C._current_graph_task_id() != -1)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.modules: list[Any] = []  # whose forward has begun, the outermost first
        self.names: dict[int, str] = {}  # of the outermost one's modules
        self.in_call = False

    def layer(self) -> str:
        if not self.modules:
            return _OUTSIDE
        self.names = self.names or {id(module): name for name, module in self.modules[0].named_modules()}
        return self.names.get(id(self.modules[-1])) or type(self.modules[-1]).__name__


class _Interceptor:
    """PyTorch's own kernel is heard in the dispatcher, since other code tests its function's identity.

    A kernel that stands in its place, in torch.nn.functional or as a function mode, is heard around the whole of it.
    """

    def __init__(self, listener: Listener) -> None:
        self._torch = importlib.import_module("torch")
        self._functional = self._torch.nn.functional
        self._builtin = self._torch._C._nn.scaled_dot_product_attention
        self._listener: Listener | None = listener
        self._thread = _Thread()
        self._wrapped: dict[Any, Any] = {}  # for each of our wrappers, the function that it replaced

    def start(self, undo: contextlib.ExitStack) -> None:
        torch, hooks = self._torch, self._torch.nn.modules.module
        undo.callback(self._stop)
        undo.enter_context(hooks.register_module_forward_pre_hook(self._enter))
        undo.enter_context(hooks.register_module_forward_hook(self._leave, always_call=True))
        library = torch.library.Library("aten", "IMPL")
        undo.callback(library._destroy)
        composite = torch.ops.aten.scaled_dot_product_attention.default.decompose
        for key in _DISPATCH_KEYS:
            library.impl("scaled_dot_product_attention", self._heard(composite, is_foreign=False), key)
        self._wrap_replacement()
        # A mode turns PyTorch's fused layers off, so ours is added only on top of another.
        if torch.overrides.has_torch_function((torch.empty(0),)):
            undo.enter_context(self._mode())

    def _stop(self) -> None:
        self._listener = None  # a wrapper may outlive the watch, in a name that was bound meanwhile
        installed = self._functional.scaled_dot_product_attention
        self._functional.scaled_dot_product_attention = self._wrapped.get(installed, installed)

    def _has_unheard_replacement(self) -> bool:
        installed = self._functional.scaled_dot_product_attention
        return installed is not self._builtin and installed not in self._wrapped

    def _wrap_replacement(self) -> None:
        if self._has_unheard_replacement():
            installed = self._functional.scaled_dot_product_attention
            self._functional.scaled_dot_product_attention = wrapper = self._heard(installed, is_foreign=True)
            self._wrapped[wrapper] = installed

    def _mode(self) -> Any:
        heard = self._heard(self._builtin, is_foreign=True)

        def handle(_: Any, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
            plain = function is self._builtin and set(types) <= {self._torch.Tensor}
            return (heard if plain else function)(*arguments, **(named or {}))

        return type("Hearing", (self._torch.overrides.TorchFunctionMode,), {"__torch_function__": handle})()

    def _enter(self, module: Any, arguments: Any) -> None:
        if self._torch.compiler.is_compiling():
            return
        self._wrap_replacement()
        # A checkpointed part of a model that is run again keeps its names.
        if not self._thread.modules and not in_backward_pass():
            self._thread.names = {}
        self._thread.modules.append(module)

    def _leave(self, module: Any, arguments: Any, result: Any) -> None:
        if not self._torch.compiler.is_compiling() and self._thread.modules and self._thread.modules[-1] is module:
            self._thread.modules.pop()

    def _heard(self, kernel: Callable[..., Any], is_foreign: bool) -> Callable[..., Any]:
        torch, thread = self._torch, self._thread

        def kept(value: Any) -> Any:
            """Another's kernel may overwrite its arguments."""
            return value.detach().clone() if is_foreign and type(value) is torch.Tensor else value

        @functools.wraps(kernel)
        def call(*arguments: Any, **named: Any) -> Any:
            listener = self._listener
            if torch.compiler.is_compiling() or listener is None or thread.in_call:
                return kernel(*arguments, **named)
            before = tuple(map(kept, arguments)), {name: kept(value) for name, value in named.items()}
            thread.in_call = True
            try:
                tap = Tap(arguments, named) if listener.backward else None
                out = kernel(*tap.arguments, **tap.named) if tap else kernel(*arguments, **named)
                if self._has_unheard_replacement():
                    listener.miss(thread.layer(), "the function was replaced inside the block; replace it before")
                    return out
                with torch.no_grad():
                    listener.hear(thread.layer(), out, *before, tap)
                return out
            finally:
                thread.in_call = False

        return call


@contextlib.contextmanager
def intercepting(listener: Listener) -> Iterator[None]:
    if not _only_one.acquire(blocking=False):
        raise RuntimeError("another watch() has not ended")
    with contextlib.ExitStack() as undo:
        undo.callback(_only_one.release)
        _Interceptor(listener).start(undo)
        yield
