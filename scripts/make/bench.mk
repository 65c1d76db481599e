# The benchmarks: each speed target beside its peer. docs/performance.md gives the method.

BENCH_BARE := $(call objects,tests/bench/bare_allreduce.cpp)
BENCH_CALLS := $(filter-out $(BENCH_BARE),$(call objects,$(wildcard tests/bench/*.cpp)))

.PHONY: bench setup-bench

setup-bench:
	@scripts/setup.sh libbenchmark-dev time iproute2
$(BENCH_CALLS): | setup-bench

bench: all $(BUILD)/bin/benchmarks $(BUILD)/bin/bare-allreduce $(BUILD)/wheel/installed $(PEERS_READY) ## time each speed target (or those in ROWS) beside its peer
	RANKCHECK_BUILD=$(BUILD) PYTHONPATH=tests/e2e:tests/cluster:$(BUILD)/wheel/installed MPIRUN=$(MPIRUN) $(PEERS_PYTHON) -B tests/bench/targets.py $(BUILD)/bin $(ROWS)

$(BUILD)/bin/benchmarks: $(BENCH_CALLS) $(COMMON) $(NO_CUDA)
	$(call step,link) $(LINK) $(LIBS) -lbenchmark_main -lbenchmark

$(BUILD)/bin/bare-allreduce: $(BENCH_BARE)
	$(call step,link) $(LINK) $(MPI_LIBS)
