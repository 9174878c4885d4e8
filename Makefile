PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)

# Generated code refuses a runtime older than its generator, so this is the oldest we support.
# It pins an old protobuf, and therefore has an environment of its own.
GENERATOR := grpcio-tools==1.71.0
PROTOC := $(VENV)/protoc/bin/python -m grpc_tools.protoc -Iprotos protos/corestage/v1/*.proto
generate = $(PROTOC) --python_out=$(1) --pyi_out=$(1) --grpc_python_out=$(1)

export HF_HUB_DISABLE_TELEMETRY := 1
export ORT_DISABLE_TELEMETRY := 1

.PHONY: install serve test lint protos bench

install: $(VENV)/.installed

serve: install
	$(BIN)/corestage serve $(ARGS)

test: $(VENV)/.test
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.lint $(VENV)/.protoc
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/buf lint protos
	$(BIN)/buf format --diff --exit-code protos
	rm -rf build/protos && mkdir -p build/protos
	$(call generate,build/protos)
	diff -r -x '__*' build/protos/corestage/v1 services/corestage/v1

protos: $(VENV)/.protoc
	$(call generate,services)

bench: $(VENV)/.test
	$(BIN)/python -m benchmarks.transcribe
	$(BIN)/python -m benchmarks.speak
	$(BIN)/python -m benchmarks.overhead

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt CMakeLists.txt $(wildcard native/*) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# PyPI's torch is a CUDA build of several gigabytes: take a local wheel, else the CPU index's.
$(VENV)/.test: $(VENV)/.installed
	$(INSTALL) --no-deps --no-index $(TORCH) 2>/dev/null \
		|| $(INSTALL) --no-deps --index-url https://download.pytorch.org/whl/cpu $(TORCH)
	$(INSTALL) --editable '.[test]'
	touch $@

$(VENV)/.lint: $(VENV)/.installed
	$(INSTALL) --editable '.[lint]'
	touch $@

$(VENV)/.protoc: Makefile | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/protoc
	$(VENV)/protoc/bin/python -m pip install --quiet $(GENERATOR)
	touch $@
