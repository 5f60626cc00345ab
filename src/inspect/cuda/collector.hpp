#pragma once

#include "inspect/analyzer.hpp"
#include "inspect/cuda/device_code.hpp"
#include "inspect/cuda/trap_kernels.hpp"

#include <map>
#include <set>
#include <tuple>

namespace gpuprobe::cuda {

class FatbinCollector final : public DeviceCodeCollector {
public:
    explicit FatbinCollector(InspectionDepth depth) : depth_(depth), is_listing_(depth == InspectionDepth::listing) {}

    void add_host_file(Source& source, const HostFile& host) override;
    void add_bare_file(Source& source, std::string_view format) override;
    InspectedFile take_result(std::string_view name) override;

private:
    using ImageKey = std::tuple<ImageKind, int, char, int, bool, bool, bool, std::uint64_t>;
    using Groups = std::map<std::pair<std::vector<ImageKey>, bool>, FatbinGroup>;

    void add_fatbins(Source& source, Extent region, const std::set<std::uint64_t>& device_linked = {});
    void count_images(std::span<const FatbinEntry> entries);
    FatbinGroup& get_group(Groups& groups, std::span<const FatbinEntry> entries, bool can_relink);
    void add_to_group(FatbinGroup& group, Source& source, std::span<const FatbinEntry> entries, Extent extent);
    void add_relocatable(Source& source, Extent region);
    void search_host_file(Source& source, const HostFile& host);
    void add_runtime_compiler(std::string_view library, const std::set<int>& majors);
    void identify_file(std::string_view name);
    static bool has_code(const Groups& groups);

    InspectionDepth depth_;
    bool is_listing_;
    InspectedFile file_;
    std::string soname_;
    std::map<std::tuple<ImageKind, int, char>, std::size_t> image_counts_;
    Groups groups_;
    Groups relocatable_;
    Groups embedded_;
    /// A linked file's data is searched in `take_result`, because that depends on its name.
    std::optional<std::pair<Source, HostFile>> linked_file_;
    TrapKernelFinder trap_finder_;
    ImageContentCache content_cache_;
    std::size_t grouped_image_count_ = 0;
};

} // namespace gpuprobe::cuda
