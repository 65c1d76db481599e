"""Sees the gradients of one call of attention, apart from whatever else adds to those of its arguments."""

import functools
import sys
from collections.abc import Callable
from typing import Any

_OPERANDS = ("query", "key", "value")

# Takes dout, and then dq, dk and dv; one that autograd did not make is None. The last is true in a pass that may also
# bring the gradients of an earlier pass's gradients.
OnGradients = Callable[[Any, tuple[Any, ...], bool], None]


class _Wire:
    """All that the graph holds of a tap. It holds nothing of the graph, so it is freed with it."""

    def __init__(self) -> None:
        self.dout: Any = None
        self.on_gradients: OnGradients | None = None
        self.has_second_order = False


@functools.cache
def _identity() -> Any:
    torch = sys.modules["torch"]

    def forward(context: Any, wire: _Wire, *operands: Any) -> tuple[Any, ...]:
        context.wire = wire
        context.set_materialize_grads(False)
        return tuple(each.detach() for each in operands)

    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        wire = context.wire
        dout, wire.dout = wire.dout, None
        if wire.on_gradients is not None:
            with torch.no_grad():
                wire.on_gradients(dout, gradients, wire.has_second_order)
        # Gradients are enabled here only under create_graph.
        wire.has_second_order |= torch.is_grad_enabled()
        return None, *gradients

    def jvp(context: Any, wire: None, *tangents: Any) -> tuple[Any, ...]:
        return tangents

    steps = {"forward": staticmethod(forward), "backward": staticmethod(backward), "jvp": staticmethod(jvp)}
    return type("Watched", (torch.autograd.Function,), steps)


class Tap:
    """`arguments` and `named` are for the kernel. All three gradients pass the tap, even that of a frozen operand."""

    def __init__(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        torch = sys.modules["torch"]
        self.arguments, self.named = arguments, named
        self._wire = _Wire()
        self._node: Any = None
        by_name = _OPERANDS[len(arguments) :]
        operands: list[Any] = [*arguments[: len(_OPERANDS)], *map(named.get, by_name)]
        self.is_needed = torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in operands)
        plain = all(type(each) in (torch.Tensor, torch.nn.Parameter) and not each.is_nested for each in operands)
        if not self.is_needed or not plain or torch._C._are_functorch_transforms_active():
            return
        tapped = _identity().apply(self._wire, *operands)
        self._node = tapped[0].grad_fn
        self.arguments = (*tapped[: len(arguments)], *arguments[len(_OPERANDS) :])
        self.named = named | dict(zip(by_name, tapped[len(arguments) :]))

    def connect(self, out: Any, on_gradients: OnGradients) -> None:
        if self._node is None or out.grad_fn is None:
            raise ValueError("autograd does not lead from its result to its arguments")
        wire, index = self._wire, out.output_nr
        wire.on_gradients = on_gradients
        out.grad_fn.register_prehook(lambda gradients: setattr(wire, "dout", gradients[index]))

    def steps_of(self, out: Any) -> set[str]:
        """The names of the backward steps that the call has added to the graph."""
        found: set[Any] = set()
        waiting = [out.grad_fn] if self._node is not None else []
        while waiting:
            node = waiting.pop()
            if node is not None and node not in found and node._sequence_nr() > self._node._sequence_nr():
                found.add(node)
                waiting += [each for each, _ in node.next_functions]
        return {node.name() for node in found}
