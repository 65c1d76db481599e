"""A call of PyTorch's scaled_dot_product_attention, as a case of attention or of attention_backward."""

import sys
from dataclasses import dataclass, replace
from typing import Any

from ._golden import golden
from ._report import Report

# PyTorch's backward kernels that round more than the default allows, by their names in the graph.
_KNOWN_BACKWARD = {
    "ScaledDotProductFlashAttentionForCpuBackward0": "pytorch-cpu-flash",
    "ScaledDotProductFlashAttentionBackward0": "pytorch-flash",
}


def _with_four_axes(tensor: Any, leading: tuple[int, ...], heads: int | None = None) -> Any:
    """[batch, heads, rows, columns], with all the axes before the heads as one."""
    tensor = tensor[(None,) * (len(leading) + 3 - tensor.dim())]
    return tensor.expand(*leading, heads or -1, -1, -1).reshape(-1, heads or tensor.shape[-3], *tensor.shape[-2:])


def _mask_of(mask: Any, leading: tuple[int, ...]) -> Any:
    """An axis that was only expanded is not copied."""
    mask = mask[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in mask.stride())]
    return mask if len(leading) <= 1 else _with_four_axes(mask, leading)


@dataclass(frozen=True)
class Call:
    arguments: dict[str, Any]  # of `golden`
    leading: tuple[int, ...]
    broadcast: list[str]  # the operands that stand for several

    def with_own_mask(self) -> "Call":
        """Autograd does not notice if a boolean mask is changed before the backward pass."""
        mask = self.arguments["mask"]
        return self if mask is None else replace(self, arguments=self.arguments | {"mask": mask.clone()})

    def judge(self, name: str, options: dict[str, Any], out: Any) -> Report:
        return golden("attention", name=name, **self.arguments, **options).check(_with_four_axes(out, self.leading))

    def judge_gradients(
        self, name: str, options: dict[str, Any], steps: set[str], dout: Any, gradients: tuple[Any, ...]
    ) -> Report:
        """`steps` name the backward pass. Without a declared arithmetic, a known kernel among them gets its own."""
        if self.broadcast:
            raise ValueError(f"{self.broadcast[0]} is broadcast, so its gradient is a further sum")
        for missing, tensor in zip(("dout", "dq", "dk", "dv"), (dout, *gradients)):
            if tensor is None:
                raise ValueError(f"autograd did not pass on {missing}")
        known = [like for step, like in _KNOWN_BACKWARD.items() if step in steps and options["arithmetic"] is None]
        options = options | ({"arithmetic": {"like": known[0]}} if known else {})
        dout = _with_four_axes(dout, self.leading)
        made = golden("attention_backward", name=name, dout=dout, **self.arguments, **options)
        report = made.check(*(_with_four_axes(each, self.leading) for each in gradients))
        return replace(report, notes=report.notes + [f"it was judged as like = '{like}'" for like in known[:1]])


def read_call(
    out: Any,
    /,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Call:
    """Takes the call's own arguments after its result. Raises ValueError or TypeError if it cannot be judged."""
    torch = sys.modules["torch"]
    if dropout_p > 0:
        raise ValueError(f"dropout_p is {dropout_p}, and its random choices are not known")
    for each in (query, key, value, attn_mask):
        if each is not None and (type(each) not in (torch.Tensor, torch.nn.Parameter) or each.is_nested):
            raise TypeError(f"an argument is a {'nested tensor' if each.is_nested else type(each).__name__}")
    autocast = torch.is_autocast_enabled(query.device.type) and query.dtype != torch.float64
    dtype = torch.get_autocast_dtype(query.device.type) if autocast else query.dtype
    if dtype not in (torch.bfloat16, torch.float16, torch.float32):
        raise TypeError(f"the query is {dtype}, and not bf16, fp16 or fp32")
    shared = [(*each.shape[:-3], 1) if enable_gqa else each.shape[:-2] for each in (key, value)]
    shape = (*torch.broadcast_shapes(query.shape[:-2], *shared), query.shape[-2], value.shape[-1])
    if tuple(out.shape) != shape:
        raise ValueError(f"the result has the shape {list(out.shape)}, and should have {list(shape)}")
    leading, heads = shape[:-3], shape[-3] if len(shape) > 2 else 1
    k, v = (_with_four_axes(each.to(dtype), leading) for each in (key, value))
    if k.shape[1] != v.shape[1]:
        k, v = (each.repeat_interleave(heads // each.shape[1], 1) for each in (k, v))
    q = _with_four_axes(query.to(dtype), leading, heads)
    mask = None if attn_mask is None else _mask_of(attn_mask, leading)
    if mask is not None and mask.is_floating_point() and autocast:
        mask = mask.to(dtype)
    keys = {"causal": is_causal, "causal_align": "top_left", "scale": scale, "axes": "bhsd"}
    pairs = {"q": (q, query), "k": (k, key), "v": (v, value)}
    operands = {name: own.detach() for name, (own, _) in pairs.items()}
    broadcast = [name for name, (own, given) in pairs.items() if own.numel() != given.numel()]
    return Call(operands | keys | {"mask": None if mask is None else mask.detach()}, leading, broadcast)
