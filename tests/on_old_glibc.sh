#!/usr/bin/env bash
# tests/on_old_glibc.sh portable|aarch64 [CTEST_OPTION...]
# Runs the default build's tests on that preset's executable, under the loader and libraries of glibc 2.17.
# The aarch64 one runs under qemu.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$PWD/build-$1
root=$build/old-glibc
rm -rf "$root"
mkdir -p "$root/tests"
ln -s "$build/tests/fake" "$root/tests/fake"

sysroot=$(realpath .deps/"$1"/*-conda-linux-gnu/sysroot)
if [[ $1 == portable ]]; then
    # Run as a command, that loader crashes any position-independent executable.
    cp "$build/gpuprobe" "$root"
    export GPUPROBE_TEST_POCL=$PWD/.deps/pocl-old/etc/OpenCL/vendors/pocl.icd
    patchelf --set-interpreter "$sysroot/lib64/ld-linux-x86-64.so.2" "$root/gpuprobe"
    # A driver with a RUNPATH ignores the program's RPATH, and would find the system's librt.
    patchelf --add-needed librt.so.1 --add-needed libgcc_s.so.1 "$root/gpuprobe"
    patchelf --force-rpath --set-rpath "$sysroot/lib64:$PWD/.deps/pocl-old/lib" "$root/gpuprobe"
else
    # qemu does not emulate the programs that its guest starts, so this script is the worker too.
    # shellcheck disable=SC2016 # the script expands these
    printf '#!/bin/bash\nGPUPROBE_WORKER=${GPUPROBE_WORKER:-$0} exec /usr/bin/qemu-aarch64 -L %q %q "$@"\n' \
        "$sysroot" "$build/gpuprobe" >"$root/gpuprobe"
    chmod +x "$root/gpuprobe"
    # The whole suite would take half an hour.
    set -- "$@" -L 'portable|emulated'
fi

GPUPROBE_TEST_BUILD=$root GPUPROBE_TEST_OTHER_LIBC=1 ctest --test-dir build --output-on-failure --no-tests=error \
    --parallel "$(nproc)" -LE 'slow|install|gpu|chroot' "${@:2}"
