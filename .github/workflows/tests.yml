# The commands of .ci/run, spread over machines.
name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 5 * * 1" # for new releases of the dependencies
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  OMP_NUM_THREADS: 1
  MPLBACKEND: agg

jobs:
  newest:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # The README's two commands.
      - run: python -m pip install -q -e . && python doc/examples/quickstart.py
      - run: python -m pip install -q -e ".[test]" && python -m pytest -q -n 2
      - run: .ci/calibrate
        shell: bash

  oldest:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    env:
      CONDIMP_BOUNDSCHECK: 1
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install -q -c .ci/oldest.txt -e .
      - run: python .ci/without_extras.py
      - run: python -m pip install -q -c .ci/oldest.txt -e ".[test]"
      - run: python -m pytest -q -n 2 -m "not slow" tests

  nightly:
    # A change in scikit-learn should not hold up a pull request.
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - run: python -m pip install -q -e ".[test]"
      - run: >-
          python -m pip install --pre --upgrade --only-binary :all: scikit-learn
          --extra-index-url https://pypi.anaconda.org/scientific-python-nightly-wheels/simple
      - run: python -m pytest -q -n 2

  models-lint-manual:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install -q -e ".[test,test-models,doc,lint]"
      - run: .ci/lint
      - run: sphinx-build -q -W doc doc/_build
      # Their tests would skip if an import failed.
      - run: python -c "import catboost, imblearn, lightgbm, sksurv, xgboost"
      - run: python -m pytest -q -n 2
