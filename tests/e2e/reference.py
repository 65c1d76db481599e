"""NumPy statements of rounding and attention, which share nothing with the program."""

import numpy as np


def rounded(values, dtype):
    """In one rounding, to nearest even. bf16 subnormals are not handled."""
    if dtype == "bf16":
        fraction, exponent = np.frexp(values)
        values = np.ldexp(np.rint(fraction * 256), exponent - 8)
    return values.astype(np.float16 if dtype == "fp16" else np.float32).astype(np.float32)


def attention(q, k, v, dtype, *, scale_first=False, narrow_scores=False, narrow_sum=False, gain=1.0):
    """Over [B, L, H, D], in fp32 with probabilities in `dtype`. The result is not yet rounded."""
    scale = np.float32(gain * q.shape[-1] ** -0.5)
    q, k, v = (x.transpose(0, 2, 1, 3) for x in (q, k, v))
    scores = rounded(q * scale, dtype) @ k.swapaxes(2, 3) if scale_first else q @ k.swapaxes(2, 3) * scale
    if narrow_scores:
        scores = rounded(scores, dtype)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    out = np.zeros_like(q)
    for first in range(0, k.shape[2], 16):
        out = out + rounded(weights[..., first : first + 16], dtype) @ v[:, :, first : first + 16]
        out = rounded(out, dtype) if narrow_sum else out
    return np.ascontiguousarray((out / weights.sum(-1, keepdims=True)).transpose(0, 2, 1, 3))
