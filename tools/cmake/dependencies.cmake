# Each dependency comes from the system. If the system lacks it, its latest release is downloaded.
include(FetchContent)

# The prefix avoids a conflict with a consumer's own declaration. SOURCE_SUBDIR skips the dependency's CMake project,
# which would add its targets and options to the consumer's build.
function(gpuprobe_declare_download name github_path sha256)
    string(LENGTH "${sha256}" digit_count)
    if(NOT sha256 MATCHES "^[0-9a-f]+$" OR NOT digit_count EQUAL 64)
        message(FATAL_ERROR "sha256 of ${name} must be 64 hexadecimal digits, but is '${sha256}'")
    endif()
    FetchContent_Declare(gpuprobe_${name} URL https://github.com/${github_path} URL_HASH SHA256=${sha256}
                         SOURCE_SUBDIR no-project)
endfunction()

gpuprobe_declare_download(cli11 CLIUtils/CLI11/archive/refs/tags/v2.7.2.tar.gz
                          46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da)
gpuprobe_declare_download(fmt fmtlib/fmt/archive/12.2.0.tar.gz
                          8b852bb5aa6e7d8564f9e81394055395dd1d1936d38dfd3a17792a02bebd7af0)
gpuprobe_declare_download(json nlohmann/json/releases/download/v3.12.0/json.tar.xz
                          42f6e95cad6ec532fd372391373363b62a14af6d771056dbfc86160e6dfff7aa)
gpuprobe_declare_download(lz4 lz4/lz4/releases/download/v1.11.1/lz4-1.11.1.tar.gz
                          683fed08a844ad012196381e40badf80c0bbe4962959761416d41c9e67d77ec7)
gpuprobe_declare_download(opencl_headers KhronosGroup/OpenCL-Headers/archive/refs/tags/v2026.05.29.tar.gz
                          d9e6c48357de5002da11ce45de600e0c3ffe6ab4f628a3b9fe2b38603161658a)
gpuprobe_declare_download(tomlplusplus marzer/tomlplusplus/archive/refs/tags/v3.5.1.tar.gz
                          4821c769370a6489b6a37814f16f3769eee0f2e733a5c129d5d99e2515a95c2b)
gpuprobe_declare_download(vulkan_headers KhronosGroup/Vulkan-Headers/archive/refs/tags/vulkan-sdk-1.4.363.0.tar.gz
                          4a078be12bef21cfebc09d878b77a63cff9d68f899254a0b00d0e37ef73e7f7e)
gpuprobe_declare_download(zstd facebook/zstd/releases/download/v1.6.0/zstd-1.6.0.tar.gz
                          2ba599ae2a257976278e7e71e998433a387bfd18aa7b78678229fd5d84f5e9b8)

# Sets GPUPROBE_<name>_INCLUDE. No imported target is linked, so a consumer does not need these packages.
function(gpuprobe_find_headers name package header subdirectory)
    find_package(${package} CONFIG QUIET)
    find_path(GPUPROBE_${name}_INCLUDE ${header} HINTS ${${package}_DIR}/../../../include)
    mark_as_advanced(GPUPROBE_${name}_INCLUDE)
    if(NOT GPUPROBE_${name}_INCLUDE)
        FetchContent_MakeAvailable(gpuprobe_${name})
        set(GPUPROBE_${name}_INCLUDE ${gpuprobe_${name}_SOURCE_DIR}/${subdirectory} PARENT_SCOPE)
    endif()
endfunction()

if(EXISTS ${PROJECT_SOURCE_DIR}/.deps/fmt/include)
    set(GPUPROBE_fmt_INCLUDE ${PROJECT_SOURCE_DIR}/.deps/fmt/include)
else()
    gpuprobe_find_headers(fmt fmt fmt/format-inl.h include)
endif()
gpuprobe_find_headers(json nlohmann_json nlohmann/json.hpp include)
gpuprobe_find_headers(cli11 CLI11 CLI/CLI.hpp include)
gpuprobe_find_headers(tomlplusplus tomlplusplus toml++/toml.h include)
gpuprobe_find_headers(opencl_headers OpenCLHeaders CL/cl_icd.h .)
gpuprobe_find_headers(vulkan_headers VulkanHeaders vulkan/vulkan_core.h include)

set(GPUPROBE_INCLUDE_DIRECTORIES
    ${GPUPROBE_fmt_INCLUDE} ${GPUPROBE_json_INCLUDE} ${GPUPROBE_tomlplusplus_INCLUDE} ${GPUPROBE_opencl_headers_INCLUDE}
    ${GPUPROBE_vulkan_headers_INCLUDE})
include(${CMAKE_CURRENT_LIST_DIR}/codecs.cmake)

set(GPUPROBE_SYSTEM_LIBRARIES ${CMAKE_DL_LIBS})
if(WIN32)
    list(APPEND GPUPROBE_SYSTEM_LIBRARIES advapi32 cfgmgr32)
else()
    list(APPEND GPUPROBE_SYSTEM_LIBRARIES pthread)
endif()
