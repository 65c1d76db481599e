# The tests against other people's code, and the Python environment that holds it.

PEERS_ENVIRONMENT := $(BUILD)/peers
PEERS_PYTHON ?= $(PEERS_ENVIRONMENT)/bin/python
# What a target needs before it runs PEERS_PYTHON: nothing, if that is the user's own.
PEERS_READY := $(if $(filter $(PEERS_ENVIRONMENT)/bin/python,$(PEERS_PYTHON)),$(PEERS_ENVIRONMENT)/installed)

.PHONY: setup-peers test-peers known-answers

setup-peers: $(PEERS_READY) ## install PyTorch, Transformers, JAX and SciPy from PyPI into build/peers

test-peers: all $(if $(HAVE_CUDA),sim) $(PEERS_READY) ## judge PyTorch and SciPy, on GPT-2's activations too, and run the guide
	RANKCHECK_BUILD=$(BUILD) $(PEERS_PYTHON) -m pytest -q -p no:cacheprovider tests/peers \
	    $(if $(HAVE_CUDA),,--no-emulator) $(PEERS_FLAGS)

known-answers: $(PEERS_READY) ## write the known answers in tests/data again, from PyTorch, SciPy, ml_dtypes and CuTe
	$(PEERS_PYTHON) -B tests/data/make/make.py tests/data

# uv fetches and unpacks the wheels side by side, which pip does one at a time.
$(PEERS_ENVIRONMENT)/installed: tests/peers/requirements.txt
	@scripts/setup.sh python3-venv
	@echo "setup: installing $< into $(@D)"
	@$(PYTHON) -m venv --clear $(@D)
	@$(@D)/bin/pip install --quiet uv==0.13.15
	@$(@D)/bin/uv pip install --quiet --no-cache --no-deps --python $(@D)/bin/python --requirements $<
	@touch $@
