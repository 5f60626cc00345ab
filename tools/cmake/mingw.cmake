# Cross-compiles for Windows on x86-64.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)
include(${CMAKE_CURRENT_LIST_DIR}/sysroot.cmake)
gpuprobe_use_sysroot(windows mingw/bin/x86_64-w64-mingw32)
set(CMAKE_RC_COMPILER ${gpuprobe_root}/.deps/mingw/bin/x86_64-w64-mingw32-windres)
