# Every target installs what it needs first. docs/development.md describes them.
PREFIX ?= /usr/local
ARM64 ?= yes
export GPUNODE_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpunode
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

# $(call build,PRESET,TARGETS): all targets if none is named.
build = tools/check_directories.py && cmake --preset $(1) --log-level=NOTICE >/dev/null && \
        cmake --build --preset $(1) $(if $(2),--target $(2))

.PHONY: all run test test-gpu test-arm64 asan asan-build tsan tsan-build lint format bench install package package-arm64 release clean
.NOTPARALLEL:

all:
	@scripts/setup build release
	$(call build,release,manual)

run: all
	@scripts/demo build/release

test: package
	@scripts/setup test containers extras
	$(call build,release)
	scripts/test build/release unit cli e2e

test-gpu: all
	scripts/test-gpu build/release

test-arm64: package-arm64
	@scripts/setup test
	$(call build,arm64,sim)
	scripts/test build/arm64 arm64

asan-build:
	@scripts/setup build test extras
	$(call build,asan)

asan: asan-build
	scripts/test build/asan unit cli

tsan-build:
	@scripts/setup build test
	$(call build,tsan)

tsan: tsan-build
	scripts/test build/tsan races

lint:
	@scripts/setup build test lint
	cmake --preset dev >/dev/null
	scripts/lint

format:
	@scripts/setup lint
	scripts/lint --format

bench: all
	@scripts/setup test bench
	$(call build,release,sim)
	bench/run --gpunode build/release/gpunode --libraries build/release/sim

install: all
	cmake --install build/release --prefix $(PREFIX) --strip

package: all
	@scripts/setup package
	$(call build,release,packages)

package-arm64:
	@scripts/setup build package arm64
	$(call build,arm64,packages)

release: package $(if $(filter no,$(ARM64)),,package-arm64)
	@scripts/setup kubernetes
	tools/build_release.py --helm "$(GPUNODE_CACHE)/kubelet/bin/helm" --url "$(RELEASE_URL)" \
	  build/release $(if $(filter no,$(ARM64)),,build/arm64)

clean:
	rm -rf build
