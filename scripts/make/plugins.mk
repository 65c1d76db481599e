# The example plugins, their forms for the emulator, and the plugin with planted mistakes.

PLUGINS := $(BUILD)/plugins
PLUGIN_HEADER := include/rankcheck/plugin.h
EXAMPLES := $(addprefix $(PLUGINS)/,cdist_cpu.so attention_cpu.so attention_backward_cpu.so paged_attention_cpu.so \
    allreduce.so ring_attention.so shares.so $(if $(HAVE_CUDA),cdist_cuda.so))
EMULATED_EXAMPLES := $(if $(HAVE_CUDA),$(addprefix $(PLUGINS)/,allreduce-sim.so cdist_cuda-sim.so))

SHARED := -shared -fPIC -fvisibility=hidden -Iinclude
C_PLUGIN = $(CC) -std=c99 -pedantic -O2 $(WARNINGS) $(SHARED) $(LDFLAGS) -o $@ $<
CXX_PLUGIN = $(CXX) -std=c++20 $(WARNINGS) $(CXXFLAGS) $(SHARED) $(LDFLAGS) -o $@
WITH_NCCL := $(if $(HAVE_CUDA),-DWITH_NCCL $(CUDA_INCLUDES))

.PHONY: examples

examples: $(EXAMPLES) ## build the example plugins into build/plugins

test: $(EXAMPLES) $(EMULATED_EXAMPLES) $(PLUGINS)/planted.so
sanitized-run: $(PLUGINS)/planted.so

$(EXAMPLES) $(EMULATED_EXAMPLES) $(PLUGINS)/planted.so: $(PLUGIN_HEADER) $(HOST_STAMP) $(CUDA_STAMP)

$(PLUGINS)/%_cpu.so: examples/plugins/%_cpu.c
	$(call step,cc  ) $(C_PLUGIN) -lm

$(PLUGINS)/ring_attention.so $(PLUGINS)/shares.so: $(PLUGINS)/%.so: examples/plugins/%.c
	$(call step,cc  ) $(C_PLUGIN) $(MPI_INCLUDES) $(MPI_LIBS) -lm

$(PLUGINS)/allreduce.so: examples/plugins/allreduce.c
	$(call step,cc  ) $(C_PLUGIN) $(MPI_INCLUDES) $(WITH_NCCL) $(MPI_LIBS) $(if $(HAVE_CUDA),$(NCCL_LIB) $(call rpath,$(dir $(NCCL_LIB))))

$(PLUGINS)/cdist_cuda.so: examples/plugins/cdist_cuda.cu
	$(call step,nvcc) $(NVCC) -O2 -shared -Xcompiler -fPIC -ccbin $(CXX) $(NVCC_GENCODE) $(if $(WERROR),-Werror all-warnings) \
	    -Iinclude -L$(TOOLKIT)/lib -o $@ $<

$(PLUGINS)/allreduce-sim.so: examples/plugins/allreduce.c $(SIM_LIBRARY)
	$(call step,cc  ) $(C_PLUGIN) $(MPI_INCLUDES) $(WITH_NCCL) $(MPI_LIBS) $(SIM_LIBRARY) $(SIM_RPATH)

$(PLUGINS)/cdist_cuda-sim.so: examples/plugins/cdist_cuda.cu tests/sim/standalone.h $(SIM_LIBRARY)
	$(call step,c++ ) $(CXX_PLUGIN) -I. $(CUDA_INCLUDES) -include tests/sim/standalone.h $(EMULATED_FLAGS) $< -x none $(SIM_LIBRARY) $(SIM_RPATH)

$(PLUGINS)/planted.so: tests/planted/plugin/planted.cpp
	$(call step,c++ ) $(CXX_PLUGIN) -O0 $(MPI_INCLUDES) $< $(MPI_LIBS)
