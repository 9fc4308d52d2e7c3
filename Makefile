# Every target installs what it needs first. docs/development.md describes them.
PREFIX ?= /usr/local
export GPUNODE_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpunode
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

# $(call build,PRESET,TARGETS): all targets if none is named.
build = cmake --preset $(1) --log-level=WARNING >/dev/null && cmake --build --preset $(1) $(if $(2),--target $(2))

.PHONY: all run test asan lint format bench install package clean
.NOTPARALLEL:

all:
	@scripts/setup build
	$(call build,release,gpunode)

run: all
	@scripts/demo build/release

test: package
	@scripts/setup test containers
	$(call build,release)
	scripts/test build/release unit cli e2e

asan:
	@scripts/setup build test
	$(call build,asan)
	scripts/test build/asan unit cli

lint:
	@scripts/setup build test lint
	cmake --preset dev >/dev/null
	scripts/lint

format:
	@scripts/setup lint
	scripts/lint --format

bench:
	@scripts/setup build bench
	$(call build,release,gpunode sim)
	bench/run --gpunode build/release/gpunode --libraries build/release/sim

install: all
	cmake --install build/release --prefix $(PREFIX) --strip

package: all
	cpack --config build/release/CPackConfig.cmake

clean:
	rm -rf build
