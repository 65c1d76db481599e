# The program in its three forms: with CUDA, CPU-only, and on the emulator. They share every object but the kernels.

CXXFLAGS ?= -O2
ifdef SANITIZE
CXXFLAGS := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
endif
WARNINGS := -Wall -Wextra -Wshadow -Wno-missing-field-initializers $(if $(WERROR),-Werror)
# GCC takes the sources that a united file includes for headers.
HEADER_WARNINGS := $(if $(findstring clang,$(CXX)),,-Wno-subobject-linkage)
# Each vector target is compiled anew, and SSSE3 alone is too rare to be worth that.
VECTOR_TARGETS := -DHWY_DISABLED_TARGETS=HWY_SSSE3 -DHWY_SHARED_DEFINE
INCLUDES := -I. -Isrc -Iinclude -I$(BUILD)/generated $(MPI_INCLUDES) $(HDF5_INCLUDES) $(CUDA_INCLUDES) -DTOML_HEADER_ONLY=0 -DTOML_SHARED_LIB=1 $(VECTOR_TARGETS)
# Goldens and quantizers depend on each operation being rounded as written.
LANGUAGE := -std=c++20 -fopenmp -ffp-contract=off -fPIC -fno-semantic-interposition
COMPILE = $(CXX) $(LANGUAGE) $(WARNINGS) $(HEADER_WARNINGS) $(CXXFLAGS) $(FIRST_FLAGS) $(INCLUDES) $(CPPFLAGS) -MMD -MP -c $< -o $@
LINK = $(CXX) $(LANGUAGE) $(CXXFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a %.so,$^)
LIBS := -Wl,--as-needed $(HDF5_LIBS) $(MPI_LIBS) -lfmt -ltomlplusplus -lboost_program_options -lxxhash -llzf -lzip -lhwy -ldl
LIBRARY_LIBS := -lfmt -ltomlplusplus -lxxhash -lhwy

# Kernels reinterpret bytes as vectors, as CUDA code does.
EMULATED_FLAGS := -x c++ -Itests/sim/include -fno-strict-aliasing -Wno-unknown-pragmas
NVCC_FLAGS := -std=c++20 -O3 -lineinfo --expt-relaxed-constexpr -ccbin $(CXX) -I. -Isrc $(NVCC_GENCODE) $(if $(WERROR),-Werror all-warnings)

