"""Right kernels in PyTorch, written from the operators' definitions."""

import torch
import torch.nn.functional as F


def sdpa(q, k, v, **options):
    return F.scaled_dot_product_attention(q, k, v, **options)


def attention(q, k, v, mask=None, sinks=None, alibi_slopes=None, **options):
    """[batch, tokens, heads, head_dim], in fp64 until the output is rounded. Returns the lse too."""
    dtype = q.dtype
    q, k, v = (each.double().transpose(1, 2) for each in (q, k, v))
    k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scale, softcap, chunk = (options.get(key) for key in ("scale", "softcap", "chunk"))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    if mask is not None:
        scores = scores + mask if mask.is_floating_point() else scores.masked_fill(mask == 0, -torch.inf)
    key, position = torch.arange(k.shape[2]), torch.arange(q.shape[2])[:, None]
    if options.get("causal_align") != "top_left":
        position = position + k.shape[2] - q.shape[2]
    if alibi_slopes is not None:
        scores = scores - alibi_slopes.double()[:, None, None] * (key - position).abs()
    left, right = options.get("window", (-1, -1))
    right = 0 if options.get("causal") else right
    hidden = (key - position > right) & (right >= 0) | (position - key > left) & (left >= 0)
    scores = scores.masked_fill(hidden | (key // chunk != position // chunk) if chunk else hidden, -torch.inf)
    lse = scores.logsumexp(-1)
    if sinks is not None:
        lse = torch.logaddexp(lse, sinks.double()[:, None])
    out = (scores - lse[..., None]).exp().nan_to_num() @ v
    return out.transpose(1, 2).to(dtype), lse.float()


def paged_attention(q, k_cache, block_table, kv_lens, v_cache=None, q_lens=None, rounds=False, **options):
    """Gathers each request's keys. With `rounds`, a code times its scale is rounded to the type of q."""
    if v_cache is None:
        v_cache = k_cache[..., : options.get("v_head_dim")]
    scales = torch.tensor(
        [options.get(key, 1.0) for key in ("k_scale", "k_scale" if options.get("v_in_k") else "v_scale")]
    )

    def gather(cache, scale, pages, length):
        by_slot = cache.float().transpose(1, 2) if options.get("kv_layout") == "HND" else cache.float()
        codes = by_slot[pages[: -(-length // by_slot.shape[1])]].flatten(0, 1)[None, :length]
        return (codes * scale).to(q.dtype) if rounds else codes.double() * scale

    outs, lses = [], []
    for queries, pages, length in zip(q.split(q_lens or 1), block_table, kv_lens):
        k, v = (gather(cache, scale, pages, length) for cache, scale in zip((k_cache, v_cache), scales))
        out, lse = attention(queries[None], k, v, **options)
        outs.append(out[0])
        lses.append(lse[0])
    return torch.cat(outs), torch.cat(lses, 1)


def through_int8(x, group=128):
    groups = x.float().unflatten(-1, (-1, group))
    scale = groups.abs().amax(-1, keepdim=True) / 127
    return ((groups / scale).round() * scale).flatten(-2)


def int8_sum(by_rank):
    return sum(map(through_int8, by_rank)).to(by_rank[0].dtype)
