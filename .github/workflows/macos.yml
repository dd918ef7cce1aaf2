name: macOS
on: [push, pull_request, workflow_dispatch]
permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-14, macos-latest, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Install the libraries
        run: scripts/packages build unit
      - name: Build
        id: build
        run: /usr/bin/make -j3 programs units
      # One failure must not hide what the other steps would tell.
      - name: Self-test
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: build/bin/fourwire doctor --self-test
      - name: Unit tests
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: /usr/bin/make test-unit
      - name: Demo
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: /usr/bin/make demo
      - name: Install, run the demo from there, and uninstall
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: |
          /usr/bin/make install PREFIX="$RUNNER_TEMP/prefix"
          scripts/demo "$RUNNER_TEMP/prefix/bin" docs
          /usr/bin/make uninstall PREFIX="$RUNNER_TEMP/prefix"
          test -z "$(find "$RUNNER_TEMP/prefix" -type f)"

  formula:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Install the formula and run its test
        run: |
          packaging/homebrew/install
          brew test local/fourwire/fourwire
