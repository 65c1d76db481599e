"""Right kernels in PyTorch, written from the operators' definitions."""

import torch
import torch.nn.functional as F


def sdpa(q, k, v, **options):
    return F.scaled_dot_product_attention(q, k, v, **options)


def attention(q, k, v, mask=None, *, causal=False, scale=None, window=(-1, -1), softcap=0, lse=None):
    """[batch, tokens, heads, head_dim], in fp64 until the output is rounded. Returns the lse too."""
    dtype = q.dtype
    q, k, v = (each.double().transpose(1, 2) for each in (q, k, v))
    k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    if mask is not None:
        scores = scores + mask if mask.is_floating_point() else scores.masked_fill(mask == 0, -torch.inf)
    ahead = torch.arange(k.shape[2]) - torch.arange(q.shape[2])[:, None] - (k.shape[2] - q.shape[2])
    left, right = window[0], 0 if causal else window[1]
    scores = scores.masked_fill((ahead > right) & (right >= 0) | (-ahead > left) & (left >= 0), -torch.inf)
    out = scores.softmax(-1).nan_to_num() @ v
    return out.transpose(1, 2).to(dtype), scores.logsumexp(-1).float()


def through_int8(x, group=128):
    groups = x.float().unflatten(-1, (-1, group))
    scale = groups.abs().amax(-1, keepdim=True) / 127
    return ((groups / scale).round() * scale).flatten(-2)


def int8_sum(by_rank):
    return sum(map(through_int8, by_rank)).to(by_rank[0].dtype)
