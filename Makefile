PYTHON ?= python3
VENV ?= .venv
EDITABLE ?= --editable
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PROJECT := pyproject.toml constraints.txt CMakeLists.txt $(shell find native -type f)
TORCH := $(shell grep '^torch==' constraints.txt)
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
QWEN := build/qwen3-tts-random

# PyPI's torch is a CUDA build of several gigabytes: take a local wheel, else the CPU index's.
install_torch = $(1) --no-deps --no-index $(TORCH) 2>/dev/null \
	|| $(1) --no-deps --index-url https://download.pytorch.org/whl/cpu $(TORCH)

# Generated code refuses a runtime older than its generator, so this is the oldest we support.
# It pins an old protobuf, and therefore has an environment of its own.
GENERATOR := grpcio-tools==1.71.0
PROTOC := $(VENV)/protoc/bin/python -m grpc_tools.protoc -Iprotos protos/corestage/v1/*.proto
generate = $(PROTOC) --python_out=$(1) --pyi_out=$(1) --grpc_python_out=$(1)

export HF_HUB_DISABLE_TELEMETRY := 1
export ORT_DISABLE_TELEMETRY := 1
# The tests start hundreds of processes, and each would compile our source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install install-diffusion install-dev serve test test-slow test-large test-full \
	test-engines test-clients test-endurance lint protos released-protos bench bench-peers \
	qwen-reference

install: $(VENV)/.installed

install-diffusion: $(VENV)/.diffusion

install-dev: $(VENV)/.test

serve: install
	$(BIN)/corestage serve $(ARGS)

test: $(VENV)/.test
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.test
	$(PYTEST) -m slow $(ARGS)

test-large: $(VENV)/.test
	$(BIN)/pytest tests/large $(ARGS)

test-full: test test-slow test-large

test-engines: $(VENV)/.test $(VENV)/.vllm $(VENV)/.sglang
	$(BIN)/pytest tests/engines $(ARGS)

test-clients: $(VENV)/.test $(VENV)/.clients $(VENV)/.open-webui
	$(BIN)/pytest tests/real_clients $(ARGS)

test-endurance: $(VENV)/.test
	$(BIN)/pytest -s tests/endurance $(ARGS)

lint: $(VENV)/.test $(VENV)/.protoc
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/buf lint protos
	$(BIN)/buf breaking protos --against tests/released/protos.binpb
	$(BIN)/buf format --diff --exit-code protos
	rm -rf build/protos && mkdir -p build/protos
	$(call generate,build/protos)
	diff -r -x '__*' build/protos/corestage/v1 services/corestage/v1

protos: $(VENV)/.protoc
	$(call generate,services)

released-protos: lint
	$(BIN)/buf build protos --exclude-source-info --output tests/released/protos.binpb

bench: bench-peers
	$(BIN)/python -m corestage.bench.suite $(ARGS)

bench-peers: $(addprefix $(VENV)/.,cjk peers llama-cpp vllm sglang qwen clients earlier stable-diffusion) $(QWEN)
	$(BIN)/python -m corestage.bench.suite.conversions

qwen-reference: $(VENV)/.qwen
	$(VENV)/qwen/bin/python -m tests.support.qwen3_tts.makers

$(QWEN): | $(VENV)/.installed
	$(BIN)/python -m tests.support.qwen3_tts.checkpoints $@ 0.6B-CustomVoice full

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Each pip command on the project compiles the core, so each of these three installs in one go.
$(VENV)/.installed: $(PROJECT) | $(BIN)/python
	$(INSTALL) $(EDITABLE) .
	touch $@

$(VENV)/.diffusion: $(PROJECT) | $(BIN)/python
	$(call install_torch,$(INSTALL))
	$(INSTALL) $(EDITABLE) '.[diffusion]'
	touch $@ $(VENV)/.installed

# Most modules of these packages are never imported, so Python compiles each when it is.
$(VENV)/.test: $(PROJECT) | $(BIN)/python
	$(call install_torch,$(INSTALL) --no-compile)
	$(INSTALL) --no-compile $(EDITABLE) '.[test,lint]'
	touch $@ $(VENV)/.installed $(VENV)/.diffusion

$(VENV)/.cjk: $(VENV)/.test
	$(INSTALL) $(EDITABLE) '.[cjk]'
	touch $@

$(VENV)/.protoc: Makefile | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/protoc
	$(VENV)/protoc/bin/python -m pip install --quiet $(GENERATOR)
	touch $@

$(VENV)/.vllm $(VENV)/.sglang: $(VENV)/.%: tests/engines/build.sh | $(BIN)/python
	PYTHON=$(PYTHON) tests/engines/build.sh $* $(VENV)/$*
	touch $@

$(VENV)/.clients $(VENV)/.open-webui: $(VENV)/.%: tests/real_clients/build.sh | $(BIN)/python
	PYTHON=$(PYTHON) tests/real_clients/build.sh $* $(VENV)/$*
	touch $@

$(VENV)/.stable-diffusion: tests/engines/build_stable_diffusion.sh | $(BIN)/python
	PYTHON=$(PYTHON) $< $(VENV)/stable_diffusion_cpp_python
	touch $@

$(VENV)/.llama-cpp: tests/engines/build_llama_cpp.sh | $(BIN)/python
	PYTHON=$(PYTHON) $< $(VENV)/llama.cpp
	touch $@

$(VENV)/.peers: tests/engines/build_peers.sh | $(BIN)/python
	$(PYTHON) -m venv --clear $(VENV)/peers
	$(call install_torch,$(VENV)/peers/bin/pip install --quiet)
	$< $(VENV)/peers
	touch $@

# The first release, as a peer.
$(VENV)/.earlier: | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/earlier
	$(VENV)/earlier/bin/pip install --quiet "git+file://$(CURDIR)@3a9015f"
	touch $@

# The makers' Qwen3-TTS package pins an old transformers, and asks for GPU packages it can do without.
$(VENV)/.qwen: | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/qwen
	$(call install_torch,$(VENV)/qwen/bin/pip install --quiet)
	$(VENV)/qwen/bin/pip install --quiet $(TORCH) transformers==4.57.3 accelerate==1.12.0 \
		einops librosa soundfile
	$(VENV)/qwen/bin/pip install --quiet --no-deps qwen-tts==0.1.1
	touch $@
