"""The package as a guest in another program's process."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import rankcheck
from torch_kernels import sdpa


def run(rc, code):
    return rc.start([sys.executable, "-B", "-c", code]).expect(0).stdout


def test_it_imports_no_framework_and_writes_no_file(rc):
    code = """
import sys, rankcheck
rankcheck.cases("smoke")[0].golden()
print(*{"numpy", "torch", "jax", "ml_dtypes"} & set(sys.modules), open("/proc/self/io").read().split()[3])
"""
    assert run(rc, code).split() == ["0"]  # bytes that it has written


def test_ctrl_c_stops_a_golden_of_many_minutes_and_other_threads_run_meanwhile(rc):
    code = """
import os, signal, threading, time, rankcheck

def interrupt():
    while time.process_time() < started + 1:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
started = time.process_time()
threading.Thread(target=interrupt).start()
try:
    rankcheck.golden("attention", q_len=2_000_000, kv_len=100_000, heads=1, head_dim=4)
except KeyboardInterrupt:
    print(rankcheck.golden("cdist").outputs)
"""
    assert run(rc, code) == "['out']\n"


def test_a_forked_child_can_check_after_its_parent_has(rc):
    code = """
import os, rankcheck
rankcheck.golden("attention", q_len=1024)
if os.fork() == 0:
    print(rankcheck.golden("attention", q_len=1024).outputs, flush=True)
    os._exit(0)
os.wait()
"""
    assert run(rc, code) == "['out']\n"


def test_one_golden_serves_several_threads_at_once(qkv):
    golden = rankcheck.golden("attention", axes="bhsd", **qkv)
    outs = [sdpa(**qkv, is_causal=each % 2 == 1) for each in range(8)]
    start = threading.Barrier(len(outs))

    def statuses(out):
        start.wait()
        return {golden.check(out).status for _ in range(5)}

    with ThreadPoolExecutor(len(outs)) as pool:
        assert list(pool.map(statuses, outs)) == [{"pass"}, {"fail"}] * 4
