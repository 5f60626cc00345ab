// Fuzzes the kernel names of a fatbin, and their demangling. Any input must return or throw `Error`.
#include "inspect/cuda/kernel_names.hpp"
#include "evaluate/kernel_index.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace gpuprobe;
    try {
        inspection::Source source(std::string(data, data + size));
        std::vector<KernelCoverage> kernels;
        cuda::for_each_fatbin(source, {0, size},
                              [&](cuda::Extent /*fatbin*/, std::span<const cuda::FatbinEntry> entries) {
                                  cuda::add_kernel_names(source, entries, {}, kernels);
                              });
        for (const KernelCoverage& group : kernels)
            std::ignore = describe_kernels(std::vector<std::string_view>(group.names.begin(), group.names.end()));
        return 0;
    } catch (const Error&) {
        return 0;
    }
}
