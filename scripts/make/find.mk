# Finds MPI, HDF5, CUDA and NCCL.

# The library and the Python package need none of them.
require = $(if $(filter-out library extension wheel,$(or $(MAKECMDGOALS),all)),$(error $(1)))
comma := ,
rpath = $(addprefix -Wl$(comma)-rpath$(comma),$(abspath $(1)))

MPI_BIN := $(if $(MPI_HOME),$(MPI_HOME)/bin/)
# Debian installs several side by side, as mpicc.mpich and mpicc.openmpi.
MPI_SUFFIX := $(if $(WITH_MPI),.$(WITH_MPI))
MPI_FLAGS := $(shell $(MPI_BIN)mpicc$(MPI_SUFFIX) -show 2>/dev/null)
ifeq ($(MPI_FLAGS),)
$(call require,$(MPI_BIN)mpicc$(MPI_SUFFIX) was not found: $(if $(WITH_MPI),install lib$(WITH_MPI)-dev,run `make setup`)$(comma) or set MPI_HOME)
endif
MPIRUN := $(MPI_BIN)mpirun$(MPI_SUFFIX)
MPI_INCLUDES := $(patsubst -I%,-isystem %,$(filter -I%,$(MPI_FLAGS))) -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX
MPI_LIBS := $(filter -L% -l% -Wl%,$(MPI_FLAGS)) $(if $(MPI_HOME),$(call rpath,$(MPI_HOME)/lib))

ifdef HDF5_HOME
HDF5_FLAGS := -I$(HDF5_HOME)/include -L$(HDF5_HOME)/lib $(call rpath,$(HDF5_HOME)/lib) -lhdf5
else
HDF5_FLAGS := $(shell pkg-config --cflags --libs hdf5-serial 2>/dev/null || pkg-config --cflags --libs hdf5 2>/dev/null)
endif
ifeq ($(HDF5_FLAGS),)
$(call require,HDF5 was not found: run `make setup`$(comma) or set HDF5_HOME)
endif
HDF5_INCLUDES := $(patsubst -I%,-isystem %,$(filter -I%,$(HDF5_FLAGS)))
HDF5_LIBS := $(filter-out -I%,$(HDF5_FLAGS))

# Prints the toolkit's folder, nccl.h and libnccl, or else what is missing.
CUDA_FOUND := $(shell CUDA_HOME='$(CUDA_HOME)' NCCL_HOME='$(NCCL_HOME)' scripts/find-cuda.sh)
HAVE_CUDA := $(if $(filter 0,$(CUDA)),,$(filter /%,$(firstword $(CUDA_FOUND))))
WHY_NO_CUDA := $(if $(filter 0,$(CUDA)),CUDA=0,$(CUDA_FOUND))
ifeq ($(CUDA)$(HAVE_CUDA),1)
$(error CUDA=1, but $(CUDA_FOUND))
endif

ifdef HAVE_CUDA
TOOLKIT := $(word 1,$(CUDA_FOUND))
NCCL_LIB := $(word 3,$(CUDA_FOUND))
NVCC := $(TOOLKIT)/bin/nvcc
# Machine code for each of these cards that the toolkit knows. The driver compiles the PTX for any other.
CARD_CODES := $(patsubst sm_%,%,$(filter sm_80 sm_89 sm_90 sm_100 sm_120,$(shell $(NVCC) --list-gpu-code | sort -V)))
NVCC_GENCODE ?= $(foreach code,$(CARD_CODES),-gencode arch=compute_$(code),code=sm_$(code)) \
    -gencode arch=compute_90,code=compute_90
# The code that nvcc puts in the program: sm_N for machine code, compute_N for PTX.
ARCHITECTURES := $(shell echo '$(NVCC_GENCODE)' | sed -E 's/(-arch|--gpu-architecture)[= ]+sm_([0-9]+[af]?)/sm_\2 compute_\2/g; \
    s/(^|[ =,])arch=compute_[0-9a-z]+//g' | grep -oE '(sm|compute)_[0-9]+[af]?')
# Naming /usr/include as a system folder would break the C++ library's #include_next.
CUDA_INCLUDES := $(addprefix -isystem ,$(filter-out /usr/include,$(sort $(TOOLKIT)/include $(patsubst %/nccl.h,%,$(word 2,$(CUDA_FOUND))))))
CUDA_INCLUDES += $(addprefix -isystem ,$(abspath $(wildcard build/cuda/stand-ins/include)))
CUDA_RUNTIME := -L$(TOOLKIT)/lib64 -L$(TOOLKIT)/lib -lcudart_static -ldl -lrt
CUDA_LIBS := $(CUDA_RUNTIME) $(NCCL_LIB) $(call rpath,$(dir $(NCCL_LIB)))
endif
