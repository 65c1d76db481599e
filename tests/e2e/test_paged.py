"""paged_attention: its files, its kernels, its faults, plugins and batch invariance."""

import h5py
import numpy as np
import pytest

from harness import BUILD, ROOT

PLUGIN = BUILD / "plugins" / "paged_attention_cpu.so"
MIXED = {"name": "a", "op": "paged_attention", "heads": 4, "kv_heads": 2, "head_dim": 32, "causal": True}
MIXED |= {"q_lens": [1, 11, 2], "kv_lens": [80, 48, 21]}
FP8 = {"kv_format": "fp8_e4m3", "k_scale": 0.02, "v_scale": 0.03}


class Files:
    """Two requests of 6 and 3 keys, in pages of 4. Page 1 is unused, and so are the last slots of pages 0 and 2."""

    def __init__(self, rc):
        self.rc = rc
        draw = np.random.default_rng(1)
        self.q = draw.standard_normal((3, 2, 8)).astype("f2")
        self.k_cache, self.v_cache = draw.integers(-8, 8, (2, 4, 4, 1, 8)).astype("f2") / 4
        for cache in (self.k_cache, self.v_cache):
            cache[1], cache[0, 2:], cache[2, 3:] = np.nan, np.inf, np.nan
        self.block_table = np.array([[3, 0, 99], [2, -7, 1]])

    def case(self, **keys):
        inputs = {name: f"{name}.npy" for name in ("q", "k_cache", "v_cache", "block_table") if hasattr(self, name)}
        for name, path in inputs.items():
            np.save(self.rc.folder / path, getattr(self, name))
        given = {"name": "a", "op": "paged_attention", "dtype": "fp16", "q_lens": [1, 2], "kv_lens": [6, 3]} | keys
        return self.rc.cases({key: value for key, value in given.items() if value is not None} | {"inputs": inputs})

    def answer(self, k_scale=1, v_scale=1):
        rows = []
        for q, pages, length in ((self.q[:1], [3, 0], 6), (self.q[1:], [2], 3)):
            k, v = (cache[pages].reshape(-1, 8)[:length].astype("f8") for cache in (self.k_cache, self.v_cache))
            weights = np.exp(q @ k.T * float(np.float32(k_scale)) / np.sqrt(8))
            rows.append(weights / weights.sum(-1, keepdims=True) @ v * float(np.float32(v_scale)))
        return np.concatenate(rows)


@pytest.mark.sanitized
@pytest.mark.parametrize("scales", [{}, {"k_scale": 0.3, "v_scale": 1.7}])
def test_the_golden_reads_only_the_slots_and_entries_in_use(rc, backend, scales):
    files = Files(rc)
    run = rc.on(backend, "run", files.case(**scales, kv_format="fp8_e5m2" if scales else None)).expect(0)
    np.testing.assert_allclose(run.dataset("a", 0, "/golden/out"), files.answer(**scales), rtol=1e-12)
    assert "warning" not in run.stderr


@pytest.mark.parametrize(
    "name, place, value, keys, message",
    [
        ("block_table", (0, 1), 4, {}, "gives request 0 the page 4 at [0, 1], but the cache has pages 0 to 3"),
        ("block_table", (1, 0), -1, {}, "gives request 1 the page -1 at [1, 0]"),
        ("block_table", (1, 0), 2**32 + 2, {}, "gives request 1 the page 4294967298"),
        ("k_cache", (0, 1, 0, 5), np.nan, {}, "holds nan at [0, 1, 0, 5], in key 5 of request 0 (page 0, slot 1)"),
        ("v_cache", (2, 2, 0, 0), np.inf, {}, "in key 2 of request 1 (page 2, slot 2), but inputs must be finite"),
        ("k_cache", (3, 0, 0, 0), 1.01, FP8, "key 0 of request 0 (page 3, slot 0), which is not a value of fp8_e4m3"),
        ("q", (2, 1, 0), np.nan, {}, "holds nan at [2, 1, 0]"),
    ],
)
def test_a_bad_value_is_refused_with_its_request_and_place(rc, name, place, value, keys, message):
    files = Files(rc)
    getattr(files, name)[place] = value
    rc.on("cpu", "run", files.case(**keys)).refused(message)


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"kv_lens": [6, 13]}, "request 1 has 13 keys, but its row of block_table has 3 pages of 4 slots"),
        ({"kv_lens": [7, 3]}, "in key 6 of request 0 (page 0, slot 2)"),
        ({"kv_lens": None}, "kv_lens is missing"),
        ({"kv_lens": [6, 3, 1], "q_lens": None}, "kv_lens has 3 requests, but block_table has 2 rows"),
        ({"q_lens": [1, 1, 1]}, "q_lens has 3 requests, but kv_lens has 2"),
        ({"q_lens": None}, "q has 3 tokens, but q_lens, which is 1 for each request by default, adds up to 2"),
        ({"q_lens": [0, 0]}, "q_lens adds up to 0"),
        ({"kv_lens": [2**31 - 1] * 2}, "kv_lens adds up to 4294967294"),
        ({"k_scale": 0.5}, "k_scale is given, but the cache is not quantized"),
        (FP8 | {"v_scale": 0}, "v_scale must be from 1e-12 to 1e12"),
        ({"kv_format": "int8"}, "unknown kv_format 'int8'"),
        ({"v_in_k": True}, "the inputs have v_cache, but v_in_k takes the values from k_cache"),
        ({"kv_layout": "HND"}, 'k_cache has 4 KV heads, which do not divide the 2 of q; is kv_layout "NHD"?'),
        ({"page_size": 16}, "page_size is 16, but the inputs make it 4"),
        ({"shared_pages": 1}, "block_table comes from a file"),
    ],
)
def test_bad_keys_are_refused(rc, keys, message):
    rc.on("cpu", "run", Files(rc).case(**keys)).refused(message)


