name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  quick:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.versions }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest] # macos-latest is arm64
        python: ["3.13"]
        versions: [newest]
        include:
          - { os: ubuntu-latest, python: "3.11", versions: oldest }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: The README's two commands
        if: matrix.versions == 'newest'
        run: bash .ci/readme
        shell: bash
      - name: The quick tests, on the least versions that setup.py allows
        if: matrix.versions == 'oldest'
        run: pip install -e ".[test]" -c .ci/oldest.txt && pytest
