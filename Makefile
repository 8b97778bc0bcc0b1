PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: setup demo test lint clean-kernels

setup: $(VENV)/.precompiled

demo: setup
	$(BIN)/asrbridge transcribe recipes/demo/lighthouse.flac -o build/demo --reference recipes/demo/text
	@cat build/demo/final.txt

test: $(VENV)/.installed-kaldiio $(VENV)/.installed-test
	$(BIN)/pytest -n auto --dist loadfile $(PYTEST_OPTIONS)

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean-kernels:
	find asrbridge -name '*.nb[ic]' -delete
	rm -f $(VENV)/.precompiled

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# pip would byte-compile on one core, and the libraries' tests too, which are a third of the code.
$(VENV)/.installed-kaldiio: pyproject.toml | $(BIN)/python
	@echo 'Installing the libraries. pip may build pocketsphinx, which takes about a minute.'
	$(BIN)/python -m pip install --no-compile --editable '.[kaldiio]'
	-$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/site-packages/.*/tests/' $(VENV)/lib asrbridge
	@touch $@

$(VENV)/.precompiled: $(VENV)/.installed-kaldiio
	$(BIN)/asrbridge precompile
	@touch $@

# A stamp for each other extra of pyproject.toml, or list of them.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
