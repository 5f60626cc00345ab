# Compiles for Linux on x86-64, against glibc 2.17.
include(${CMAKE_CURRENT_LIST_DIR}/sysroot.cmake)
gpuprobe_use_sysroot(portable portable/bin/x86_64-conda-linux-gnu)