CUDA_HOST_SOURCES := kernels/cuda/device.cpp kernels/cuda/cublaslt.cpp src/comm/nccl_transport.cpp src/comm/nccl_collectives.cpp
NO_CUDA_SOURCES := kernels/no_cuda.cpp src/comm/no_nccl.cpp
CLI_SOURCES := $(wildcard src/cli/*.cpp)
LIBRARY_SOURCES := $(filter-out $(CUDA_HOST_SOURCES) $(NO_CUDA_SOURCES), \
    $(sort $(shell find src/core src/cases golden src/judge kernels src/ops src/check -name '*.cpp')))
COMMON_SOURCES := $(filter-out $(CUDA_HOST_SOURCES) $(NO_CUDA_SOURCES) $(CLI_SOURCES), \
    $(sort $(shell find src golden kernels -name '*.cpp')))
KERNEL_SOURCES := $(wildcard kernels/cuda/*.cu)
SIM_SOURCES := $(wildcard tests/sim/*.cpp) golden/tensor_core.cpp

# Each is rewritten only when its text changes, so that other flags rebuild what they affect.
remember = $(shell mkdir -p $(BUILD)/generated && echo '$(2)' | cmp -s - $(BUILD)/$(1) || echo '$(2)' >$(BUILD)/$(1))$(BUILD)/$(1)

# The sources $(1), joined into one for each folder, which compiles several times sooner. Vector code includes itself,
# and the example operator replaces the registry, so those stay apart.
VECTOR_SOURCES := $(shell grep -rl --include='*.cpp' foreach_target.h src golden kernels)
APART := $(VECTOR_SOURCES) src/ops/registry.cpp
united = $(filter $(APART),$(1)) $(shell scripts/make/unite.sh $(BUILD)/generated $(filter-out $(APART),$(1)))
COMMON_SOURCES := $(call united,$(COMMON_SOURCES))
CLI_SOURCES := $(call united,$(CLI_SOURCES))
LIBRARY_SOURCES := $(call united,$(LIBRARY_SOURCES))

objects = $(1:%.cpp=$(BUILD)/obj/%.o)
# The united objects of the folders $(1), which are named with dashes for slashes.
folder_objects = $(call objects,$(1:%=$(BUILD)/generated/%.cpp))
COMMON := $(call objects,$(COMMON_SOURCES))
CLI := $(call objects,$(CLI_SOURCES))
CUDA_HOST := $(call objects,$(CUDA_HOST_SOURCES))
NO_CUDA := $(call objects,$(NO_CUDA_SOURCES))
REAL_KERNELS := $(KERNEL_SOURCES:%.cu=$(BUILD)/obj/%.nvcc.o)
EMULATED_KERNELS := $(KERNEL_SOURCES:%.cu=$(BUILD)/obj/%.emulated.o)
SIM_LIBRARY := $(BUILD)/lib/librankcheck-sim.so
SIM_RPATH := -Wl,-rpath,'$$ORIGIN/../lib'
PROGRAM := $(BUILD)/bin/rankcheck
LIBRARY := $(BUILD)/lib/librankcheck.so

HOST_STAMP := $(call remember,host.flags,$(CXX) $(CXXFLAGS) $(CPPFLAGS) $(HDF5_INCLUDES))
# This one stands before the real mpi.h, so that another MPI rebuilds only the objects that include it.
MPI_HEADER := \#include_next <mpi.h>
MPI_STAMP := $(call remember,generated/mpi.h,$(MPI_HEADER)  // $(MPI_INCLUDES))
MPIRUN_STAMP := $(call remember,generated/mpirun.inc,"$(MPIRUN)")
ARCHITECTURES_STAMP := $(call remember,generated/architectures.inc,"$(ARCHITECTURES)")
CUDA_STAMP := $(call remember,cuda.flags,$(NVCC) $(NVCC_GENCODE) $(CUDA_INCLUDES))
LINK_STAMP := $(call remember,link.flags,$(LDFLAGS) $(LIBS) $(CUDA_LIBS) $(COMMON_SOURCES))

step = @mkdir -p $(@D) && echo '  $(1) $@' &&

.PHONY: all library sim run bundle
.DELETE_ON_ERROR:

all: $(PROGRAM) ## build build/bin/rankcheck, with CUDA where the toolkit and NCCL are found
ifndef HAVE_CUDA
	@echo 'This is a CPU-only build ($(WHY_NO_CUDA)). It leaves out the CUDA backend, NCCL and the emulator,'
	@echo 'which needs their headers too. For those, install the CUDA Toolkit (12 or 13) and NCCL and set CUDA_HOME'
	@echo 'and NCCL_HOME, or run `make setup-cuda`, which needs no GPU.'
endif

run: all ## run the smoke suite on RANKS ranks (4)
	MPIRUN=$(MPIRUN) scripts/local-mpirun.sh -n $(RANKS) $(PROGRAM) run smoke $(if $(HAVE_CUDA),,--backend cpu)

bundle: all ## pack the program, mpirun and their libraries for a node without MPI, HDF5 or a network
	MPIRUN=$(MPIRUN) scripts/bundle/pack.sh $(PROGRAM) $(BUILD)/rankcheck-bundle.tar.gz

library: $(LIBRARY) ## build build/lib/librankcheck.so, which judges in memory and needs no MPI, HDF5 or CUDA

# The program links the same objects. A symbol from outside the library's folders is an error here.
$(LIBRARY): $(call objects,$(LIBRARY_SOURCES))
	$(call step,link) $(LINK) -shared -Wl,-soname,$(@F),--no-undefined $(LIBRARY_LIBS)

PROGRAM_OBJECTS := $(CLI) $(COMMON) $(if $(HAVE_CUDA),$(CUDA_HOST) $(REAL_KERNELS),$(NO_CUDA))
$(PROGRAM): $(PROGRAM_OBJECTS) $(LINK_STAMP)
	$(call step,link) $(LINK) $(LIBS) $(CUDA_LIBS)

ifdef HAVE_CUDA
sim: $(BUILD)/bin/rankcheck-sim ## build build/bin/rankcheck-sim, whose kernels and NCCL calls run on the emulator
else
sim:
	@echo 'The emulator needs the CUDA and NCCL headers ($(WHY_NO_CUDA)); `make setup-cuda` fetches them.' >&2; false
endif

$(BUILD)/bin/rankcheck-sim: $(CLI) $(COMMON) $(CUDA_HOST) $(EMULATED_KERNELS) $(SIM_LIBRARY) $(LINK_STAMP)
	$(call step,link) $(LINK) $(SIM_RPATH) $(LIBS)

$(SIM_LIBRARY): $(call objects,$(SIM_SOURCES)) $(LINK_STAMP)
	$(call step,link) $(LINK) -shared -Wl,-soname,$(@F) $(MPI_LIBS) -lfmt -lboost_context

$(call objects,$(SIM_SOURCES)) $(CUDA_HOST): $(CUDA_STAMP)

# It halves the time of a build. A compiler that cannot use it reads the header itself.
PRECOMPILED := $(BUILD)/generated/precompiled.h
$(COMMON) $(CLI): private FIRST_FLAGS := $(if $(findstring clang,$(CXX)),,-include $(PRECOMPILED))
$(COMMON) $(CLI): $(PRECOMPILED).gch
$(PRECOMPILED).gch: scripts/make/precompiled.h $(HOST_STAMP)
	$(call step,c++ ) cp $< $(PRECOMPILED) && $(CXX) $(LANGUAGE) $(CXXFLAGS) $(INCLUDES) $(CPPFLAGS) -x c++-header $< -o $@

# Under the sanitizers, only the code with long loops is worth the compiler's time. A null pointer faults anyway.
ifdef SANITIZE
$(call folder_objects,$(addprefix src-,bench cli comm commands fleet io job perflog plugin report results trial)): \
    private FIRST_FLAGS := -O0 --param asan-instrumentation-with-call-threshold=0 -fno-sanitize=null,vptr
endif

$(BUILD)/obj/%.o: %.cpp $(HOST_STAMP)
	$(call step,c++ ) $(COMPILE)

# -MMD leaves out a header that is first read from within Highway's foreach_target.h.
$(call objects,$(wildcard kernels/cpu/*.cpp)): $(wildcard kernels/cpu/*-inl.h)
$(call objects,$(wildcard golden/block_*.cpp)): $(wildcard golden/*-inl.h)
$(call objects,$(shell grep -l rounding_lanes.h $(VECTOR_SOURCES))): src/core/rounding_lanes.h

$(BUILD)/obj/%.emulated.o: FIRST_FLAGS := $(EMULATED_FLAGS)
$(BUILD)/obj/%.emulated.o: %.cu $(HOST_STAMP) $(CUDA_STAMP)
	$(call step,c++ ) $(COMPILE)

# The tensor-core kernels must keep all their state in registers. Where another toolkit spills, they are only slower.
$(BUILD)/obj/kernels/cuda/%_mma.nvcc.o: NO_SPILLS := -Xptxas -warn-spills,-warn-lmem-usage $(if $(WERROR),-Xptxas -Werror)
$(BUILD)/obj/%.nvcc.o: %.cu $(CUDA_STAMP)
	$(call step,nvcc) $(NVCC) $(NVCC_FLAGS) $(NO_SPILLS) -MMD -MP -c $< -o $@

SUITES := $(sort $(wildcard src/cases/suites/*.toml))
GENERATED := $(BUILD)/generated/default_limits.inc $(BUILD)/generated/suites.inc $(BUILD)/generated/mma_layouts.csv.inc

$(call folder_objects,src-cases): $(BUILD)/generated/suites.inc
$(BUILD)/generated/suites.inc: $(SUITES) src/cases/suites
	$(call step,text) for file in $(SUITES); do \
	    printf '{"%s", R"toml(' "$$(basename "$$file" .toml)"; cat "$$file"; echo ')toml"},'; done >$@

$(call folder_objects,src-screen): $(BUILD)/generated/default_limits.inc
$(BUILD)/generated/default_limits.inc: src/screen/default_limits.toml
	$(call step,text) { printf 'R"toml('; cat $<; echo ')toml"'; } >$@

$(call objects,tests/sim/warp.cpp): $(BUILD)/generated/mma_layouts.csv.inc
$(BUILD)/generated/mma_layouts.csv.inc: tests/data/mma_layouts.csv
	$(call step,text) { printf 'R"csv('; cat $<; echo ')csv"'; } >$@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
