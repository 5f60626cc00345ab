#!/usr/bin/env bash
# tests/python_packages.sh RELEASE_DIRECTORY [PACKAGE...]
# Installs each Python package outside the checkout, and runs tests/python on it. PACKAGE is x86_64, aarch64, windows or git.
set -euo pipefail
release_directory=$(realpath "$1")
shift
(($#)) || set -- x86_64 aarch64 windows git
cd "$(dirname "$0")/.."
root=$PWD
directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT
pytest_arguments=(-m pytest -q -rs -p no:cacheprovider "$root/tests/python")
(cd "$release_directory" && sha256sum --check --quiet SHA256SUMS)

# test_in_environment PYTHON PIP_ARGUMENT...
test_in_environment() (
    cd "$(mktemp -d -p "$directory")"
    "$1" -m venv environment
    environment/bin/pip install --quiet pytest pytest-xdist
    environment/bin/pip install --quiet "${@:2}"
    environment/bin/gpuprobe check -r 'cc >= 8' --on cc=9.0
    environment/bin/python "${pytest_arguments[@]}"
)

# install_for_platform PLATFORM SITE_DIRECTORY
# This machine's pip is much faster than an emulated one.
install_for_platform() {
    "$root/.deps/python-newest/bin/python" -m pip install --quiet --root-user-action ignore --no-compile --upgrade \
        --only-binary :all: --python-version 3.13 --platform "$1" --target "$2" "$release_directory"/*"$1".whl pytest colorama
}

test_x86_64() {
    for python in "$root"/.deps/python-{oldest,newest}/bin/python; do
        test_in_environment "$python" --no-index --find-links "$release_directory" gpuprobe
    done
}

test_aarch64() (
    export PYTHONPATH=$directory/aarch64 QEMU_LD_PREFIX=$root/.deps/aarch64/aarch64-conda-linux-gnu/sysroot
    export GPUPROBE_WORKER=$directory/worker GPUPROBE_TEST_BUILD=$root/build-aarch64
    install_for_platform manylinux_2_17_aarch64 "$PYTHONPATH"
    printf '#!/bin/bash\nexec /usr/bin/qemu-aarch64 %q "$@"\n' "$PYTHONPATH/gpuprobe/gpuprobe-worker" >"$GPUPROBE_WORKER"
    chmod +x "$GPUPROBE_WORKER"
    cd "$directory" # qemu writes a core file for each injected crash.
    qemu-aarch64 "$root/.deps/python-aarch64/bin/python" "${pytest_arguments[@]}"
)

test_windows() (
    source tests/wine_prefix.sh
    cp -r .deps/python-windows "$directory/windows"
    install_for_platform win_amd64 "$directory/windows/Lib/site-packages"
    export OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd
    wine "$directory/windows/Lib/site-packages/bin/gpuprobe.exe" check -r 'cc >= 8' --on cc=9.0
    # Under Wine, Python cannot start if a standard stream is a regular file.
    true | wine "$directory/windows/python.exe" "${pytest_arguments[@]}" 2>&1 | cat
)

# The clone has no .deps, so this is also the build with only Debian's packages. Optimization would double its time.
test_git() {
    test_in_environment "$root/.deps/python-newest/bin/python" "git+file://$root" -Ccmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0
}

for package; do
    echo "The package for $package"
    "test_$package"
done
