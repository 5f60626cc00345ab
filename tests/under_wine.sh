#!/usr/bin/env bash
# Runs the portable tests against the gpuprobe.exe of the windows preset. Wine's OpenCL.dll forwards to PoCL.
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/wine_prefix.sh
GPUPROBE_TEST_CLI=$PWD/build-windows/gpuprobe.exe build/tests/gpuprobe_tests "${1:-[portable]}"
