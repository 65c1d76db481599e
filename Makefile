# `make help` lists the targets. scripts/make/ holds the parts: where things are, how they build, and the tests.
.DEFAULT_GOAL := all
MAKEFLAGS += --no-print-directory --no-builtin-rules

BUILD ?= build
RANKS ?= 4

.PHONY: help setup setup-cuda clean

help: ## list these targets
	@grep -hE '^[a-z-]+:.*## ' Makefile scripts/make/*.mk | sed -E 's/:.*## /\t/' | expand -t 16
	@echo
	@echo 'Variables: CUDA=0, CUDA_HOME, NCCL_HOME, MPI_HOME, WITH_MPI=mpich, HDF5_HOME, NVCC_GENCODE, RANKS, BUILD, SANITIZE=1'

setup: ## install the missing packages with apt, as root or through sudo
	@scripts/setup.sh
	@scripts/fetch-stand-in-headers.sh build/cuda/stand-ins

setup-cuda: setup ## fetch NVIDIA's compiler, headers and NCCL from PyPI into build/cuda, unless they are installed
	@scripts/fetch-cuda.sh build/cuda
	@scripts/fetch-stand-in-headers.sh build/cuda/stand-ins

clean: ## remove what was built
	rm -rf $(filter-out $(BUILD)/cuda,$(wildcard $(BUILD)/*))

# These change what the build finds, so the other goals run afterwards, in a make that looks again.
FIRST_GOALS := $(filter setup setup-cuda clean,$(MAKECMDGOALS))
LATER_GOALS := $(filter-out $(FIRST_GOALS) help,$(MAKECMDGOALS))

ifneq ($(FIRST_GOALS),)
.PHONY: later $(LATER_GOALS)
$(LATER_GOALS): later ; @:
later: $(FIRST_GOALS) ; @$(MAKE) $(LATER_GOALS)
else ifneq ($(MAKECMDGOALS),help)
ifeq ($(findstring -j,$(MAKEFLAGS) $(shell echo "$$MAKEFLAGS")),)
MAKEFLAGS += -j$(shell nproc)
endif
include $(patsubst %,scripts/make/%.mk,find build tests plugins peers python reports cluster package bench gpu)
endif
