"""Bad input exits 2 before any work, with one message that says where it is and what to do."""

import numpy as np
import pytest

from harness import MPIRUN

pytestmark = pytest.mark.sanitized

ALLREDUCE = {"op": "quant_allreduce"}
ATTENTION = {"op": "attention"}
ULYSSES = {"op": "ulysses_attention"}
CDIST = {"op": "cdist"}

# The last key of each is the one at fault.
BAD_KEYS = [
    ({"op": "atention"}, "did you mean 'attention'"),
    (ATTENTION | {"hedas": 2}, "did you mean 'heads'"),
    (ATTENTION | {"dtype": "fp61"}, "did you mean 'fp16'"),
    (ATTENTION | {"q_len": 0}, "q_len must be at least 1"),
    (ALLREDUCE | {"hidden": -4}, "hidden must be at least 1"),
    (ATTENTION | {"heads": "two"}, "heads must be a whole number"),
    (ATTENTION | {"head_dim": 577}, "head_dim must be at most 576"),
    (ATTENTION | {"heads": 6, "kv_heads": 4}, "multiple of kv_heads"),
    (ATTENTION | {"cu_seqlens": [0, 9, 4]}, "cu_seqlens must not decrease"),
    (ATTENTION | {"q_len": 9, "cu_seqlens": [0, 4]}, "cu_seqlens covers 4 tokens"),
    (ATTENTION | {"window": [3]}, "window must be [left, right]"),
    (ATTENTION | {"softcap": -1}, "softcap must be positive"),
    (ATTENTION | {"mask": "bool", "mask_shape": [3, 80]}, "does not broadcast"),
    (ATTENTION | {"steps": [{"append": 4}, {"remove": 5}]}, "the cache holds 4 tokens"),
    (ATTENTION | {"steps": [{"append": 9}, {"remove": 4, "keep": [[2, 3]]}]}, "keep range [2, 3] lies outside"),
    (ATTENTION | {"steps": [{"append": 9}, {"remove": 8, "keep": [[2, 3], [4, 1]]}]}, "overlaps"),
    (ATTENTION | {"steps": [{"apend": 4}]}, "did you mean 'append'"),
    (ATTENTION | {"arithmetic": {"scaledq": True}}, "did you mean 'scaled_q'"),
    (ATTENTION | {"sweep": {"heads": []}}, "at least one value"),
    (ATTENTION | {"heads": 1, "sweep": {"heads": [2]}}, "give it once"),
    (ATTENTION | {"inputs": {"q": "q.npy"}}, "have q but not k"),
    (ALLREDUCE | {"format": "int3"}, "unknown format 'int3'"),
    (ALLREDUCE | {"scale_type": "e8m0"}, "e8m0 needs an fp8, fp6 or fp4 format"),
    (ALLREDUCE | {"format": "hifloat8", "prequantized": False}, "needs prequantized = true"),
    (ALLREDUCE | {"prequantized": True, "algorithm": "ring"}, "must be oneshot"),
    (ALLREDUCE | {"bs": 10**12}, "cannot fit in memory"),
    (ULYSSES | {"text_len": 2, "text_valid": 3}, "text_valid must be at most 2"),
    (ULYSSES | {"exchange_format": "int4"}, "unknown exchange_format"),
    (ULYSSES | {"shards": [1, 2]}, "shards lists 2 ranks"),
    (CDIST | {"p": -1}, "p must be 0, positive or inf"),
    (CDIST | {"x1_stride": [1, 1]}, "two elements"),
]


@pytest.mark.parametrize("keys, message", BAD_KEYS)
def test_a_bad_key_is_named_with_its_line(rc, keys, message):
    cases = rc.cases(keys)
    assert not rc("golden", cases).refused(f"{cases}:{1 + len(keys)}: ", message).out.exists()


