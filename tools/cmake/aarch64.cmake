# Cross-compiles for Linux on aarch64, against glibc 2.17.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
include(${CMAKE_CURRENT_LIST_DIR}/sysroot.cmake)
gpuprobe_use_sysroot(aarch64 aarch64/bin/aarch64-conda-linux-gnu)
