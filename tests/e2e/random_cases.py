"""Draws cases of every operator, with shapes around tile edges and every kind of data."""

import random

DATA = [
    "normal",
    "uniform",
    "outliers",
    "tiny",
    "huge",
    "zero_groups",
    "position",
    "peaked",
    "offset_scores",
    "near_equal",
    "subnormal",
    "constant",
    "repeated",
    "offset_values",
    "wide_range",
]
SCHEDULES = ["alltoall", "pairwise", "roundrobin"]
FORWARD = [
    "quant_allreduce",
    "attention",
    "ulysses_attention",
    "attention",
    "cdist",
    "paged_attention",
    "quant_allreduce",
    "ulysses_exchange",
    "paged_attention",
]
TRAINING = ["ring_attention", "attention_backward", "ring_backward", "attention_backward", "ulysses_backward"]
COLLECTIVES = ["any_allreduce", "quant_reduce_scatter", "quant_allgather", "allreduce_rmsnorm", "any_allreduce"]
FLOATS = ["fp8_e4m3", "fp8_e5m2", "fp8_e4m3fnuz", "fp8_e5m2fnuz", "fp6_e2m3", "fp6_e3m2", "fp4_e2m1"]
OPERATORS = {
    "any_allreduce": "quant_allreduce",
    "ring_backward": "ring_attention",
    "ulysses_backward": "ulysses_attention",
}