@pytest.mark.parametrize(
    "words, message",
    [
        (["rnu"], "did you mean 'run'"),
        (["run", "smok"], "did you mean 'smoke'"),
        (["run", "absent.toml"], "absent.toml: No such file"),
        (["run", "smoke", "--seeed", "1"], "did you mean '--seed'"),
        (["run", "smoke", "--seed", "-1"], "--seed must be a whole number"),
        (["run", "smoke", "--gate", "bonud"], "did you mean 'bound'"),
        (["run", "smoke", "--only", "nothing*"], "selects nothing"),
        (["run", "smoke", "--op", "cdist"], "selects nothing"),
        (["run", "smoke", "smoke"], "the same name"),
        (["run", "smoke", "--set", "head=2"], "did you mean 'heads'"),
        (["run", "smoke", "--set", "dtype"], "KEY=VALUE"),
        (["run", "smoke", "--set", "ranks=2"], "mpirun -n 2 or a multiple"),
        (["run", "--op", "ulysses_exchange", "--set", "seq_len=2"], "leaves rank 2 without a token"),
        (["run", "--op", "quant_allreduce", "--set", "bs=1000000", "--set", "hidden=1000000"], "cannot fit in memory"),
        (
            ["run", "--op", "attention", "--set", "batch=2000000000", "--set", "q_len=2000000000"],
            "cannot fit in memory",
        ),
        (["run", "smoke", "--inject", "bitflip"], "did you mean 'bit-flip'"),
        (["run", "smoke", "--inject", "nan@3"], "must be 0 to 2"),
        (["run", "smoke", "--transport", "nccl"], "needs GPUs"),
    ],
)
def test_a_bad_command_gives_one_message_on_three_ranks(rc, words, message):
    assert not rc.on("cpu", *words, ranks=3).refused(message).out.exists()


@pytest.mark.parametrize(
    "text, message",
    [
        ("[[case]]\nop = attention\n", "cases.toml:2: not valid TOML"),
        ("[case]\nop = 'cdist'\n", "each case begins with [[case]]"),
        ("# nothing\n", "there is no case"),
        ("[[case]]\nname = 'x'\n", "op is missing"),
    ],
)
def test_a_malformed_case_file(rc, text, message):
    (rc.folder / "cases.toml").write_text(text)
    rc("golden", "cases.toml").refused(message)


@pytest.mark.parametrize(
    "line, advice",
    [("m\u00a0= 3", "no-break spaces"), ("```", "Markdown's fence"), ('m = "3"', 'not "3"; a number has no quotes')],
)
def test_a_line_as_it_is_pasted_from_a_page(rc, line, advice):
    (rc.folder / "pasted.toml").write_text(f"[[case]]\nop = 'cdist'\n{line}\n")
    rc("list", "pasted.toml", out=None).refused("pasted.toml:3: ", advice)


DEEP_KEY = ".".join(["a"] * 50_000)
DEEP_FORMS = {
    "key": f"{DEEP_KEY} = 1",
    "table": f"[{DEEP_KEY}]",
    "list of tables": f"[[{DEEP_KEY}]]",
    "inline table": f"x = {{{DEEP_KEY} = 1}}",
    "quoted parts": DEEP_KEY.replace("a", '"=\\",#"') + " = 1",
    "after a string": f'x = {{y = """\'"""", {DEEP_KEY} = 1}}',
}


@pytest.mark.parametrize("form", DEEP_FORMS)
def test_a_key_of_very_many_parts(rc, form):
    (rc.folder / "deep.toml").write_text(f"# it's deep\n{DEEP_FORMS[form]}\n")
    rc("list", "deep.toml", out=None).refused("deep.toml:2: a key has more than 8 dotted parts")
    rc.on("cpu", "run", "--op", "cdist", "--thresholds", "deep.toml").refused("deep.toml:2: a key has more than 8")


def test_deep_values_in_a_setting_and_at_the_limits(rc):
    for value in (f"{{{DEEP_KEY} = 1}}", f"1\n{DEEP_KEY} = 1"):
        rc("list", "cdist", "--set", f"p={value}", out=None).refused("--set p=", "more than 8 dotted parts")
    deepest = "{a.b.c.d.e.f.g.h = " * 250 + "1" + "}" * 250
    rc("list", "cdist", "--set", f"p={deepest}", out=None).refused("nested more than 16 deep")


