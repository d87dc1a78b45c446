# Every target makes the environment that it needs. `make` lists them.
PYTHON ?= python3
PY := .venv/bin/python
ENV := .venv/installed
BOOK := $(PY) -m book._ext
PORT ?= 8000
PYODIDE_ENV := _build/pyodide-env
NOTEBOOKS := -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder \
	--nbval --nbval-current-env --nbval-sanitize-with tests/book/sanitize.cfg

# The matrices are small: several notebooks at once beat several threads in each.
export OPENBLAS_NUM_THREADS ?= 1

.PHONY: help book serve lab pdf test test-pyodide lint refresh ledger assignments grade bench pins clean

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

$(ENV): requirements.txt pyproject.toml
	@test -x $(PY) || $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "The book needs Python 3.11 or later: name one, as in make PYTHON=python3.12")'
	test -x $(PY) || $(PYTHON) -m venv .venv
	$(PY) -m pip install --quiet --disable-pip-version-check -r requirements.txt
	touch $@

book: $(ENV) ## run the chapters and build the site in _build/html
	$(BOOK) build

serve: $(ENV) ## show the site on this computer, building it if there is none
	test -f _build/html/lite/index.html || $(BOOK) build
	$(BOOK) serve --port $(PORT)

lab: $(ENV) ## open the chapters in JupyterLab
	$(BOOK) lab

pdf: book ## print the book as one PDF (needs Chromium or Chrome)
	$(BOOK) pdf

# A site that is there is brought up to date and tested too. Under CI there must be one.
test: $(ENV) $(if $(CI)$(wildcard _build/html),book) ## test the package, each notebook's outputs and any built site
	$(PY) -m pytest $(NOTEBOOKS) book tests vatools

test-pyodide: ## run the chapters with Pyodide's library versions (needs PYTHON of 3.12 or later)
	$(PYTHON) -m venv --clear $(PYODIDE_ENV)
	$(PYODIDE_ENV)/bin/python -m pip install --quiet --disable-pip-version-check \
		-c tests/reference/pyodide.txt -e . nbval pytest-xdist
	$(PYODIDE_ENV)/bin/python -m pytest $(NOTEBOOKS) book --ignore book/_ext

lint: $(ENV) ## check style everywhere, and types in the source
	$(PY) -m ruff format --check
	$(PY) -m ruff check
	$(PY) -m mypy

refresh: $(ENV) ## run the notebooks (all, or ONLY=path) and store their outputs
	$(BOOK) refresh $(ONLY)

ledger: $(ENV) ## recompute the records behind the reproduction ledger
	$(PY) -m vatools.papers.ledger
	$(BOOK) refresh book/appendix/ledger.ipynb book/intro.ipynb

assignments: $(ENV) ## write the students' copies to _build/assignments
	$(BOOK).course release

grade: $(ENV) ## mark the notebooks in SUBMISSIONS=folder
	$(BOOK).course grade "$(SUBMISSIONS)"

bench: $(ENV) ## time vatools beside its peers (needs Linux, and R for some)
	$(PY) -m pip install --quiet --disable-pip-version-check glmm==0.6.2 mixedlm==1.3.0
	$(PY) -m benchmarks

pins: ## bring requirements.txt into line with pyproject.toml (needs uv)
	echo "-e ." | uv pip compile - --group book --group test --universal --python-version 3.11 \
		--quiet --no-annotate --custom-compile-command "make pins" -o requirements.txt

clean: ## remove the site and the kept outputs
	rm -rf _build/html _build/.doctrees _build/jupyter_execute _build/executed _build/look