def test_a_cache_that_is_missing_or_of_raw_bytes_is_refused(rc):
    files = Files(rc)
    del files.v_cache
    rc.on("cpu", "run", files.case()).refused("k_cache but not v_cache")
    files.k_cache = np.ones(files.k_cache.shape, "u1")
    rc.on("cpu", "run", files.case(v_in_k=True, kv_format="fp8_e4m3")).refused("k_cache holds uint8")


def test_a_raw_table_must_state_its_type(rc):
    files = Files(rc)
    cases = files.case()
    files.block_table.astype("i8").tofile(rc.folder / "table.bin")
    text = cases.read_text()
    cases.write_text(text.replace("block_table.npy", "table.bin"))
    rc.on("cpu", "run", cases).refused("block_table", "dtype")
    cases.write_text(text.replace('"block_table.npy"', '{file = "table.bin", dtype = "int64"}'))
    np.testing.assert_allclose(rc.on("cpu", "run", cases).expect(0).dataset("a", 0, "/golden/out"), files.answer())


def test_values_that_lie_in_the_keys_have_their_scale(rc):
    files = Files(rc)
    files.v_cache = files.k_cache
    answer = files.answer(0.3, 0.3)
    del files.v_cache
    run = rc.on("cpu", "run", files.case(v_in_k=True, kv_format="fp8_e4m3", k_scale=0.3, v_scale=2)).expect(0)
    np.testing.assert_allclose(run.dataset("a", 0, "/golden/out"), answer, rtol=1e-12)
    assert "v_scale is not used" in run.stdout + run.stderr