def test_dots_in_text_comments_and_numbers_are_no_key(rc):
    dots, quotes = "." * 20, "'" * 3
    powers = ", ".join(f"{power}.5" for power in range(20))
    text = f"# {dots}\n[[case]]\nname = {quotes}a'{dots}{quotes}  # it's\nop = 'cdist'\nsweep.p = [{powers}]\n"
    (rc.folder / "dots.toml").write_text(text)
    assert len(rc("list", "dots.toml", out=None).expect(0).stdout.splitlines()) == 20


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_case_file_as_windows_saves_it(rc, encoding):
    text = "[[case]]\r\nname = 'größe'\r\nop = 'Quant_AllReduce'\r\ndtype = 'BF16'\r\nalgorithm = 'TwoShot'\r\n"
    (rc.folder / "windows.toml").write_bytes(text.encode(encoding))
    clean = rc.cases({"name": "größe", "op": "quant_allreduce", "dtype": "bf16", "algorithm": "twoshot"})
    written = [(rc("golden", file).expect(0).out / "cases.toml").read_text() for file in ("windows.toml", clean)]
    assert written[0] == written[1]


def with_value(value):
    return lambda path: np.save(path, np.array([[1, 2], [3, value]], float))


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda path: path.unlink(), "x_1.npy: No such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-3]), "x_1.npy is cut short"),
        (lambda path: path.write_bytes(b""), "x_1.npy is cut short"),
        (lambda path: path.write_text("1,2\n3,4\n5,6\n"), "x_1.npy is not a .npy file"),
        (lambda path: np.save(path, np.array([{}])), "pickled"),
        (lambda path: np.save(path, np.ones((2, 3))), "has shape [2, 3], but this case needs [2, 2]"),
        (with_value(np.nan), "holds nan at [1, 1]"),
        (with_value(-np.inf), "inputs must be finite"),
        (with_value(1e5), "too large for fp16"),
    ],
)
def test_one_ranks_bad_file_ends_all_ranks(rc, spoil, message):
    for rank in range(2):
        with_value(4)(rc.folder / f"x_{rank}.npy")
    spoil(rc.folder / "x_1.npy")
    cases = rc.cases(ALLREDUCE | {"dtype": "fp16", "inputs": {"x": "x_{rank}.npy"}})
    assert not rc.on("cpu", "run", cases, ranks=2).refused(f"{cases}:4", "input x", message).out.exists()


@pytest.mark.parametrize(
    "keys, code, scale, message",
    [
        ({"format": "int4"}, 8, 1, "holds 8 at [0, 0], which is not a value of int4"),
        ({"format": "fp8_e4m3"}, 17, 1, "not a value of fp8_e4m3"),
        ({"format": "fp8_e4m3", "scale_type": "e8m0"}, 1, 3, "input scales"),
    ],
)
def test_a_code_or_scale_outside_its_format(rc, keys, code, scale, message):
    np.save(rc.folder / "x.npy", np.full((1, 4), code))
    np.save(rc.folder / "scales.npy", np.full((1, 1), scale))
    rc("golden", rc.cases(ALLREDUCE | keys | {"inputs": {"x": "x.npy", "scales": "scales.npy"}})).refused(message)


@pytest.mark.parametrize(
    "mask, message", [(np.zeros((2, 3)), "does not broadcast"), (np.full((2, 2), np.inf), "or -inf")]
)
def test_a_bad_mask(rc, mask, message):
    np.save(rc.folder / "mask.npy", mask)
    rc("golden", rc.cases(ATTENTION | {"q_len": 2, "inputs": {"mask": "mask.npy"}})).refused("mask", message)


def test_text_rows_must_be_the_same_on_all_ranks(rc):
    for rank in range(2):
        np.save(rc.folder / f"x_{rank}.npy", np.full((3, 2, 4), float(rank)))
    cases = rc.cases(ULYSSES | {"ranks": 2, "text_len": 1, "inputs": dict.fromkeys("qkv", "x_{rank}.npy")})
    rc("golden", cases).refused("text row 0 differs between ranks 0 and 1")


def test_ranks_with_other_flags_are_refused(rc):
    words = rc.words("run", "--op", "cdist")
    rc.start([MPIRUN, "-n", 1, *words, "--backend", "cpu", ":", "-n", 1, *words]).refused("flags differ", "rank 1")


def test_a_capture_is_not_used_in_part_unless_the_case_says_so(rc):
    for rank in range(3):
        with_value(4)(rc.folder / f"x_{rank}.npy")
    case = ALLREDUCE | {"inputs": {"x": "x_{rank}.npy"}}
    rc("golden", rc.cases(case), "--ranks", 2).refused("x_2.npy exists")
    rc("golden", rc.cases(case | {"ranks": 2})).expect(0)
