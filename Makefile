# The short way in. Everything here is also plain CMake: see docs/contributing.md.
PRESET ?= release
BUILD := build/$(PRESET)
ETSCOPE := $(BUILD)/bin/etscope
SAMPLE := resources/sample/shapes-float resources/sample/shapes-int8
PREFIX ?= /usr/local
VENV ?= build/python
BUILD_TYPE ?= Release
OTHER_MACHINE := $(filter-out $(shell uname -m),x86_64 aarch64)

.PHONY: run build runners install package test test-devices test-wheel test-debian-13 test-aarch64 test-python test-exports sweep fuzz bench lint format pictures configure clean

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
	cmake -S app/runner -B build/runner-$(OTHER_MACHINE) -G Ninja --log-level=WARNING -DCMAKE_SYSTEM_NAME=Linux \
	    -DCMAKE_SYSTEM_PROCESSOR=$(OTHER_MACHINE) -DCMAKE_CXX_COMPILER=$(OTHER_MACHINE)-linux-gnu-g++
	cmake --build build/runner-$(OTHER_MACHINE)
	cp -r build/runner-$(OTHER_MACHINE)/lib $(BUILD)

install: configure
	cmake --build --preset $(PRESET) --target etscope_man etscope-gui etscope_api
	cmake --install $(BUILD) --prefix "$(PREFIX)"

# Packages are installed first, since one may replace a precompiled header.
package:
	@packaging/setup package
	@$(MAKE) --no-print-directory runners
	cmake --build --preset $(PRESET) --target etscope_man etscope-gui
	packaging/deb/build $(BUILD) build/packages
	packaging/archive/build $(BUILD) build/packages
	packaging/wheel/build build/packages
	tests/package/validate build/packages

# These three work in minimal Debian systems under build/roots, and need root; see docs/install.md.
test-wheel: package
	@packaging/setup platforms
	tests/platforms/wheel build/packages build/roots/wheel

test-debian-13 test-aarch64: test-%:
	@packaging/setup platforms
	tests/platforms/from-clone $* build/roots/$* $(BUILD_TYPE)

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

# VENV may name an environment that already has executorch, safetensors, transformers and pytest.
test-python: build $(VENV)/bin/pytest
	ETSCOPE="$(abspath $(ETSCOPE))" $(VENV)/bin/python -m pytest packaging/python

# The tests of the export hook on the oldest ExecuTorch, and with optimum-executorch, which needs an older PyTorch.
test-exports: build
	@packaging/setup python
	for packages in executorch==1.0.1 'executorch==1.1.0 torch==2.10.0 optimum-executorch==1.1.0'; do \
	    python3 -m venv --clear build/exports && build/exports/bin/pip install --quiet pytest safetensors $$packages && \
	    ETSCOPE="$(abspath $(ETSCOPE))" build/exports/bin/python -m pytest packaging/python/tests/test_hook.py || exit; done

# Holds replay against PyTorch's own operator samples on the real runtime; see docs/ops.md.
sweep: build $(VENV)/bin/pytest
	$(VENV)/bin/python tests/tools/sweep_ops.py --etscope $(ETSCOPE)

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
