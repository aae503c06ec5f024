# The short way in. Everything here is also plain CMake: see docs/contributing.md.
PRESET ?= release
BUILD := build/$(PRESET)
ETSCOPE := $(BUILD)/bin/etscope
SAMPLE := resources/sample/shapes-float resources/sample/shapes-int8
PREFIX ?= /usr/local
VENV ?= build/python
ZOO ?= build/zoo
BUILD_TYPE ?= Release
MACHINE := $(shell uname -m)
OTHER_MACHINE := $(filter-out $(MACHINE),x86_64 aarch64)

.PHONY: run configure build runners install package package-aarch64 test test-devices test-wheel test-debian-13
.PHONY: test-aarch64 test-python test-exports sweep zoo fuzz bench lint format pictures clean

# Opens the sample. With no display, prints the comparison, whose failure is the point, and saves a picture.
run: build
	@if [ -n "$$DISPLAY$$WAYLAND_DISPLAY" ]; then $(ETSCOPE) $(SAMPLE); else \
	    $(ETSCOPE) compare $(SAMPLE); [ $$? -eq 1 ] && $(ETSCOPE) screenshot $(SAMPLE) -o build/sample.png && \
	    printf '\nThere is no display, so a picture of the window is in build/sample.png\n'; fi

configure:
	@packaging/setup build
	@case $(PRESET) in *san|dev) packaging/setup fuzz ;; esac
	@cmake --preset $(PRESET) --log-level=WARNING $(CMAKE_FLAGS)
	@# In a folder that had another compiler, CMake starts afresh and forgets the preset.
	@grep -q ^CMAKE_UNITY_BUILD $(BUILD)/CMakeCache.txt || cmake --preset $(PRESET) --log-level=WARNING $(CMAKE_FLAGS)

build: configure
	cmake --build --preset $(PRESET) --target etscope etscope-gui

# `build` makes the runner for this machine, and this adds the one for the other architecture.
runners: build
	@packaging/setup runners
	packaging/runner/build $(OTHER_MACHINE) $(BUILD)

install: configure
	cmake --build --preset $(PRESET) --target etscope_man etscope-gui etscope_api
	cmake --install $(BUILD) --prefix "$(PREFIX)"

# Packages are installed first, since one may replace a precompiled header.
package:
	@packaging/setup package
	@$(MAKE) --no-print-directory runners
	cmake --build --preset $(PRESET) --target etscope_man etscope-gui
	packaging/deb/build $(BUILD) build/packages
	packaging/archive/build $(MACHINE) $(BUILD) build/packages
	packaging/wheel/build $(MACHINE) build/packages
	tests/package/validate build/packages

# These four work in minimal Debian systems under build/roots, and need root; see docs/contributing.md.
package-aarch64:
	@packaging/setup platforms
	tests/platforms/from-clone packaging/archive/cross-build build/roots/aarch64 $(BUILD_TYPE)
	install -D -m 644 -t build/packages build/roots/aarch64/root/etscope/build/packages/*
	packaging/wheel/build aarch64 build/packages

test-aarch64: package-aarch64
	tests/platforms/wheel aarch64 build/packages build/roots/wheel
	tests/platforms/from-clone tests/platforms/aarch64 build/roots/aarch64 $(BUILD_TYPE)

test-wheel: package
	@packaging/setup platforms
	tests/platforms/wheel $(MACHINE) build/packages build/roots/wheel

test-debian-13:
	@packaging/setup platforms
	tests/platforms/from-clone tests/platforms/debian-13 build/roots/debian-13 $(BUILD_TYPE)

# Packages are installed first, since one may replace a precompiled header.
test:
	@packaging/setup test
	@$(MAKE) --no-print-directory configure
	cmake --build --preset $(PRESET)
	ctest --preset $(PRESET)

# Real sshd, adbd and QEMU. It needs root; see docs/contributing.md.
test-devices: runners
	@packaging/setup devices
	cmake --build --preset $(PRESET) --target core_tests
	tests/devices/fetch-servers build/servers
	tests/devices/with-servers build/servers ctest --preset $(PRESET) --parallel 1 --tests-regex '^test_(remote|emulated)$$'

# The tests that need PyTorch; `make test` runs the others. VENV may name an environment that has the extra `test`.
test-python: build $(VENV)/bin/pytest
	ETSCOPE="$(abspath $(ETSCOPE))" $(VENV)/bin/python -m pytest packaging/python --ignore packaging/python/tests/without_pytorch

# The tests of the export hook on the oldest ExecuTorch, and with optimum-executorch, which needs an older PyTorch.
test-exports: build
	@packaging/setup python
	for packages in executorch==1.0.1 'executorch==1.1.0 torch==2.10.0 optimum-executorch==1.1.0'; do \
	    python3 -m venv --clear build/exports && build/exports/bin/pip install --quiet pytest safetensors $$packages && \
	    ETSCOPE="$(abspath $(ETSCOPE))" build/exports/bin/python -m pytest packaging/python/tests/test_hook.py || exit; done

# Holds replay against PyTorch's own operator samples on the real runtime; see docs/methods.md.
sweep: build $(VENV)/bin/pytest
	$(VENV)/bin/python tests/tools/sweep_ops.py --etscope $(ETSCOPE)

# Checks pretrained models, and counts the wrong verdicts. Of Resemblyzer only the weights are used.
zoo: build $(VENV)/bin/pytest
	$(VENV)/bin/pip install --quiet scikit-image timm
	$(VENV)/bin/pip install --quiet --no-deps resemblyzer==0.1.4
	$(VENV)/bin/python tests/zoo/tally.py $(ETSCOPE) $(ZOO)

build/python/bin/pytest: packaging/python/pyproject.toml
	@packaging/setup python
	python3 -m venv build/python
	build/python/bin/pip install --quiet --editable 'packaging/python[test]'
	touch $@

fuzz:
	tests/fuzz/run $(SECONDS)

# PEER_PYTHON names a Python with executorch and torchvision; see docs/performance.md.
bench: configure
	cmake --build --preset $(PRESET) --target etscope etscope-gui bench_core bench_window
	tests/bench/run $(BUILD)

lint: configure
	cmake --build --preset $(PRESET)
	packaging/lint $(BUILD)

format:
	@packaging/setup lint
	git ls-files -z '*.cpp' '*.h' | xargs -0 clang-format -i

pictures: build
	docs/make-pictures $(ETSCOPE)
	docs/make-guides $(ETSCOPE)

clean:
	rm -rf build
