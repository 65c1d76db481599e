"""Tensor files as other programs write them. Reports of other readers' mistakes are cited where a test repeats one."""

import fcntl
import pickle
import struct
import zipfile

import h5py
import numpy as np
import pytest

import formats
from formats import bf16_bits, npy, safetensors, with_header

pytestmark = pytest.mark.sanitized

VALUES = (np.arange(30, dtype="f4").reshape(2, 3, 5) - 11) / 4
CODES = np.array([code for code in range(256) if code & 127 < 124], "u1")


def reading(rc, name, content=None, *flags, expected=VALUES):
    """Compares the file with `expected`, to the bit."""
    if content is not None:
        (rc.folder / name.split(":")[0]).write_bytes(content)
    np.save(rc.folder / "expected.npy", np.asarray(expected, "f8"))
    return rc("compare", "expected.npy", name, "--atol", 0, *flags)


def hdf5(rc, **options):
    with h5py.File(rc.folder / "a.h5", "w") as file:
        file.create_dataset("group/out", **options)
    return "a.h5"


def float_type(bits, exponent_bits, bias):
    kind = h5py.h5t.IEEE_F32LE.copy()
    mantissa_bits = bits - 1 - exponent_bits
    kind.set_fields(bits - 1, mantissa_bits, exponent_bits, 0, mantissa_bits)
    kind.set_precision(bits)
    kind.set_size(bits // 8)
    kind.set_ebias(bias)
    return kind


class TestNpz:
    @pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
    def test_tensors_by_name_in_any_order(self, rc, save):
        save(rc.folder / "a.npz", out=np.asfortranarray(VALUES).astype(">f2"), other=VALUES + 1)
        reading(rc, "a.npz:out").expect(0)
        reading(rc, "a.npz:other").expect(1)
        reading(rc, "a.npz").refused("a.npz holds 2 tensors; name one")
        reading(rc, "a.npz:ou").refused("did you mean 'out'")

    def test_a_lone_tensor_needs_no_name_and_the_file_no_extension(self, rc):
        np.savez(rc.folder / "a.npz", VALUES)
        reading(rc, "dump", (rc.folder / "a.npz").read_bytes()).expect(0)

    def test_inputs(self, rc):
        np.savez_compressed(rc.folder / "x.npz", x1=VALUES[0], x2=VALUES[1])
        case = dict(op="cdist", dtype="fp32", p=1, inputs={name: f"x.npz:{name}" for name in ("x1", "x2")})
        found = rc("golden", rc.cases(case)).expect(0).dataset("cdist", 0, "golden/out")
        assert np.array_equal(found, np.abs(VALUES[0][:, None] - VALUES[1]).sum(-1))

    def test_damage_is_found_and_objects_are_not_read(self, rc):
        np.savez(rc.folder / "a.npz", out=VALUES, objects=np.array([{}]))
        whole = (rc.folder / "a.npz").read_bytes()
        reading(rc, "a.npz:objects").refused("a.npz:objects holds pickled Python objects")
        reading(rc, "a.npz:out", whole[:-30]).refused("a.npz is a zip archive that is damaged or cut short")
        changed = whole.replace(VALUES.tobytes(), (VALUES + 1).tobytes())
        reading(rc, "a.npz:out", changed).refused("a.npz:out is damaged", "checksum")
        size_at = whole.index(b"PK\1\2") + 24
        reading(rc, "a.npz:out", whole[:size_at] + b"\0\0\0\x7f" + whole[size_at + 4 :]).refused("it claims")


class TestNpy:
    @pytest.mark.parametrize("version", [1, 2, 3])
    @pytest.mark.parametrize("descr", ["<f2", ">f2", ">f4", ">f8"])
    @pytest.mark.parametrize("order", "CF")
    def test_versions_and_orders(self, rc, version, descr, order):
        """safetensors#193, libnpy#10"""
        content = npy(descr, VALUES.shape, VALUES.astype(descr).tobytes(order), version=version, fortran=order == "F")
        reading(rc, "a.npy", content).expect(0)

    def test_the_order_flag_alone_changes_the_values(self, rc):
        """cnpy#7"""
        reading(rc, "a.npy", npy("<f4", VALUES.shape, VALUES.tobytes(), fortran=True)).expect(1)

    @pytest.mark.parametrize("name", ["bf16", "BFloat16", "torch.bfloat16", "bfloat16_t", "__nv_bfloat16"])
    def test_void_values_need_their_type(self, rc, name):
        """ml_dtypes#41"""
        content = npy("<V2", VALUES.shape, bf16_bits(VALUES).tobytes())
        reading(rc, "a.npy", content).refused("a.npy", "does not say of which type", "--dtype")
        assert reading(rc, "a.npy", content, "--dtype", name).expect(0).column("dtype") == ["bf16"]

    def test_only_e5m2_among_one_byte_floats_names_itself(self, rc):
        """ml_dtypes#216"""
        reading(rc, "a.npy", npy("<f1", CODES.shape, CODES.tobytes()), expected=formats.e5m2(CODES)).expect(0)
        content = npy("<V1", CODES.shape, CODES.tobytes())
        reading(rc, "a.npy", content, "--dtype", "float8_e4m3fn", expected=formats.e4m3(CODES)).expect(0)
        reading(rc, "a.npy", content).refused("raw 1-byte values")
        reading(rc, "a.npy", content, "--dtype", "half").refused("they are not fp16")
        reading(rc, "a.npy", content, "--dtype", "torch.float8").refused("ambiguous")

    def test_integers_are_bits_only_of_a_declared_type_that_numpy_lacks(self, rc):
        content = npy("<i2", VALUES.shape, bf16_bits(VALUES).tobytes())
        reading(rc, "a.npy", content, "--dtype", "bf16").expect(0)
        reading(rc, "a.npy", content, "--dtype", "fp16", expected=bf16_bits(VALUES).view("i2")).expect(0)


class TestSafetensors:
    @pytest.mark.parametrize(
        "dtype, stored, expected",
        [
            ("BF16", bf16_bits(VALUES), VALUES),
            ("F16", VALUES.astype("f2"), VALUES),
            ("I64", np.array([-(2**40), 7]), [-(2**40), 7]),
            ("F8_E4M3", CODES, formats.e4m3(CODES)),
            ("F8_E5M2", CODES, formats.e5m2(CODES)),
            ("F8_E8M0", CODES, formats.e8m0(CODES)),
        ],
    )
    def test_types(self, rc, dtype, stored, expected):
        reading(rc, "a.safetensors", safetensors(out=(dtype, stored)), expected=expected).expect(0)

    def test_f4_counts_values_and_not_bytes(self, rc):
        """safetensors#839"""
        packed = np.array([0x21, 0xF7], "u1")
        reading(rc, "a.safetensors", safetensors(out=("F4", packed, [4])), expected=[0.5, 1, 6, -6]).expect(0)
        reading(rc, "a.safetensors", safetensors(out=("F4", packed, [2]))).refused("takes 1 bytes, but it holds 2")

    def test_a_name_picks_among_several(self, rc):
        content = safetensors(other=("C64", VALUES, [15]), **{"layer.0:out": ("F32", VALUES)})
        reading(rc, "a.safetensors:layer.0:out", content).expect(0)
        reading(rc, "a.safetensors").refused("holds 2 tensors", "layer.0:out, other")
        reading(rc, "a.safetensors:layer.1:out").refused("did you mean 'layer.0:out'")
        reading(rc, "a.safetensors:other").refused("unsupported type 'C64'")


class TestHdf5:
    @pytest.mark.parametrize("stored", ["<f2", ">f4", ">f8"])
    @pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
    def test_byte_orders_and_compression(self, rc, stored, compression):
        """netcdf4-python#426"""
        values = np.tile(VALUES, (1, 40, 1))
        name = hdf5(rc, data=values.astype(stored), compression=compression, shuffle=compression is not None)
        reading(rc, name, expected=values).expect(0)
        reading(rc, "a.h5:group/out", expected=values + 1).expect(1)

    @pytest.mark.parametrize(
        "kind, codes, expected",
        [
            ((8, 4, 7), np.array([0x78, 0x7E], "u1"), [256, 448]),
            ((16, 8, 127), bf16_bits([-2.5, 2**99]), [-2.5, 2.0**99]),
        ],
    )
    def test_custom_float_types_keep_their_top_values(self, rc, kind, codes, expected):
        """hdf5#5402: the library's own conversion reads e4m3's 256 as infinity."""
        with h5py.File(rc.folder / "a.h5", "w") as file:
            data = h5py.h5d.create(file.id, b"out", float_type(*kind), h5py.h5s.create_simple((2,)))
            data.write(h5py.h5s.ALL, h5py.h5s.ALL, codes, float_type(*kind))
        reading(rc, "a.h5", expected=expected).expect(0)

    def test_what_rankcheck_stores_is_a_standard_type_with_a_label(self, rc):
        """h5py#1825"""
        made = rc("golden", "--op", "quant_allreduce", "--set", "format=e4m3", "--set", "prequantized=true").expect(0)
        codes = made.dataset("quant_allreduce", 0, "inputs/x")
        assert codes.dtype == "f4" and codes.max() == 448
        run = reading(rc, f"{made.out}/quant_allreduce/rank0.h5:/inputs/x", expected=codes).expect(0)
        assert run.column("dtype") == ["fp8_e4m3"]

    def test_opaque_values_bools_and_scalars(self, rc):
        reading(rc, hdf5(rc, data=bf16_bits(VALUES).view("V2"))).refused("does not say of which type")
        reading(rc, "a.h5", None, "--dtype", "bf16").expect(0)
        reading(rc, hdf5(rc, data=VALUES > 0), expected=VALUES > 0).expect(0)
        reading(rc, hdf5(rc, data=2.5), expected=2.5).expect(0)

    def test_a_locked_file_opens(self, rc):
        """h5py#1082"""
        with (rc.folder / hdf5(rc, data=VALUES)).open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            with pytest.raises(OSError):
                h5py.File(file.name)
            reading(rc, "a.h5").expect(0)

    def test_a_missing_dataset_is_said_and_is_no_pass(self, rc):
        """hdf5#6102"""
        run = reading(rc, hdf5(rc, data=VALUES) + ":/group/our").refused("a.h5 has no tensor", "'/group/out'")
        assert "PASS" not in run.stdout

    @pytest.mark.parametrize(
        "options, message",
        [
            ({"shape": VALUES.shape, "dtype": "f4"}, "was not written in full"),
            ({"shape": (2**20, 2**20), "dtype": "f4", "compression": "gzip"}, "was not written in full"),
            ({"shape": (2**40, 2**40), "dtype": "f4", "chunks": (1, 1)}, "the limit is 2^46"),
            ({"data": np.zeros(3, "f4,f4")}, "records"),
            ({"data": VALUES, "compression": 32015, "allow_unknown_filter": True}, "needs the HDF5 filter 32015"),
        ],
    )
    def test_what_cannot_be_read_truly(self, rc, options, message):
        reading(rc, hdf5(rc, **options)).refused("a.h5", message)

    @pytest.mark.parametrize("name", ["b.h5", "b.h5:group/out"])
    def test_a_dataset_in_a_newer_format_is_not_called_missing(self, rc, name):
        path = rc.folder / hdf5(rc, data=VALUES)
        with h5py.File(path) as file:
            place = struct.pack("<Q", file["group/out"].id.get_offset())
        layout_of_version_99 = path.read_bytes().replace(b"\3\1" + place, b"\x63\1" + place)
        reading(rc, name, layout_of_version_99).refused("group/out", "format newer than HDF5", "libver")

    def test_ranks_behind_links_are_counted(self, rc):
        with h5py.File(rc.folder / "all.h5", "w") as file:
            file["r0/out"] = VALUES
            file["r1"] = h5py.SoftLink("/r0")
            file["r2"] = file["r0"]
            file["r3"] = h5py.ExternalLink(hdf5(rc, data=VALUES + 1), "/group")
        run = reading(rc, "all.h5:/r{rank}/out").expect(1)
        assert len(run.rows) == 4 and run.summary["suspect_ranks"] == [3]
        (rc.folder / "a.h5").unlink()
        reading(rc, "all.h5:/r{rank}/out").refused("/r3/out")

    def test_a_cut_file(self, rc):
        reading(rc, "b.h5", (rc.folder / hdf5(rc, data=VALUES)).read_bytes()[:-9]).refused("b.h5 is damaged, cut short")


def test_raw_files(rc):
    content = bf16_bits(VALUES).tobytes()
    reading(rc, "a.bin", content).refused("a.bin is a raw file", "--dtype")
    reading(rc, "a.bin", content, "--dtype", "bf16").expect(0)
    reading(rc, "a.bin", content, "--dtype", "fp32").refused("holds 15 fp32 values", "[2, 3, 5]")
    reading(rc, "a.bin", content[:-1], "--dtype", "bf16").refused("a.bin is cut short")
    both = ("compare", "b.bin", "b.bin", "--dtype", "bf16")
    (rc.folder / "b.bin").write_bytes(content)
    rc(*both).refused("pass --shape")
    rc(*both, "--shape", "6x5").expect(0)
    rc(*both, "--shape", "6,6").refused("b.bin is cut short", "takes 72 bytes")
    rc(*both, "--shape", "6,0").refused("--shape must be")


@pytest.mark.parametrize("shape", [(3, 1_500_001), (2, 2, 4_200_001), (70_001, 61)])
def test_tensors_larger_than_the_window_of_a_reader(rc, shape):
    values = np.arange(np.prod(shape), dtype="f8").reshape(shape)
    np.save(rc.folder / "a.npy", np.asfortranarray(values))
    reading(rc, "a.npy", expected=values).expect(0)
    rc("compare", "expected.npy", hdf5(rc, data=values, chunks=True), "--atol", 0).expect(0)


def listed(**changes):
    return with_header({"a": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]} | changes}, bytes(4))


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.npy", npy("<f4", (2**40,), b""), "is cut short"),
        ("a.npy", npy("<f4", (2**40, 2**40, 0), b""), "the limit is 2^46"),
        ("a.npy", npy("<f4", (1,) * 33, bytes(4)), "33 axes; the limit is 32"),
        ("a.npy", npy("<f4", (1,), bytes(8)), "longer than its header says"),
        ("a.npy", npy("<f4", (0, 3), b""), "is empty"),
        ("a.npy", npy("<c8", (1,), bytes(8)), "unsupported type"),
        ("a.npy", npy("|O", (1,), pickle.dumps([1])), "pickled"),
        ("a.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff", "the limit is 65536"),
        ("a.npy:x", npy("<f4", (1,), bytes(4)), "leave out ':x'"),
        ("a.safetensors", listed()[:-1], "is cut short"),
        ("a.safetensors", listed()[:20], "cut short inside its header"),
        ("a.safetensors", listed() + b"x", "longer than its header says"),
        ("a.safetensors", listed(shape=[2**30]), "is cut short"),
        ("a.safetensors", listed(shape=[-1]), "damaged safetensors header"),
        ("a.safetensors", listed(data_offsets=[4, 0]), "overlap, or leave a gap"),
        ("a.safetensors", struct.pack("<Q", 2**62) + b"{}", "the limit is 16777216"),
        ("a.safetensors", with_header('{"a":' * 9999, b""), "damaged safetensors header"),
        ("a.safetensors", with_header('{"a":{},"a":{}}', b""), "lists 'a' twice"),
        ("a.safetensors", with_header("{}", b""), "holds no tensor"),
        ("a.pkl", pickle.dumps([1.0]), "is a pickle"),
        ("a.bin", pickle.dumps([1.0], 2), "is a pickle"),
        ("a.csv", b"1,2\n", "not a .npy, .npz, safetensors or HDF5 file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(rc, name, content, message):
    assert not reading(rc, name, content).refused(name.split(":")[0], message).out.exists()


def test_a_pytorch_archive_is_not_taken_for_raw_values(rc):
    with zipfile.ZipFile(rc.folder / "a.bin", "w") as archive:
        archive.writestr("data.pkl", "")
    reading(rc, "a.bin", None, "--dtype", "fp32").refused("a.bin is a zip archive")


class TestCaseInputs:
    CASE = {"name": "a", "op": "quant_allreduce", "format": "none", "dtype": "bf16"}
    X = [VALUES.reshape(6, 5) * (rank + 1) for rank in range(3)]

    def write(self, rc):
        with h5py.File(rc.folder / "all.h5", "w") as file:
            for rank, x in enumerate(self.X):
                file.create_dataset(f"rank{rank}/x", data=x, compression="gzip")
                (rc.folder / f"at:{rank:02}").mkdir()
                (rc.folder / f"at:{rank:02}/x.safetensors").write_bytes(safetensors(x=("BF16", bf16_bits(x))))
                bf16_bits(x).tofile(rc.folder / f"x{rank}.bin")

    @pytest.mark.parametrize(
        "x, keys",
        [
            ("all.h5:/rank{rank}/x", {}),
            ("at:{rank:02d}/x.safetensors:x", {}),
            ("x{rank}.bin", {"bs": 6, "hidden": 5}),
            ({"file": "x{rank}.bin", "dtype": "torch.BFloat16", "shape": [6, 5]}, {}),
        ],
    )
    def test_every_format_gives_the_same_golden_and_its_rank_count(self, rc, x, keys):
        self.write(rc)
        made = rc("golden", rc.cases(self.CASE | keys | {"inputs": {"x": x}})).expect(0)
        assert (made.dataset("a", 2, "golden/out") == sum(self.X)).all()
        rc("golden", made.out / "cases.toml").expect(0)
        np.save(rc.folder / "out0.npy", np.zeros((6, 5)))
        for rank in (1, 2):
            (rc.folder / f"out{rank}.npy").symlink_to("out0.npy")
        rc("compare", made.out / "a", "out{rank}.npy").expect(1)

    def test_a_raw_input_is_never_guessed_at(self, rc):
        self.write(rc)
        raw = self.CASE | {"inputs": {"x": "x{rank}.bin"}}
        rc("golden", rc.cases(raw | {"bs": 6})).refused("set hidden")
        rc("golden", rc.cases(raw | {"bs": 6, "hidden": 6})).refused("x0.bin holds 30 bf16 values")
        del raw["dtype"]
        rc("golden", rc.cases(raw | {"bs": 6, "hidden": 5})).refused('x = { file = "...", dtype')
        rc("golden", rc.cases(raw | {"inputs": {"x": {"file": "x0.bin", "type": "bf16"}}})).refused("'dtype'?")

    def test_a_gap_or_an_empty_tensor_is_refused(self, rc):
        for rank in (0, 1, 3):
            np.save(rc.folder / f"x{rank}.npy", np.zeros((0, 4)))
        case = self.CASE | {"inputs": {"x": "x{rank}.npy"}}
        rc("golden", rc.cases(case), "--ranks", 2).refused("gap", "x2.npy is missing, but", "x3.npy exists")
        rc("golden", rc.cases(case | {"ranks": 2})).refused("x0.npy is empty")


def test_exports_hold_the_inputs_and_the_golden(rc):
    cases = rc.cases({"name": "a", "op": "attention", "q_len": 3, "mask": "bool", "ranks": 2})
    made = rc("golden", cases, "--export", "npy", "--export", "SafeTensors").expect(0)
    packed = formats.read_safetensors(made.out / "a/inputs_1.safetensors")
    for name in ("q", "k", "v", "mask"):
        values = made.dataset("a", 1, f"inputs/{name}")
        assert (np.load(made.out / f"a/{name}_1.npy") == values).all()
        dtype, stored = ("BOOL", values) if name == "mask" else ("BF16", bf16_bits(values))
        assert packed[name] == (dtype, list(values.shape), stored.tobytes())
    golden = made.dataset("a", 1, "golden/out")
    assert (np.load(made.out / "a/golden_1.npy") == golden).all()
    assert formats.read_safetensors(made.out / "a/golden_1.safetensors")["out"][2] == golden.tobytes()