def test_generated_pages_are_shuffled_and_shared_with_nan_in_every_unused_slot(rc):
    layouts = [MIXED | {"name": layout, "kv_layout": layout, "shared_pages": 1} for layout in ("NHD", "HND")]
    run = rc.on("cpu", "run", rc.cases(*layouts)).expect(0)
    table, cache = (run.dataset("NHD", 0, f"/inputs/{name}") for name in ("block_table", "k_cache"))
    assert len(set(table[:, 0])) == 1 and np.any(np.diff(table[0, :5]) < 0) and table[2, 2] == -1
    used = {(row[key // 16], key % 16) for row, length in zip(table, MIXED["kv_lens"]) for key in range(length)}
    assert used == set(map(tuple, np.argwhere(np.isfinite(cache).all((2, 3)))))
    assert np.isnan(cache).sum() == cache.size - len(used) * 2 * 32
    assert np.array_equal(run.dataset("HND", 0, "/inputs/k_cache"), cache.swapaxes(1, 2), equal_nan=True)


@pytest.mark.emulator
@pytest.mark.sanitized
def test_tensor_cores_take_every_head_that_fits_under_any_schedule(rc):
    long = {"q_lens": [1, 2], "kv_lens": [520, 40], "window": [100, 0], "lse": True}
    mla = {"head_dim": 576, "v_head_dim": 512, "v_in_k": True, "kv_lens": [40, 12, 2], "q_lens": [1, 1, 1]}
    variants = [FP8, long, mla, {"head_dim": 20}, {"dtype": "fp32"} | FP8 | long]
    cases = rc.cases(*(MIXED | keys | {"name": f"c{i}"} for i, keys in enumerate(variants)))
    runs = [
        rc.on("cuda", "run", cases, env={"RANKCHECK_SIM_SCHEDULE": schedule}).expect(0)
        for schedule in ("forward,greedy,eager", "reverse,greedy,poisoned", "shuffled,lockstep,deferred")
    ]
    assert runs[0].column("kernel") == ["paged_mma"] * 4 + ["paged_online"] * 3
    assert runs[0].column("digest") == runs[1].column("digest") == runs[2].column("digest")


@pytest.mark.parametrize(
    "fault, keys, cause",
    [
        ("k-scale-dropped", FP8, "k_scale is not applied"),
        ("v-scale-dropped", FP8, "v_scale is not applied"),
        ("fnuz-mixed-up", FP8, "read as twice their values"),
        ("scale-on-plain-cache", {}, "the scores are scaled by 0.011"),
        ("last-page-empty", {}, "a full last page is taken for an empty one"),
        ("wrong-page", {}, "a wrong page: entry 3 of request 0 is read from page"),
        ("cache-layout", {"kv_lens": [80, 48, 32]}, "the cache is read as HND"),
        ("cache-layout", {}, "as if a slot that no request uses had been read"),
        ("sink-twice", {"sinks": True}, "the sink counts twice"),
        ("causal-off-by-one", {}, "one key too many on the right"),
    ],
)
def test_a_fault_is_named(rc, fault, keys, cause):
    run = rc.on("cpu", "run", rc.cases(MIXED | keys), "--inject", fault).expect(1)
    assert cause in run.rows[0]["diagnosis"] and "hint:" not in run.stdout


def test_pages_beyond_2_to_the_31_elements_take_no_host_memory_and_expose_an_overflow(rc):
    cases = rc.cases(MIXED | {"first_page": 2**21})
    run = rc.on("cpu", "run", cases, wrapper=["time", "-f", "%M"]).expect(0)
    assert int(run.stderr.split()[-1]) < 2**19  # KiB; each cache takes 4 GiB of addresses
    rc.on("cpu", "run", cases, "--inject", "page-offset-overflow").expect(1)
    rc.on("cpu", "run", rc.cases(MIXED), "--inject", "page-offset-overflow").expect(0)


def test_a_right_answer_with_other_bits_in_the_batch_fails_only_where_that_is_asked(rc):
    run = rc.on("cpu", "run", rc.cases(MIXED | {"batch_invariant": True}), "--inject", "batch-variant").expect(1)
    assert list(zip(run.column("output"), run.column("status"))) == [("out", "pass"), ("alone", "fail")]
    assert "it is not batch invariant" in run.stdout
    alone = MIXED | {"batch_invariant": True, "q_lens": [1], "kv_lens": [9]}
    rc.on("cpu", "run", rc.cases(alone)).refused("batch_invariant needs two requests")


def test_compare_needs_both_outputs_and_their_bits_equal(rc):
    goldens = rc("golden", rc.cases(MIXED | {"batch_invariant": True, "dtype": "fp16"})).expect(0)
    out = goldens.dataset("a", 0, "/golden/out").astype("f2")
    exact = goldens.dataset("a", 0, "/golden/out")
    other = out.copy()
    # The element nearest to a tie is as right when it is rounded the other way.
    at = np.unravel_index(np.argmax(np.abs(exact - out) / np.spacing(np.abs(out))), out.shape)
    other[at] = np.nextafter(out[at], np.float16(np.sign(exact[at] - out[at]) * np.inf))
    for name, outputs in {"same": dict(alone=out), "other": dict(alone=other), "one": {}}.items():
        np.savez(rc.folder / name, out=out, **outputs)
    rc("compare", goldens.out / "a", "same.npz").expect(0)
    assert "1 of 1792 elements have other bits alone" in rc("compare", goldens.out / "a", "other.npz").expect(1).stdout
    rc("compare", goldens.out / "a", "one.npz").refused("alone")


def test_a_large_cache_from_a_file_is_stored_whole_and_a_generated_one_not_at_all(rc):
    files = Files(rc)
    del files.v_cache
    files.k_cache = np.resize(files.k_cache, (2**20 + 4, 4, 1, 8))
    cases = files.case(v_in_k=True)
    goldens = rc("golden", cases).expect(0)
    assert np.array_equal(goldens.dataset("a", 0, "/inputs/k_cache"), files.k_cache, equal_nan=True)
    rc.on("cpu", "run", cases, "--goldens", goldens.out, "--keep", "none").expect(0)
    goldens = rc("golden", rc.cases(MIXED | {"pages": 2**14 + 1})).expect(0)
    with h5py.File(goldens.out / "a" / "rank0.h5") as file:
        assert "inputs" not in file


def test_the_example_plugin_gets_every_form_and_each_request_alone(rc):
    base = MIXED | {"dtype": "fp32", "batch_invariant": True}
    variants = [{"kv_layout": "HND", "sinks": True}, {"v_in_k": True, "v_head_dim": 24, "first_page": 2**21}, FP8]
    cases = rc.cases(*(base | keys | {"name": f"c{i}"} for i, keys in enumerate(variants)))
    run = rc("run", cases, "--plugin", PLUGIN)
    assert run.column("status") == ["pass"] * 4 + ["skipped"] * 2
    assert set(run.column("kernel")) == {"plugin:paged-attention-cpu"} and "the key 'kv_format'" in run.stdout


def test_a_plugin_that_rounds_by_the_batch_is_caught(rc):
    source = (ROOT / "examples/plugins/paged_attention_cpu.c").read_text()
    right = "out[d] = (float)(out[d] / sum)"
    assert right in source
    (rc.folder / "own.c").write_text(source.replace(right, "out[d] /= shape[0] > 11 ? (float)sum : sum"))
    rc.start(["cc", "-shared", "-fPIC", f"-I{ROOT}/include", "own.c", "-o", "own.so", "-lm"]).expect(0)
    run = rc("run", rc.cases(MIXED | {"dtype": "fp32", "batch_invariant": True}), "--plugin", "own.so").expect(1)
    assert run.column("status") == ["pass", "fail"]
