# Every target installs what it needs, into .venv or into the active conda environment.
PYTHON ?= python3
UV := $(or $(shell command -v uv),$(CURDIR)/.uv/bin/uv)
CONDA_ACTIVE := $(if $(filter-out base,$(CONDA_DEFAULT_ENV)),$(CONDA_PREFIX))
ENV_DIR := $(or $(CONDA_ACTIVE),$(CURDIR)/.venv)
BIN := $(ENV_DIR)/bin
GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)

SCALE ?= $(if $(GPU),paper,cpu)
DEVICE ?= $(if $(GPU)$(filter gpu-check,$(MAKECMDGOALS)),cuda,cpu)
SEED ?= 0
# The build of torch: cpu, cuda (whichever suits the cards in sight), cu126 or pypi.
TORCH ?= $(if $(filter cuda%,$(DEVICE)),cuda,cpu)
INSTALLED := $(ENV_DIR)/.mfif-installed-$(firstword $(shell pwd | cksum))-$(TORCH)
NBVAL := --nbval --nbval-current-env --nbval-sanitize-with notebooks/nbval.cfg
TABLE_NOTEBOOKS = $(shell grep -lF 'evaluation.verify_scores' notebooks/*.ipynb)
# Switch off the vector code paths of NumPy, OpenCV and torch, as on an old CPU.
SCALAR := NPY_DISABLE_CPU_FEATURES="X86_V3 X86_V4 AVX512_ICL AVX512_SPR" ATEN_CPU_CAPABILITY=default \
	OPENCV_IPP=disabled OPENCV_CPU_DISABLE=AVX2,AVX512-SKX OPENCV_LOG_LEVEL=ERROR
ifdef MFIF_DATA
override MFIF_DATA := $(abspath $(MFIF_DATA))
export MFIF_DATA
endif

.DEFAULT_GOAL := book
.PHONY: install book test slow-test scalar-test mutations publish data reproduce gpu-check results adopt notebooks lab bench

install: $(INSTALLED)

book: $(INSTALLED)
	$(BIN)/python book/build.py build

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 MFIF_DATA=$(CURDIR)/runs/no-data $(BIN)/pytest -q -n auto --dist loadscope $(NBVAL) notebooks
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto tests

scalar-test: $(INSTALLED)
	$(SCALAR) OMP_NUM_THREADS=1 MFIF_DATA=$(CURDIR)/runs/no-data \
		$(BIN)/pytest -q -n auto --dist loadscope $(NBVAL) $(TABLE_NOTEBOOKS)

slow-test: book scalar-test
	$(MAKE) reproduce SCALE=smoke
	UV=$(UV) OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto -m slow tests

mutations: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -v -n auto -m slow tests/book/test_mutations.py

publish: data
	$(BIN)/python book/build.py publish

data: $(INSTALLED)
	$(BIN)/python data_scripts/download.py

reproduce: $(INSTALLED) $(if $(filter smoke,$(SCALE)),,data)
	$(BIN)/python book/build.py reproduce --scale $(SCALE) --device $(DEVICE) --seed $(SEED)

gpu-check: $(INSTALLED)
	$(BIN)/python -m mfif_experiments gpu-check

results: data
	$(BIN)/python book/build.py complete
	$(BIN)/python book/adopt.py runs/local
	$(MAKE) notebooks

adopt: $(INSTALLED)
	$(BIN)/python book/adopt.py runs/cpu/results
	$(MAKE) notebooks

notebooks: $(INSTALLED)
	$(BIN)/python book/build.py refresh

lab: $(INSTALLED)
	$(BIN)/jupyter lab notebooks

bench: $(INSTALLED)
	$(UV) pip install -q --python $(BIN)/python --compile-bytecode -e '.[bench]' || echo "Going on without focusweave."
	test -d runs/openfocus || $(UV) pip install -q --python $(BIN)/python --no-deps --target runs/openfocus openfocus==1.72.0 \
		|| echo "Going on without StackMFF V3."
	test -d runs/shinestacker || $(UV) pip install -q --python $(BIN)/python --target runs/shinestacker shinestacker==1.17.4 \
		|| echo "Going on without shinestacker."
	test -d runs/focus-stack || $(UV) pip install -q --python $(BIN)/python --no-deps --target runs/focus-stack focus-stack==0.0.1 \
		|| echo "Going on without focus-stack."
	$(BIN)/python -m benchmarks

$(CURDIR)/.uv/bin/uv:
	$(PYTHON) -m venv --clear .uv
	.uv/bin/python -m pip install -q --disable-pip-version-check uv

$(INSTALLED): pyproject.toml uv.lock .python-version | $(UV)
	@CXX="$(CXX)" scripts/install.sh "$(UV)" "$(ENV_DIR)" $(TORCH)
	@$(BIN)/python -m compileall -q mfif_stack mfif_core mfif_experiments
	@touch $@
