"""Sees each call of PyTorch's attention, and the module that makes it, without changing which kernel runs."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

# Is given the layer's name, the result, and the arguments of the call.
Listener = Callable[[str, Any, tuple[Any, ...], dict[str, Any]], None]

_OUTSIDE = "(outside any module)"

# Inference mode skips the keys of autograd.
_DISPATCH_KEYS = ("AutogradCPU", "AutogradCUDA", "CPU", "CUDA")

_only_one = threading.Lock()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.modules: list[Any] = []  # whose forward has begun, the outermost first
        self.names: dict[int, str] = {}  # of the outermost one's modules
        self.in_call = False

    def enter(self, module: Any, arguments: Any) -> None:
        if not self.modules:
            self.names = {}
        self.modules.append(module)

    def leave(self, module: Any, arguments: Any, result: Any) -> None:
        if self.modules and self.modules[-1] is module:
            self.modules.pop()

    def layer(self) -> str:
        if not self.modules:
            return _OUTSIDE
        self.names = self.names or {id(module): name for name, module in self.modules[0].named_modules()}
        return self.names.get(id(self.modules[-1])) or type(self.modules[-1]).__name__


@contextlib.contextmanager
def intercepting(listener: Listener) -> Iterator[None]:
    """The function in torch.nn.functional is wrapped, so a kernel that was put in its place is judged as a whole.

    The dispatcher's entry is wrapped too, for code that has imported the function by name, and for C++.
    """
    torch = importlib.import_module("torch")
    functional, hooks = torch.nn.functional, torch.nn.modules.module
    thread = _Thread()

    def heard(kernel: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(kernel)
        def call(*arguments: Any, **named: Any) -> Any:
            if not active or thread.in_call or torch.compiler.is_compiling():
                return kernel(*arguments, **named)
            thread.in_call = True
            try:
                out = kernel(*arguments, **named)
                with torch.no_grad():
                    listener(thread.layer(), out, arguments, named)
            finally:
                thread.in_call = False
            return out

        return call

    if not _only_one.acquire(blocking=False):
        raise RuntimeError("another watch() has not ended")
    active = True  # a wrapper may outlive the watch, in a name that was imported meanwhile
    with contextlib.ExitStack() as undo:
        undo.callback(_only_one.release)
        undo.enter_context(hooks.register_module_forward_pre_hook(thread.enter))
        undo.enter_context(hooks.register_module_forward_hook(thread.leave, always_call=True))
        library = torch.library.Library("aten", "IMPL")
        undo.callback(library._destroy)
        composite = torch.ops.aten.scaled_dot_product_attention.default.decompose
        for key in _DISPATCH_KEYS:
            library.impl("scaled_dot_product_attention", heard(composite), key)
        installed = functional.scaled_dot_product_attention
        functional.scaled_dot_product_attention = wrapper = heard(installed)
        try:
            yield
        finally:
            active = False
            if functional.scaled_dot_product_attention is wrapper:
                functional.scaled_dot_product_attention = installed
