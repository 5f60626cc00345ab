#include "inspect/cuda/collector.hpp"

#include "inspect/cuda/coverage.hpp"
#include "inspect/cuda/data_sections.hpp"
#include "inspect/cuda/device_code.hpp"
#include "inspect/cuda/kernel_names.hpp"
#include "inspect/cuda/library_version.hpp"
#include "nvidia/vendor_library.hpp"
#include "support/quantity.hpp"

#include <algorithm>
#include <array>
#include <functional>

namespace gpuprobe::cuda {
namespace {

// No empty image is larger, unless it has debug information.
constexpr std::uint64_t max_empty_image_size = 3072;
constexpr std::size_t max_target_count = 100'000;

// The file offsets of the fatbins that a device link produced. Each has a version 2 wrapper that points to it.
std::set<std::uint64_t> find_device_links(Source& source, const HostFile& host, std::span<const Section> fatbins) {
    constexpr std::string_view wrapper_magic("\xB1\x43\x62\x46\x02\0\0\0", 8);
    constexpr std::size_t max_link_count = 65536;
    const std::vector<Section> sections = host.find_sections(wrapper_section);
    if (sections.empty())
        return {};
    const Section& wrappers = sections.back();
    std::map<std::uint64_t, std::uint64_t> pointers;
    for (std::uint64_t offset = 0; offset + 16 <= wrappers.extent.size && pointers.size() < max_link_count; offset += 8)
        if (const std::string_view row = source.read(wrappers.extent.offset + offset, 16);
            row.starts_with(wrapper_magic))
            pointers[wrappers.address + offset + 8] = read_integer(row, 8, 8);
    std::set<std::uint64_t> offsets;
    for (const std::uint64_t address : resolve_pointers(source, host, std::move(pointers)))
        if (const auto offset = find_file_offset(fatbins, address))
            offsets.insert(*offset);
    return offsets;
}

// Only the major version: that is all that a runtime's name contains from CUDA 11 on.
int parse_runtime_toolkit(std::string_view import) {
    const int major = identify_library(import).library == "cudart" ? parse_major_version(import, "cudart") : 0;
    return major >= 11 && major < 80 ? major * 10 : 0;
}

} // namespace

void FatbinCollector::add_host_file(Source& source, const HostFile& host) {
    file_.format = host.format;
    file_.os = host.os;
    file_.cpu_arch = host.cpu_arch;
    soname_ = host.soname;
    file_.is_nvidia_library = !identify_library(soname_).library.empty();
    const std::vector<Section> relocatable = host.find_sections(relocatable_section);
    for (const Section& section : relocatable) {
        if (!host.is_linked)
            add_fatbins(source, section.extent);
        else if (!is_listing_)
            add_relocatable(source, section.extent);
    }
    const std::vector<Section> fatbins = host.find_sections(fatbin_section);
    std::set<std::uint64_t> device_linked;
    if (host.is_linked && !relocatable.empty() && !is_listing_)
        device_linked = find_device_links(source, host, fatbins);
    for (const Section& section : fatbins)
        add_fatbins(source, section.extent, device_linked);
    if (is_listing_)
        return;
    for (const std::string& import : host.imports)
        file_.toolkit = std::max(file_.toolkit, parse_runtime_toolkit(import));
    for (const std::string& directory : host.search_path)
        file_.library_path.push_back(to_path(directory));
    if (host.is_linked && !linked_file_)
        linked_file_.emplace(source.get_slice({0, source.size()}), host);
    else
        search_host_file(source, host);
}

void FatbinCollector::search_host_file(Source& source, const HostFile& host) {
    if (has_known_layout(file_.library)) {
        if (file_.toolkit == 0 && file_.library != "cupti" && !file_.library.starts_with("nv"))
            file_.toolkit = find_static_runtime_toolkit(source, host);
        return;
    }
    const DataSectionContent content =
        search_data_sections(source, host, [&](Source& image, std::span<const FatbinEntry> entries) {
            FatbinGroup& group = get_group(embedded_, entries, false);
            group.is_embedded = true;
            add_to_group(group, image, entries, {});
        });
    file_.toolkit = std::max(file_.toolkit, content.runtime_toolkit);
    if (content.has_unreadable_code)
        file_.hidden_code = "its data sections contain device code that cannot be read";
    for (const std::string& import : host.imports)
        if (const std::string_view library = identify_library(import).library;
            library == "nvrtc" || library == "nvjitlink")
            add_runtime_compiler(library, {parse_major_version(import, library)});
    if (content.loads_nvrtc && file_.runtime_compiler != "nvrtc")
        add_runtime_compiler("nvrtc", content.nvrtc_majors);
}

void FatbinCollector::add_runtime_compiler(std::string_view library, const std::set<int>& majors) {
    if (file_.runtime_compiler == "nvrtc")
        return;
    file_.runtime_compiler = library;
    file_.compiler_majors.clear();
    std::ranges::copy_if(majors, std::back_inserter(file_.compiler_majors), [](int major) { return major > 0; });
}

void FatbinCollector::identify_file(std::string_view name) {
    const std::string_view library_name = identify_library(soname_).library.empty() ? name : soname_;
    file_.library = identify_library(library_name).library;
    file_.is_nvidia_library = !file_.library.empty();
    if (file_.library.empty())
        return;
    file_.library_major = parse_major_version(library_name, file_.library);
    if (!is_listing_)
        file_.toolkit = std::max(file_.toolkit, parse_runtime_toolkit(library_name));
    if (linked_file_)
        file_.library_version =
            read_library_version(linked_file_->first, linked_file_->second, file_.library, file_.library_major);
    if (file_.library_version.empty() && parse_major_version(name, file_.library) == file_.library_major)
        file_.library_version = parse_file_name_version(name, file_.library);
}

void FatbinCollector::add_fatbins(Source& source, Extent region, const std::set<std::uint64_t>& device_linked) {
    const bool has_relocatable = has_code(relocatable_);
    for_each_fatbin(source, region, [&](Extent fatbin, std::span<const FatbinEntry> entries) {
        ++file_.fatbins;
        count_images(entries);
        if (is_listing_)
            return;
        FatbinGroup& group = get_group(groups_, entries, has_relocatable && device_linked.contains(fatbin.offset));
        add_to_group(group, source, entries, fatbin);
        if (!file_.is_nvidia_library)
            trap_finder_.add_fatbin(source, entries);
        if (depth_ == InspectionDepth::kernels)
            add_kernel_names(source, entries, group.images, file_.kernels);
        // It represents the relocatable code, even if the link had no target that this code has.
        group.count = std::max<std::size_t>(group.count, group.can_relink ? 1 : 0);
    });
}

void FatbinCollector::add_relocatable(Source& source, Extent region) {
    for_each_fatbin(source, region, [&](Extent /*fatbin*/, std::span<const FatbinEntry> entries) {
        add_to_group(get_group(relocatable_, entries, false), source, entries, {});
    });
}

void FatbinCollector::add_bare_file(Source& source, std::string_view format) {
    if (format == "fatbin") {
        add_fatbins(source, {0, source.size()});
        return;
    }
    const FatbinEntry entry = format == "cubin" ? read_bare_cubin(source) : read_bare_ptx(source);
    count_images({&entry, 1});
    if (is_listing_)
        return;
    FatbinGroup& group = get_group(groups_, {&entry, 1}, false);
    add_to_group(group, source, {&entry, 1}, {0, source.size()});
    trap_finder_.add_fatbin(source, {&entry, 1});
    if (depth_ == InspectionDepth::kernels)
        add_kernel_names(source, {&entry, 1}, group.images, file_.kernels);
}

void FatbinCollector::count_images(std::span<const FatbinEntry> entries) {
    for (const FatbinEntry& entry : entries)
        if (entry.is_known_kind)
            ++image_counts_[{entry.image.kind, entry.image.arch, entry.image.suffix}];
        else
            ++file_.unknown_image_count;
}

FatbinGroup& FatbinCollector::get_group(Groups& groups, std::span<const FatbinEntry> entries, bool can_relink) {
    std::vector<ImageKey> key;
    for (const FatbinEntry& entry : entries) {
        const Image& image = entry.image;
        key.emplace_back(image.kind, image.arch, image.suffix, image.ptx_version, image.zstd, image.is_32_bit,
                         image.is_concatenated, entry.format_version);
    }
    std::ranges::sort(key);
    key.erase(std::ranges::unique(key).begin(), key.end());
    const auto [position, is_new] = groups.try_emplace({key, can_relink});
    if (is_new) {
        grouped_image_count_ += key.size();
        if (grouped_image_count_ > max_target_count)
            throw_error("it exceeds the limit of {} images in distinct target sets", max_target_count);
        position->second.can_relink = can_relink;
        for (const auto& [kind, arch, suffix, ptx_version, zstd, is_32_bit, is_concatenated, version] : key)
            position->second.images.push_back({kind, arch, suffix, ptx_version, zstd, is_32_bit, is_concatenated});
    }
    return position->second;
}

// Fatbins with the same targets have equal coverage, so only one of each set is decompressed, and those that are small
// enough to be empty.
void FatbinCollector::add_to_group(FatbinGroup& group, Source& source, std::span<const FatbinEntry> entries,
                                   Extent extent) {
    if (entries.empty())
        return;
    // A kernel can be compiled for some targets only, so read the largest image. Only a cubin records its toolkit.
    const auto& largest = *std::ranges::max_element(entries, {}, [](const FatbinEntry& entry) {
        return std::pair(entry.image.kind == ImageKind::cubin, entry.uncompressed_size);
    });
    bool is_empty = false;
    if (group.count == 0 || group.is_embedded || largest.uncompressed_size <= max_empty_image_size) {
        const ImageContent content = content_cache_.read_content(source, largest);
        int& toolkit = group.is_embedded ? group.toolkit : file_.toolkit;
        toolkit = std::max(toolkit, content.toolkit);
        is_empty = content.is_empty && std::ranges::all_of(entries, [&](const FatbinEntry& entry) {
                       return &entry == &largest || content_cache_.read_content(source, entry).is_empty;
                   });
    }
    if (is_empty)
        return;
    ++group.count;
    group.code_size += largest.uncompressed_size;
    if (group.sample_size == 0 || extent.size < group.sample_size) {
        group.sample_offset = extent.offset;
        group.sample_size = extent.size;
    }
}

bool FatbinCollector::has_code(const Groups& groups) {
    return std::ranges::any_of(groups, [](const auto& group) { return group.second.count != 0; });
}

InspectedFile FatbinCollector::take_result(std::string_view name) {
    for (const auto& [target, count] : image_counts_) {
        const auto [kind, arch, suffix] = target;
        file_.images.push_back({kind, Image{kind, arch, suffix}.arch_name(), count});
    }
    identify_file(name);
    if (linked_file_)
        search_host_file(linked_file_->first, linked_file_->second);
    if (!has_code(groups_) && has_code(relocatable_))
        file_.hidden_code = "it has only relocatable device code, which has not been device-linked";
    if (!is_listing_ && file_.fatbins != 0 && file_.library == "cufft")
        file_.hidden_code = "cuFFT stores its kernels outside the fatbin section";
    // A vendor library's use of NVRTC is optional, and its host code knows where its kernels trap.
    if (file_.is_nvidia_library)
        file_.runtime_compiler.clear();
    else
        trap_finder_.set_results(file_);
    if (!file_.runtime_compiler.empty() && file_.compiler_majors.empty() && file_.toolkit != 0)
        file_.compiler_majors = {file_.toolkit / 10};
    for (Groups* groups : {&groups_, &embedded_})
        for (auto& [key, group] : *groups)
            if (group.count != 0)
                file_.groups.push_back(std::move(group));
    for (auto& [key, group] : relocatable_)
        file_.relocatable.push_back(std::move(group));
    if (!is_listing_)
        add_table_facts(file_);
    return std::move(file_);
}

} // namespace gpuprobe::cuda
