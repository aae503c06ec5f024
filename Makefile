# The short way in. Everything here is also plain CMake: see docs/contributing.md.
PRESET ?= release
BUILD := build/$(PRESET)
ETSCOPE := $(BUILD)/bin/etscope
SAMPLE := resources/sample/cpu-fp32 resources/sample/device-fp16

.PHONY: run build test bench lint format pictures configure clean

# Opens the sample. With no display, prints the comparison, whose failure is the point, and saves a picture.
run: build
	@if [ -n "$$DISPLAY$$WAYLAND_DISPLAY" ]; then $(ETSCOPE) $(SAMPLE); else \
	    $(ETSCOPE) compare $(SAMPLE); [ $$? -eq 1 ] && $(ETSCOPE) screenshot $(SAMPLE) -o build/sample.png && \
	    printf '\nThere is no display, so a picture of the window is in build/sample.png\n'; fi

configure:
	@packaging/setup build
	@cmake --preset $(PRESET) --log-level=WARNING $(CMAKE_FLAGS)

build: configure
	cmake --build --preset $(PRESET) --target etscope etscope-gui

test: configure
	cmake --build --preset $(PRESET)
	ctest --preset $(PRESET)

# CAPTURE names a large capture to replay, such as the one that tests/tools/record_mobilenet.py makes.
bench: configure
	cmake --build --preset $(PRESET) --target bench_core bench_window
	$(BUILD)/tests/bench_core $(CAPTURE)
	QT_QPA_PLATFORM=offscreen $(BUILD)/tests/bench_window

lint: configure
	cmake --build --preset $(PRESET)
	packaging/lint $(BUILD)

format:
	@packaging/setup lint
	git ls-files -z '*.cpp' '*.h' | xargs -0 clang-format -i

pictures: build
	docs/make-pictures $(ETSCOPE)

clean:
	rm -rf build
