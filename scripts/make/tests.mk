# The tests, and the programs that only they need.

PYTHON ?= /usr/bin/python3
PYTHON_TOOLS := $(BUILD)/python-tools
PYTEST = MPIRUN=$(MPIRUN) RANKCHECK_BUILD=$(BUILD) $(PYTHON) -m pytest -q -p no:cacheprovider tests/e2e
# The tests spend much of their time waiting for programs to start or to time out.
SIDE_BY_SIDE ?= -n 3
UNIT_TESTS = RC_PARAMS="seed=1 max_success=500" $(BUILD)/bin/unit-tests --gtest_brief=1
UNIT_SOURCES := $(call united,$(wildcard tests/unit/*.cpp)) tests/fuzz/targets.cpp
PLANTED_SOURCES := $(wildcard tests/planted/*.cpp tests/planted/*.cu)

TEST_PROGRAMS := $(addprefix $(BUILD)/bin/,unit-tests library-tests kernel-tests rankcheck-example rankcheck-cpu-only rankcheck-broken large-message \
    tensor-core-dots $(if $(HAVE_CUDA),rankcheck-sim planted))

.PHONY: feature-pairs test-defects test-drill test-kills fuzz test test-sanitized test-false-alarms sanitized-run check-sass lint format

test: all library $(TEST_PROGRAMS) ## run the unit and end-to-end tests
	$(UNIT_TESTS)
	$(BUILD)/bin/library-tests --gtest_brief=1
	$(BUILD)/bin/kernel-tests --gtest_brief=1
	$(PYTEST) $(SIDE_BY_SIDE) $(if $(HAVE_CUDA),,--no-emulator)

test-sanitized: ## run the unit tests and part of the others under AddressSanitizer and UBSan
	@$(MAKE) BUILD=$(BUILD)/sanitized SANITIZE=1 sanitized-run

# LeakSanitizer reports even an empty MPI program.
sanitized-run: sim $(BUILD)/bin/unit-tests
	$(UNIT_TESTS)
	ASAN_OPTIONS=detect_leaks=0 $(PYTEST) $(SIDE_BY_SIDE) -m sanitized --program rankcheck-sim

CARDS ?= a100 l40s h100 b200
RANDOM_CASES = $(PYTEST)/test_random_cases.py -s --random-cases 190
test-false-alarms: all sim ## judge 25,000 right results of random cases on each emulated card (or those in CARDS), and more on the CPU
	$(RANDOM_CASES) -k 'not cuda'
	seed=0; for card in $(CARDS); do for batch in 1 2 3 4 5; do \
	    RANKCHECK_SIM_CARD=$$card $(RANDOM_CASES) -k cuda --random-seed $$((seed += 1000)) || exit; done; done

# Unpacked and not installed, since Debian would start the server that comes with it.
build/tools/promtool:
	@mkdir -p $@.unpacked && cd $@.unpacked && \
	    { apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus; } && dpkg-deb -x ./*.deb .
	@mv $@.unpacked/usr/bin/promtool $@ && rm -r $@.unpacked

test-defects: all sim ## burn 200 emulated GPUs with random defects and 200 sound ones, of which `make test` burns a few
	$(PYTEST)/test_burn_campaign.py $(SIDE_BY_SIDE) --burns 200

test-drill: all sim ## accept 16 emulated hosts with a fault of each kind, and check the list of hosts to drain
	$(PYTEST)/test_drill.py --drill

feature-pairs: ## write the generated cases of the attention suites again
	$(PYTHON) tests/data/make/feature_pairs.py

test-kills: all ## kill 50 runs at random moments and resume them, of which `make test` kills a few
	$(PYTEST) -s -k test_killed_runs --kills 50

FUZZ_SECONDS ?= 600
fuzz: ## run libFuzzer on each parser (or those in FUZZ) for FUZZ_SECONDS (600)
	@scripts/setup.sh clang-16 libclang-rt-16-dev libomp-16-dev
	@$(MAKE) BUILD=$(BUILD)/fuzz CUDA=0 WERROR= CXX=clang++-16 $(BUILD)/fuzz/bin/fuzzer \
	    CXXFLAGS='-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'
	scripts/fuzz.sh $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ)

$(BUILD)/bin/fuzzer: $(call objects,$(wildcard tests/fuzz/*.cpp)) $(COMMON) $(NO_CUDA)
	$(call step,link) $(LINK) -fsanitize=fuzzer $(LIBS)

check-sass: $(PROGRAM) ## look for the tensor-core and 16-byte instructions in the machine code
	scripts/check-sass.sh $(PROGRAM) build/cuda/tools

lint: $(GENERATED) $(PYTHON_TOOLS)/installed ## run clang-format, clang-tidy, shellcheck, black, flake8 and mypy
	@MYPY=$(PYTHON_TOOLS)/bin/mypy scripts/lint.sh $(BUILD)/lint $(LANGUAGE) $(WARNINGS) -Itests/sim/include $(INCLUDES) \
	    $(call python_includes,$(PYTHON_TOOLS)/bin/python)

format: ## reformat the C++, CUDA and Python code
	@scripts/lint.sh --format

$(call objects,$(UNIT_SOURCES)): private FIRST_FLAGS := -O0
$(BUILD)/bin/unit-tests: $(call objects,$(UNIT_SOURCES)) $(COMMON) $(NO_CUDA)
	$(call step,link) $(LINK) $(LIBS) -lgtest_main -lgtest -lrapidcheck

LIBRARY_TESTS := $(call objects,$(wildcard tests/library/*.cpp))
$(LIBRARY_TESTS): private FIRST_FLAGS := -O0
$(BUILD)/bin/library-tests: $(LIBRARY_TESTS) $(LIBRARY)
	$(call step,link) $(LINK) $(SIM_RPATH) -lfmt -lgtest_main -lgtest

# These call the kernels of both backends directly, those of CUDA on the emulator.
KERNEL_TESTS := $(call objects,$(wildcard tests/kernels/*.cpp))
$(KERNEL_TESTS): private FIRST_FLAGS := -O0
$(BUILD)/bin/kernel-tests: $(KERNEL_TESTS) $(COMMON) $(if $(HAVE_CUDA),$(CUDA_HOST) $(EMULATED_KERNELS) $(SIM_LIBRARY),$(NO_CUDA))
	$(call step,link) $(LINK) $(SIM_RPATH) $(LIBS) -lgtest_main -lgtest

$(BUILD)/bin/rankcheck-cpu-only: $(CLI) $(COMMON) $(NO_CUDA)
	$(call step,link) $(LINK) $(LIBS)

$(BUILD)/bin/large-message: $(call objects,tests/large/message.cpp) $(COMMON) $(NO_CUDA)
	$(call step,link) $(LINK) $(LIBS)

$(BUILD)/bin/tensor-core-dots: $(call objects,tests/cards/tensor_core_dots.cpp golden/tensor_core.cpp)
	$(call step,link) $(LINK)

$(BUILD)/bin/planted: $(patsubst %.cu,$(BUILD)/obj/%.emulated.o,$(call objects,$(PLANTED_SOURCES))) $(SIM_LIBRARY)
	$(call step,link) $(LINK) $(SIM_RPATH) $(MPI_LIBS) -lfmt

# The program with kernels that RANKCHECK_BROKEN breaks: tests/planted/break.sed edits their real source.
BROKEN_SOURCES := kernels/cpu/quantize.cpp $(if $(HAVE_CUDA),kernels/cuda/sum.cu kernels/cuda/attention_mma.cu)
BROKEN := $(BROKEN_SOURCES:%=$(BUILD)/obj/broken/%.o)
REPLACED := $(patsubst %.cu,$(BUILD)/obj/%.emulated.o,$(call objects,$(BROKEN_SOURCES)))

.SECONDARY: $(BROKEN_SOURCES:%=$(BUILD)/broken/%)
$(BUILD)/broken/%: % tests/planted/break.sed
	$(call step,sed ) sed -E -f tests/planted/break.sed $< >$@

# For one vector target only: Highway would read the unedited file for the others.
$(BROKEN): FIRST_FLAGS := $(EMULATED_FLAGS) -DHWY_COMPILE_ONLY_STATIC -include tests/planted/broken.h
$(BUILD)/obj/broken/%.o: $(BUILD)/broken/% $(HOST_STAMP)
	$(call step,c++ ) $(COMPILE)

$(BUILD)/bin/rankcheck-broken: $(BROKEN) \
    $(filter-out $(REPLACED),$(CLI) $(COMMON) $(if $(HAVE_CUDA),$(CUDA_HOST) $(EMULATED_KERNELS) $(SIM_LIBRARY),$(NO_CUDA)))
	$(call step,link) $(LINK) $(SIM_RPATH) $(LIBS)

# The program with the operator of docs/add-an-operator.md. Of the shared files, only the registry differs.
EXAMPLE := examples/operator
EXAMPLE_OBJECTS := $(call objects,$(shell find $(EXAMPLE) -name '*.cpp')) $(BUILD)/obj/example/registry.o \
    $(if $(HAVE_CUDA),$(patsubst %.cu,$(BUILD)/obj/%.emulated.o,$(wildcard $(EXAMPLE)/kernels/cuda/*.cu)))

$(EXAMPLE_OBJECTS): private INCLUDES += -I$(EXAMPLE)
$(BUILD)/example/registry.cpp: src/ops/registry.cpp $(EXAMPLE)/registry.sed
	$(call step,sed ) sed -E -f $(EXAMPLE)/registry.sed $< >$@
$(BUILD)/obj/example/registry.o: $(BUILD)/example/registry.cpp $(HOST_STAMP)
	$(call step,c++ ) $(COMPILE)

$(BUILD)/bin/rankcheck-example: $(EXAMPLE_OBJECTS) $(filter-out $(call objects,src/ops/registry.cpp),$(CLI) $(COMMON)) \
    $(if $(HAVE_CUDA),$(CUDA_HOST) $(EMULATED_KERNELS) $(SIM_LIBRARY),$(NO_CUDA))
	$(call step,link) $(LINK) $(SIM_RPATH) $(LIBS)
