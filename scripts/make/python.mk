# The Python package. setup.py builds its extension module through `make extension`.

PACKAGE_SOURCES := $(wildcard python/rankcheck/*.py python/rankcheck/*.pyi python/binding/*) setup.py pyproject.toml
WHEEL := $(BUILD)/wheel/made

.PHONY: wheel extension test-python test-pip

$(PYTHON_TOOLS)/installed: python/requirements.txt
	@scripts/setup.sh python3-venv python3-dev
	@$(PYTHON) -m venv --clear $(@D)
	@$(@D)/bin/pip install --quiet --requirement $<
	@touch $@

wheel: $(WHEEL) ## make a Python wheel in build/wheel, which holds the libraries that it needs

# The library's objects come first, so that no other make builds them at the same time.
$(WHEEL): $(call objects,$(LIBRARY_SOURCES)) $(PACKAGE_SOURCES) $(PYTHON_TOOLS)/installed
	@rm -rf $(@D) $(BUILD)/setuptools
	@env -u MAKEFLAGS RANKCHECK_BUILD=$(BUILD) $(PYTHON_TOOLS)/bin/pip wheel --quiet --no-deps --no-build-isolation \
	    --wheel-dir $(BUILD)/setuptools .
	@PATH="$(abspath $(PYTHON_TOOLS))/bin:$$PATH" auditwheel repair --wheel-dir $(@D) $(BUILD)/setuptools/*.whl \
	    >$(BUILD)/setuptools/repair.log 2>&1 || { cat $(BUILD)/setuptools/repair.log; false; }
	@ls $(@D)/*.whl && touch $@

# The tests import the wheel, as it is installed.
$(BUILD)/wheel/installed: $(WHEEL)
	@rm -rf $@ && $(PYTHON_TOOLS)/bin/pip install --quiet --no-deps --target $@ $(@D)/*.whl

test-python: all $(BUILD)/wheel/installed $(PEERS_READY) ## test the Python package from its wheel, with PyTorch and JAX
	PYTHONPATH=$(abspath $(BUILD)/wheel/installed) RANKCHECK_BUILD=$(BUILD) $(PEERS_PYTHON) -m pytest -q \
	    -p no:cacheprovider tests/python $(PYTHON_FLAGS)

test-pip: $(WHEEL) ## install the package from a clone, a git URL and the wheel, each into a new environment
	RANKCHECK_BUILD=$(BUILD) $(PYTHON) -m pytest -q -p no:cacheprovider tests/package/test_pip.py

python_includes = $(shell "$(1)" -c 'import nanobind, sysconfig; \
    print("-isystem", sysconfig.get_path("include"), "-isystem", nanobind.include_dir())')

ifdef EXTENSION_PYTHON
ask_python = $(shell "$$EXTENSION_PYTHON" -c 'import nanobind, sysconfig; print($(1))')
EXTENSION_SUFFIX := $(call ask_python,sysconfig.get_config_var("EXT_SUFFIX"))
NANOBIND := $(call ask_python,nanobind.source_dir())
EXTENSION_BUILD := $(BUILD)/extension/$(EXTENSION_SUFFIX:.%.so=%)-$(call ask_python,nanobind.__version__)
EXTENSION_FLAGS := $(call python_includes,$$EXTENSION_PYTHON) -fvisibility=hidden -DNDEBUG -O1
BINDING := $(call united,$(wildcard python/binding/*.cpp))
# These objects have no lists of their headers, since pip removes nanobind's after each build.
EXTENSION_HEADERS := $(shell find python/binding src/core src/cases src/judge src/ops src/check golden kernels -name '*.h')

# Python prefers the module for its own version, which needs no other package. Any other version takes the second.
extension: $(EXTENSION_BUILD)/_core$(EXTENSION_SUFFIX) $(EXTENSION_BUILD)/_core.abi3.so
	@mkdir -p "$$EXTENSION_FOLDER" && cp $^ "$$EXTENSION_FOLDER"

$(EXTENSION_BUILD)/stable.o: ABI := -DPy_LIMITED_API=0x030B0000 -DNB_BACKEND_MODULE=nanobind_backend -DNB_BACKEND_PYPI=nanobind-backend
$(EXTENSION_BUILD)/own.o $(EXTENSION_BUILD)/stable.o: $(BINDING) $(wildcard python/binding/*.cpp) $(EXTENSION_HEADERS) $(HOST_STAMP)
	$(call step,c++ ) $(CXX) $(LANGUAGE) $(WARNINGS) $(HEADER_WARNINGS) $(CXXFLAGS) $(EXTENSION_FLAGS) $(ABI) $(INCLUDES) $(CPPFLAGS) -c $< -o $@

$(EXTENSION_BUILD)/nanobind.o: $(HOST_STAMP)
	$(call step,c++ ) $(CXX) $(LANGUAGE) $(EXTENSION_FLAGS) -fno-strict-aliasing -I$(NANOBIND)/../ext/robin_map/include \
	    -c $(NANOBIND)/nb_combined.cpp -o $@

$(EXTENSION_BUILD)/_core$(EXTENSION_SUFFIX): $(EXTENSION_BUILD)/own.o $(EXTENSION_BUILD)/nanobind.o
$(EXTENSION_BUILD)/_core.abi3.so: $(EXTENSION_BUILD)/stable.o
$(EXTENSION_BUILD)/_core$(EXTENSION_SUFFIX) $(EXTENSION_BUILD)/_core.abi3.so: $(call objects,$(LIBRARY_SOURCES)) python/binding/exports.map
	$(call step,link) $(LINK) -shared -Wl,--version-script=python/binding/exports.map $(LIBRARY_LIBS)
else
extension:
	@echo 'setup.py runs this target; use `pip install .` or `make wheel`' >&2; false
endif
