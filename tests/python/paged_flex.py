"""PyTorch's own paged attention, whose page manager fills the cache and the table."""

import random

import torch
from torch.nn.attention.experimental._paged_attention import PagedAttention
from torch.nn.attention.flex_attention import create_block_mask, flex_attention


class PagedFlex:
    """Causal, with four query heads on two KV heads, and the same number of queries in each request."""

    def __init__(self, dtype, kv_lens, queries, page_size, device="cpu", attend=flex_attention):
        self.kv_lens, self.queries, self.size, self.attend = kv_lens, queries, page_size, attend
        count = sum(length // page_size + 1 for length in kv_lens) + 2
        self.pages = PagedAttention(count, page_size, len(kv_lens), device)
        random.Random(1).shuffle(self.pages.empty_pages)
        self.q = torch.randn(len(kv_lens), 4, queries, 64, dtype=dtype, device=device)
        self.k, self.v = torch.zeros(2, 1, 2, count * page_size, 64, dtype=dtype, device=device)
        for index, length in enumerate(kv_lens):
            request = torch.tensor([index], device=device)
            self.pages.reserve(request, torch.tensor([length], device=device))
            new = torch.randn(2, 1, 2, length, 64, dtype=dtype, device=device)
            self.pages.assign(request, torch.arange(length, device=device)[None], *new, self.k, self.v)

    def case(self):
        k_cache, v_cache = (each[0].unflatten(1, (-1, self.size)).transpose(0, 1) for each in (self.k, self.v))
        inputs = dict(q=self.q.transpose(1, 2).flatten(0, 1), k_cache=k_cache, v_cache=v_cache)
        lengths = dict(q_lens=[self.queries] * len(self.kv_lens), kv_lens=self.kv_lens)
        return inputs | lengths | dict(block_table=self.pages.page_table, kv_layout="HND", causal=True)

    def __call__(self, kv_lens=None, k_gain=1, v_gain=1):
        lengths = torch.tensor(kv_lens or self.kv_lens, device=self.q.device)

        def is_seen(request, head, query, key):
            return key <= query + lengths[request] - self.queries

        sizes = (len(lengths), 1, self.queries, max(self.kv_lens))
        mask = create_block_mask(is_seen, *sizes, device=self.q.device, BLOCK_SIZE=self.size)
        mask = self.pages.convert_logical_block_mask(mask, kv_len=lengths)
        out = self.attend(self.q, self.k, self.v * v_gain, block_mask=mask, scale=k_gain / 8, enable_gqa=True)
        return out.transpose(1, 2).flatten(0, 1)
