# Needs Python 3.11 or later, make and Rust. Everything else goes into .venv.
PYTHON ?= python3
# Without bytecode, every process that a test starts would compile the package again.
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
UV := $(BIN)/uv
CARGO := --manifest-path engine/Cargo.toml

PACKAGED := $(shell find src/leakbench capture analysis datasets firmware configs -type f \
	-not -name '*.pyc' -not -name '*.so' | sort)
ENGINE := $(shell find engine -path engine/target -prune -o -type f -print)
# The editable install links each file by name, so a new file needs a new install.
STAMP := .venv/installed-$(firstword $(shell echo $(PACKAGED) | cksum))

# `setup` and `wheel` give cargo the same settings, so that it compiles the engine once for both.
# They give it the same name too, or the wheel would get the copy in src/ as well.
BUILD := PYO3_PYTHON="$(CURDIR)/$(BIN)/python" SETUPTOOLS_EXT_SUFFIX=.abi3.so
ifeq ($(shell uname -s),Linux)
MACHINE := $(shell uname -m)
BUILD += CARGO_TARGET_$(shell echo $(MACHINE) | tr a-z A-Z)_UNKNOWN_LINUX_GNU_LINKER="$(CURDIR)/.ci/link-manylinux"
endif

.PHONY: setup demo test test-engine test-python test-neon wheel check-wheel schema picture lint format bench clean
.PHONY: gate gate-parts gate-decaps gate-faults

setup: $(STAMP)

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

# The dependencies come first, since one of them is the linker.
.venv/build-tools: $(UV) pyproject.toml
	$(UV) pip install --quiet --python $(BIN)/python --requirements pyproject.toml --group wheel
	touch $@

$(STAMP): .venv/build-tools $(ENGINE)
	rm -f src/leakbench/*.so
	$(BUILD) $(UV) pip install --quiet --python $(BIN)/python --reinstall-package leakbench \
		--compile-bytecode --editable '.[cluster,hardware,lascar,scared]' --group dev
	rm -f .venv/installed-*
	touch $@

demo: setup
	$(BIN)/leakbench run gadgets/secand-c --out results/secand-c; test $$? -eq 1
	$(BIN)/leakbench run gadgets/secand --out results/secand

# Side by side, since each leaves a core idle at times.
test: setup
	@$(MAKE) --no-print-directory --jobs 2 test-engine test-python

test-engine:
	cargo test --quiet $(CARGO) --workspace --exclude leakbench-python --lib

# Some tests run make, which would ask for this one's job server.
test-python: setup
	env -u MAKEFLAGS $(BIN)/pytest --quiet --numprocesses auto --dist worksteal $(PYTEST)

# The engine's tests on the path that Arm computers take. Needs qemu-aarch64.
test-neon:
	rustup target add aarch64-unknown-linux-musl
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_MUSL_LINKER=rust-lld \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_MUSL_RUNNER=qemu-aarch64 cargo test --quiet $(CARGO) --lib \
		--target aarch64-unknown-linux-musl --package leakbench-emulator --package leakbench-moments

# On Linux. setuptools would pack whatever an earlier build left in build/lib*.
wheel: .venv/build-tools
	rm -rf build/lib* build/bdist* build/wheel dist
	$(BUILD) $(UV) build --quiet --wheel --out-dir build/wheel
	PATH="$(CURDIR)/$(BIN):$$PATH" auditwheel repair --plat manylinux_2_17_$(MACHINE) --only-plat \
		--wheel-dir dist build/wheel/*.whl

check-wheel: wheel
	bash tests/check_wheel.sh dist/*.whl

# Every bundled campaign is in one of three groups, with shorter runs than its own. Those in `faults`
# are there for their fault tables, which run whole. LAC is unmasked, with thousands of findings, so
# .ci/unmasked runs it as a control. `make gate GATE=--update` accepts the present state.
BUNDLED = $(shell $(BIN)/python -c 'import leakbench; print(*leakbench.bundled_campaigns())')
FAULTS = $(filter-out faults/lac-%,$(filter faults/%,$(BUNDLED))) .ci/unmasked
DECAPS = $(filter mlkem/decaps% mlkem/encaps mlkem/keygen mlkem/store-key saber/decaps,$(BUNDLED))
PARTS = $(filter-out faults/% $(DECAPS),$(BUNDLED))
gate_group = @$(BIN)/leakbench gate $(2) --traces $(3) --baseline .ci/baseline-$(1).toml \
	--out results/gate-$(1) $(GATE)

gate: gate-parts gate-decaps gate-faults

gate-parts: setup
	$(call gate_group,parts,$(PARTS),10000)

gate-decaps: setup
	$(call gate_group,decaps,$(DECAPS),2048)

gate-faults: setup
	$(call gate_group,faults,$(FAULTS),400)

schema: setup
	$(BIN)/leakbench schema > docs/campaign.schema.json

picture: setup
	$(BIN)/python docs/report_picture.py

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy --package leakbench
	$(BIN)/mypy benchmarks
	cargo fmt $(CARGO) --all --check
	PYO3_PYTHON=$(CURDIR)/$(BIN)/python cargo clippy --quiet $(CARGO) --all-targets -- --deny warnings

format: setup
	$(BIN)/ruff check --fix --exit-zero
	$(BIN)/ruff format
	cargo fmt $(CARGO) --all

bench: setup
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/commands.py long
	$(BIN)/python benchmarks/faults.py
	$(UV) pip install --quiet --python $(BIN)/python --group bench
	$(BIN)/python benchmarks/statistics_speed.py
	$(BIN)/python benchmarks/stored_speed.py
	$(BIN)/python benchmarks/pairs_speed.py stored

clean:
	rm -rf .venv build dist engine/target results *.egg-info src/leakbench/*.so
