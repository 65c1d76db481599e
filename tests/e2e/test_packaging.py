"""The Makefile, the bundle, and the examples in the manual."""

import os
import re
import shutil
import subprocess
import tarfile

import pytest

from harness import BUILD, ROOT, make


def test_help_lists_the_targets():
    listed = re.findall(r"^([a-z-]+) ", make("help").stdout, re.MULTILINE)
    assert {"setup", "run", "test", "all", "sim", "bundle", "install"} <= set(listed)


def test_a_header_rebuilds_what_includes_it_and_no_more():
    # -W pretends that the header is new, and -o that the flags are not.
    old = [f"-o{os.path.relpath(stamp, ROOT)}" for stamp in BUILD.glob("*.flags")]
    planned = make("-n", "-W", "golden/crowding.h", *old, f"BUILD={os.path.relpath(BUILD, ROOT)}").stdout
    rebuilt = {os.path.basename(source) for source in re.findall(r"-c (\S+)", planned)}
    vector_code = {"crowding_vectors", "block_values", "block_errors", "block_products", "gradient_weights"}
    assert rebuilt == {f"{name}.cpp" for name in {"golden", *vector_code}}


def test_without_cuda_the_build_says_what_it_leaves_out(tmp_path):
    planned = make("-n", f"CUDA_HOME={tmp_path}", f"BUILD={tmp_path}/build", "CUDA=", "run").stdout
    assert "CPU-only build (nvcc was not found" in planned and "make setup-cuda" in planned
    assert "run smoke --backend cpu" in planned and "no_cuda.cpp" in planned
    assert "CUDA=1, but nvcc was not found" in make(f"CUDA_HOME={tmp_path}", f"BUILD={tmp_path}/build", "CUDA=1").stderr


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    subprocess.run([ROOT / "scripts/bundle/pack.sh", BUILD / "bin/rankcheck", folder / "bundle.tar.gz"], check=True)
    assert (folder / "bundle.tar.gz").stat().st_size < 50 * 2**20
    with tarfile.open(folder / "bundle.tar.gz") as archive:
        archive.extractall(folder / "another folder")
    return folder / "another folder" / "rankcheck-bundle"


def test_the_bundle_runs_with_the_systems_mpi_and_hdf5_hidden(rc, bundle):
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if not shutil.which("unshare") or rc.start([*unshare, "true"]).code != 0:
        pytest.skip("mount namespaces are not allowed here")
    script = """
        for path in /etc/openmpi /usr/share/openmpi /usr/bin/orte* /usr/lib/*/{openmpi,pmix2,hdf5} \
                    /usr/lib/*/lib{mpi,open-pal,open-rte,pmix,hdf5}[._]*; do
            [[ ! -d $path ]] || mount -t tmpfs none "$path"
            [[ ! -f $path ]] || mount --bind /dev/null "$path"
        done
        # A component of another PMIx, which the bundle must not try to load.
        for path in /usr/lib/*/pmix2; do install -D /dev/null "$path/lib/pmix/pmix_mca_pcompress_zlib.so"; done
        ! "$2" --version && exec "$1/bin/mpirun" -n 4 rankcheck run smoke --backend cpu --out out"""
    run = rc.start(
        [*unshare, "bash", "-c", script, "-", bundle, *rc.words()], rc.folder / "out", {"NCCL_HOME": "/nowhere"}
    )
    assert run.expect(0).column("is_pass") == ["True"] * 28 and "pmix" not in run.stderr.lower()


@pytest.mark.emulator
def test_the_bundle_finds_nccl_in_nccl_home_or_beside_pytorch(rc, bundle):
    installed = re.search(r"libnccl.so.2 => (\S+)", rc.start(["ldd", *rc.words()]).stdout)[1]
    home = rc.folder / "site-packages" / "nvidia" / "nccl"
    (home / "lib").mkdir(parents=True)
    (home / "lib" / "libnccl.so.2").symlink_to(installed)
    (rc.folder / "ldconfig").symlink_to("/bin/true")
    without_loader = {"PATH": f"{rc.folder}:/usr/bin:/bin", "LD_LIBRARY_PATH": "", "NCCL_HOME": "", "LD_DEBUG": "libs"}
    for env in ({"NCCL_HOME": str(home)}, {"PYTHONPATH": str(home.parents[1])}):
        run = rc.start([bundle / "bin/rankcheck", "--version"], env=without_loader | env).expect(0)
        assert f"calling init: {home}/lib/libnccl.so.2" in run.stderr


def test_check_gpu_without_a_gpu_is_no_pass(rc, bundle):
    run = rc.start([bundle / "check-gpu"], env={"RANKCHECK_GPUS": "0"}).expect(3)
    assert "nothing was checked" in run.stdout and "nothing was checked" in (rc.folder / "check-gpu.log").read_text()


def test_check_gpu_fails_if_the_program_does(rc, bundle):
    run = rc.start([bundle / "check-gpu"], env={"RANKCHECK_GPUS": "2", "RANKCHECK": "/bin/true"}).expect(1)
    assert "FAILED  a flipped bit fails the run: exit 0" in run.stdout


def test_the_operator_page_has_every_key_and_its_examples_run(rc):
    names = ("operators", "collectives", "quantizers", "paged-attention", "ring-attention", "gradients")
    page = "".join((ROOT / "docs" / f"{name}.md").read_text() for name in names)
    keys = re.findall(r"^    (\w+) ", rc("list", out=None).expect(0).stdout, re.MULTILINE)
    assert [key for key in keys if f"`{key}`" not in page + (ROOT / "docs" / "cases.md").read_text()] == []
    (rc.folder / "examples.toml").write_text("".join(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)))
    assert len(set(rc.on("cpu", "run", "examples.toml", ranks=4).expect(0).column("op"))) == 11
