#include "requirements/code_trials.hpp"

#include "backend/code_sample.hpp"

#include <algorithm>

namespace gpuprobe {
namespace {

// Tables evaluate the code beyond these limits.
constexpr std::uint64_t max_sample_size = 8U << 20U;
constexpr std::uint64_t max_vendor_sample_size = 256U << 10U;
constexpr std::uint64_t max_total_sample_size = 32U << 20U;
constexpr std::size_t max_sample_count = 512;

// The runtime relinks a group from other sections, and only a linker accepts LTO-IR.
bool is_loadable_group(const InspectedFile& file, const FatbinGroup& group) {
    const std::uint64_t max_size = file.is_nvidia_library ? max_vendor_sample_size : max_sample_size;
    return group.sample_size != 0 && group.sample_size <= max_size && !group.can_relink &&
           !std::ranges::contains(group.images, ImageKind::lto, &Image::kind);
}

class CodeTrialBuilder {
public:
    explicit CodeTrialBuilder(Rules& rules) : rules_(&rules) {}

    void add_binary(const Binary& binary) {
        // The offsets in a static library are those within an object.
        if (binary.disk_path.empty() || binary.file.groups.empty() || binary.file.format == "static library" ||
            sample_count_ >= max_sample_count || !rules_->code_trial_indices.try_emplace(binary.disk_path).second ||
            find_probed_library(*rules_, binary) != nullptr)
            return;
        for (std::size_t index = 0; index < binary.file.groups.size(); ++index) {
            const FatbinGroup& group = binary.file.groups[index];
            if (!is_loadable_group(binary.file, group) || total_size_ + group.sample_size > max_total_sample_size ||
                ++sample_count_ > max_sample_count)
                continue;
            total_size_ += group.sample_size;
            if (auto task = make_code_sample_task({binary.disk_path, group.sample_offset, group.sample_size}))
                rules_->code_trial_indices[binary.disk_path][index] = add_trial(group, std::move(*task));
        }
    }

private:
    std::size_t add_trial(const FatbinGroup& group, Task task) {
        for (const Image& image : group.images) {
            if (image.kind == ImageKind::cubin)
                task.native_targets.push_back(image.arch_name());
            else
                task.has_intermediate_code = true;
        }
        const auto [entry, is_new] = indices_by_hash_.try_emplace(task.hash, rules_->code_trials.size());
        if (is_new)
            rules_->code_trials.push_back(std::move(task));
        return entry->second;
    }

    Rules* rules_;
    std::map<std::string, std::size_t> indices_by_hash_;
    std::size_t sample_count_ = 0;
    std::uint64_t total_size_ = 0;
};

} // namespace

const VendorFile* find_probed_library(const Rules& rules, const Binary& binary) {
    // The components of a library, such as cuBLASLt, are in its directory.
    for (const VendorLibraryRule& rule : rules.vendor_libraries)
        if (rule.is_probed && rule.file.name == binary.file.library && !binary.disk_path.empty() &&
            rule.file.path.parent_path() == binary.disk_path.parent_path() &&
            (rule.file.path == binary.disk_path || std::ranges::contains(rule.file.resolved_files, binary.disk_path)))
            return &rule.file;
    return nullptr;
}

void add_code_trials(Rules& rules) {
    CodeTrialBuilder builder(rules);
    for (const Binary& binary : rules.binary_set.binaries)
        builder.add_binary(binary);
    for (const Binary& binary : rules.binary_set.binaries)
        for (const auto& dependency : binary.dependencies)
            builder.add_binary(*dependency);
}

} // namespace gpuprobe