class Drawer(random.Random):
    def size(self, most):
        edge = self.choice([1, 2, 8, 16, 32, 64, 128]) + self.choice([-1, 0, 0, 1])
        return min(most, max(1, self.choice([edge, self.randint(1, most)])))

    def sometimes(self, chance, **keys):
        return keys if self.random() < chance else {}

    def heads(self):
        kv_heads = self.randint(1, 3)
        return {
            "heads": kv_heads * self.randint(1, 3),
            "kv_heads": kv_heads,
            "causal": self.random() < 0.5,
            "head_dim": self.choice([self.size(256), 8 * self.randint(1, 16), 64, 128]),
            **self.sometimes(0.2, scale=self.choice([0, -0.1, 0.02, 0.25])),
        }

    def shards(self, ranks):
        return {"shards": [self.size(20) for _ in range(ranks)], "schedule": self.choice(SCHEDULES)}

    def quant_allreduce(self, _):
        kind = self.choice(["int8", "int4", "fp8_e4m3", "fp8_e5m2", "fp4_e2m1", "hifloat8", "none"])
        prequantized = kind == "hifloat8" or (kind != "none" and self.random() < 0.2)
        algorithms = ["oneshot"] if prequantized or kind == "none" else ["oneshot", "twoshot", "ring"]
        return {
            "bs": self.size(9),
            "hidden": self.choice([self.size(700), 32 * self.size(20)]),
            "group": self.size(300),
            "format": kind,
            "prequantized": prequantized,
            "algorithm": self.choice(algorithms),
            **self.sometimes(0.5 * kind.startswith("fp"), scale_type="e8m0"),
        }

    def codec(self):
        kind = self.choice(["plain", "plain", "mx", "nvfp4", "float", "integer", "integer"])
        if kind == "plain":
            return {"format": self.choice(["bf16", "bf16", "fp16", "none"])}
        keys = self.sometimes(0.3, chunks=self.size(5)) | {"group": self.choice([16, 32, self.size(300)])}
        order = self.sometimes(0.7, scale_order=self.choice(["divide", "reciprocal", "multiplier"]))
        if kind == "mx":
            rule = self.choice(["floor", "rceil", "even", "ceil"])
            return keys | {"format": self.choice(FLOATS), "scale_type": "e8m0", "scale_rounding": rule}
        if kind == "nvfp4":
            return keys | order | {"format": "fp4_e2m1", "scale_type": "e4m3"}
        keys |= order | self.sometimes(0.4, scale_type=self.choice(["fp16", "bf16"]))
        if kind == "float":
            keys |= {"format": self.choice(FLOATS)} | self.sometimes(0.2, scale_divisor=self.choice([4, 5.5]))
        else:
            bits = self.choice([4, 8])
            keys |= {"format": f"int{bits}"} | self.sometimes(0.5, ties=self.choice(["away", "up"]))
            keys |= self.sometimes(0.5, scale_divisor=self.choice([1, -1]) * 2 ** (bits - 1))
        if keys.get("scale_divisor", 1) > 0 and self.random() < 0.4:
            keys |= self.sometimes(0.5, least_amax=self.choice([1e-12, 1e-4]))
            keys |= {"scale_scope": self.choice(["tensor", "ranks"])}
            del keys["group"]
        return keys

    def matrix(self):
        return {"bs": self.size(20), "hidden": self.choice([self.size(700), 32 * self.size(20)])} | self.codec()

    def any_allreduce(self, _):
        keys = self.matrix() | self.sometimes(0.3, reduce="avg")
        if keys["format"] in ("bf16", "fp16", "none"):
            return keys
        has_ring = not {"chunks", "scale_scope"} & keys.keys() and keys.get("scale_type") != "e4m3"
        return keys | {"algorithm": self.choice(["oneshot", "twoshot"] + ["ring"] * has_ring)}

    def quant_allgather(self, ranks):
        keys = self.matrix()
        shares = [self.size(5), *(self.choice([0, self.size(5)]) for _ in range(ranks - 1))]
        self.shuffle(shares)
        return keys | self.sometimes(0.3, shares=shares, bs=sum(shares))

    def quant_reduce_scatter(self, ranks):
        return self.quant_allgather(ranks) | self.sometimes(0.3, reduce="avg")

    def allreduce_rmsnorm(self, ranks):
        return self.any_allreduce(ranks) | self.sometimes(0.3, weight_offset=1) | self.sometimes(0.3, eps=1e-5)

    def ulysses_exchange(self, ranks):
        return self.shards(ranks) | {"heads": self.size(12), "head_dim": self.size(70)}

    def ulysses_attention(self, ranks):
        text = self.choice([0, self.size(12)])
        return (
            self.shards(ranks)
            | self.heads()
            | {
                "text_len": text,
                "text_valid": self.randint(0, text),
                "text_first": self.random() < 0.5,
                "exchange_format": self.choice(["none", "none", "fp8_e4m3", "fp8_e5m2", "int8"]),
            }
        )

    def gradients(self):
        return self.sometimes(0.5, deterministic=True) | self.sometimes(0.1, sample_rows=self.size(20))

    def ulysses_backward(self, ranks):
        return self.ulysses_attention(ranks) | {"exchange_format": "none", "backward": True} | self.gradients()

    def ring_attention(self, ranks):
        degree = self.choice([each for each in range(1, ranks + 1) if ranks % each == 0] + [1])
        layout = self.choice(["contiguous", "zigzag", "striped", "transformer_engine"])
        keys = self.heads() | {"layout": layout, "ulysses_degree": degree, "schedule": self.choice(SCHEDULES)}
        if layout == "contiguous":
            keys |= self.shards(ranks)
        else:
            extra = self.randrange(ranks) if layout == "striped" else 0
            keys["seq_len"] = 2 * ranks * self.size(max(8, 100 // ranks)) + extra
        keys |= self.sometimes(0.2, softcap=self.choice([1.5, 50])) | self.sometimes(0.15, batch=2)
        keys |= self.sometimes(0.3, window=[self.choice([-1, 0, self.size(90)]) for _ in range(2)])
        keys |= self.sometimes(0.15, v_head_dim=self.choice([self.size(200), 8 * self.randint(1, 16)]))
        return keys | self.sometimes(0.6, lse=True, **self.sometimes(0.3, lse_base=2))

    def ring_backward(self, ranks):
        keys = {key: value for key, value in self.ring_attention(ranks).items() if not key.startswith("lse")}
        return keys | {"backward": True} | self.gradients()

    def attention_backward(self, ranks):
        keys = self.attention(ranks)
        if "steps" in keys:
            keys |= {"q_len": self.size(300), "kv_len": self.size(100)}
        return {key: keys[key] for key in keys if key not in ("steps", "lse", "lse_sinks")} | self.gradients()

    def steps(self):
        length, steps = 0, []
        for _ in range(self.randint(1, 5)):
            remove = self.choice([0, self.randint(0, length)])
            cuts = sorted(self.sample(range(remove + 1), 2 * min((remove + 1) // 2, self.randint(0, 2))))
            keep = [[begin, end - begin] for begin, end in zip(cuts[::2], cuts[1::2])]
            steps.append(
                {"remove": remove, "keep": keep, "append": self.choice([1, self.size(70)] + [0] * bool(steps))}
            )
            length += steps[-1]["append"] + sum(count for _, count in keep) - remove
        return steps

    def scores(self):
        keys = self.heads() | self.sometimes(0.2, softcap=self.choice([1.5, 50]))
        keys |= self.sometimes(0.25, window=[self.choice([-1, 0, self.size(90)]) for _ in range(2)])
        keys |= self.sometimes(
            0.6, lse=True, **self.sometimes(0.3, lse_base=2, lse_empty=self.choice([0, float("inf")]))
        )
        keys |= self.sometimes(0.3 * ("lse" in keys), lse_sinks=False)
        keys |= self.sometimes(0.2, sinks=True) | self.sometimes(0.2, alibi_slopes=True)
        keys |= self.sometimes(0.15, chunk=self.size(90)) | self.sometimes(0.03, head_dim=self.randint(257, 576))
        return keys | self.sometimes(0.25, v_head_dim=self.choice([self.size(576), 8 * self.randint(1, 16)]))

    def paged_attention(self, _):
        keys = self.scores() | self.sometimes(0.15, causal_align="top_left") | self.sometimes(0.5, kv_layout="HND")
        keys |= self.sometimes(0.15, heads=keys["kv_heads"] * self.randint(4, 20))
        others = [
            (self.choice([0, 1, 1, self.size(20)]), self.choice([0, self.size(150), self.size(150)])) for _ in "abc"
        ]
        first = (
            (self.randint(1, 4), self.randint(512, 1100)) if self.random() < 0.2 else (self.size(30), self.size(200))
        )
        requests = [first, *others[: self.randint(0, 3)]]
        self.shuffle(requests)
        keys["q_lens"], keys["kv_lens"] = map(list, zip(*requests))
        keys |= {"page_size": self.choice([1, 16, 16, self.size(70)])} | self.sometimes(0.2, shared_pages=self.size(3))
        keys |= self.sometimes(0.2, v_in_k=True, v_head_dim=self.choice([keys["head_dim"], -(-keys["head_dim"] // 2)]))
        keys |= self.sometimes(0.1, first_page=self.size(50))
        keys |= self.sometimes(0.3 * (len(requests) > 1), batch_invariant=True)
        scales = {key: self.choice([1, self.uniform(0.005, 0.1)]) for key in ("k_scale", "v_scale")}
        return keys | self.sometimes(0.35, kv_format=self.choice(["fp8_e4m3", "fp8_e5m2"]), **scales)

    def attention(self, _):
        keys = self.scores() | {"batch": self.randint(1, 2)}
        form = self.random()
        if form < 0.15:
            return keys | {"steps": self.steps()}
        keys |= self.sometimes(0.3, axes="bhsd") | self.sometimes(0.25, causal_align="top_left")
        if form < 0.2:
            return keys | {"batch": 1, "heads": 1, "kv_heads": 1, "q_len": self.choice([1, 5]), "kv_len": 16384}
        q_len = self.size(100)
        if form < 0.35:
            kv_len = q_len
            keys["cu_seqlens"] = [0, *sorted(self.randint(0, q_len) for _ in range(self.randint(0, 3))), q_len]
            if self.random() < 0.5:
                kv_len = self.size(200)
                keys["cu_seqlens_k"] = [0, *sorted(self.randint(0, kv_len) for _ in keys["cu_seqlens"][2:]), kv_len]
        else:
            kv_len = self.size(400)
        shape = [self.choice([1, extent, extent]) for extent in (keys["batch"], keys["heads"], q_len, kv_len)]
        return (
            keys
            | {"q_len": q_len, "kv_len": kv_len}
            | self.sometimes(0.3, mask=self.choice(["float", "int", "bool"]), mask_shape=shape[self.randint(0, 3) :])
        )

    def cdist(self, _):
        m, dim = self.size(30), self.size(200)
        return {
            "m": m,
            "n": self.size(30),
            "dim": dim,
            "p": self.choice([0, 1, 2, 2, float("inf"), 1.5, 3, 40] + [0.5] * (dim < 12)),
            **self.sometimes(0.3, x1_stride=self.choice([[1, m + 1], [2 * dim + 3, 2]])),
        }

    def cases(self, count, ranks, kinds=FORWARD):
        return [
            {
                "name": f"{kind}-{index}",
                "op": OPERATORS.get(kind, kind),
                "dtype": self.choice(["bf16", "fp16", "fp32"]),
                "data": self.choice(DATA),
                **getattr(self, kind)(ranks),
            }
            for index, kind in zip(range(count), kinds * count)
        ]
