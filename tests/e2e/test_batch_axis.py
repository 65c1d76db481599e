"""The batch axis of both Ulysses operators."""

import numpy as np
import pytest

EXCHANGE = {"name": "a", "op": "ulysses_exchange", "batch": 3, "seq_len": 7, "heads": 4, "head_dim": 4}
ATTENTION = EXCHANGE | {"op": "ulysses_attention", "batch": 2, "seq_len": 40, "kv_heads": 2, "head_dim": 16}


def joined(run, name, ranks):
    return np.concatenate([run.dataset("a", rank, name) for rank in range(ranks)], axis=1)


def attention(q, k, v):
    k, v = (each.repeat(2, axis=2).astype("f8") for each in (k, v))
    weights = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) / 4)
    return np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v).reshape(*q.shape[:2], -1)


def test_each_entry_is_exchanged_by_itself_and_has_data_of_its_own(rc, backend):
    run = rc.on(backend, "run", rc.cases(EXCHANGE | {"data": "position"}), ranks=3).expect(0)
    x = joined(run, "/inputs/x", 3)
    assert x.shape == (3, 7, 4, 4) and not np.any(x[0] == x[1])
    for rank, heads in enumerate([np.s_[:2], np.s_[2:3], np.s_[3:]]):
        assert np.array_equal(run.dataset("a", rank, "/actual/out"), x[:, :, heads])


@pytest.mark.parametrize("keys", [{}, {"distinct_queries": 5}, {"sample_rows": 12}])
def test_attention_is_that_of_each_whole_sequence(rc, keys):
    goldens = rc("golden", rc.cases(ATTENTION | keys), "--ranks", 3, "--export", "npy", ranks=2).expect(0)
    q, k, v = (np.concatenate([np.load(goldens.out / f"a/{x}_{rank}.npy") for rank in range(3)], 1) for x in "qkv")
    right = attention(q, k, v)
    for scale, status in ((1, 0), (1.05, 1)):
        out = right * np.array([1, scale])[:, None, None]
        for rank, own in enumerate(np.split(out, [14, 27], axis=1)):
            np.save(rc.folder / f"out_{rank}.npy", own)
        run = rc("compare", goldens.out / "a", "out_{rank}.npy").expect(status)
    assert "a wrong gain" in run.stdout and "only in batch 1" in run.stdout
    rc.on("cpu", "run", rc.cases(ATTENTION | keys), "--goldens", goldens.out, ranks=3).expect(0)


def test_a_fault_names_its_rank(rc, backend):
    cases = rc.cases(ATTENTION | {"text_len": 3, "exchange_format": "fp8", "causal": True})
    rc.on(backend, "run", cases, ranks=3).expect(0)
    run = rc.on(backend, "run", cases, "--inject", "causal-off-by-one@1", ranks=3).expect(1)
    assert run.summary["suspect_ranks"] == [1]


def test_files_bring_their_batch_and_an_exchange_that_mixes_entries_fails(rc):
    x = np.arange(2 * 2 * 3 * 2 * 4, dtype="f4").reshape(2, 2, 3, 2, 4)  # rank, batch, token, head, channel
    case = {"name": "a", "op": "ulysses_exchange", "dtype": "fp32", "inputs": {"x": "x_{rank}.npy"}}
    for rank in range(2):
        np.save(rc.folder / f"x_{rank}.npy", x[rank])
        np.save(rc.folder / f"right_{rank}.npy", np.concatenate(x, axis=1)[:, :, rank : rank + 1])
        # What arrives is [rank, batch, ...], and is taken for [batch, rank, ...].
        np.save(rc.folder / f"mixed_{rank}.npy", x[:, :, :, rank].reshape(2, 6, 1, 4))
    goldens = rc("golden", rc.cases(case)).expect(0).out
    rc("compare", goldens / "a", "right_{rank}.npy").expect(0)
    rc("compare", goldens / "a", "mixed_{rank}.npy").expect(1)
    rc("golden", rc.cases(case | {"batch": 3})).refused("batch is 3, but the inputs make it 2")
    np.save(rc.folder / "x_1.npy", x[1, :1])
    rc("golden", rc.cases(case)).refused("x_1.npy has shape [1, 3, 2, 4], but this case needs [2, 3, 2, 4]")
    np.save(rc.folder / "x_0.npy", x[0, 0])
    rc("golden", rc.cases(case | {"batch": 2})).refused("must be [batch, tokens, heads, head_dim]")
