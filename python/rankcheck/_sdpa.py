"""A call of PyTorch's scaled_dot_product_attention, as a case of the attention operator."""

import sys
from typing import Any

from ._golden import golden
from ._report import Report


def _with_four_axes(tensor: Any, leading: tuple[int, ...], heads: int | None = None) -> Any:
    """[batch, heads, rows, columns], with all the axes before the heads as one."""
    tensor = tensor[(None,) * (len(leading) + 3 - tensor.dim())]
    return tensor.expand(*leading, heads or -1, -1, -1).reshape(-1, heads or tensor.shape[-3], *tensor.shape[-2:])


def _mask_of(mask: Any, leading: tuple[int, ...]) -> Any:
    """An axis that was only expanded is not copied."""
    mask = mask[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in mask.stride())]
    return mask if len(leading) <= 1 else _with_four_axes(mask, leading)


def judge_call(
    name: str,
    options: dict[str, Any],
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
) -> Report:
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
    keys = {"causal": is_causal, "causal_align": "top_left", "scale": scale, "axes": "bhsd", **options}
    made = golden("attention", name=name, q=q, k=k, v=v, mask=mask, **keys)
    return made.check(_with_four_axes(out, leading))
