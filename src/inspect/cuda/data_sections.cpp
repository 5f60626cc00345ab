#include "inspect/cuda/data_sections.hpp"

#include "inspect/cuda/device_code.hpp"
#include "inspect/elf.hpp"
#include "inspect/marker_search.hpp"
#include "nvidia/vendor_library.hpp"

#include <algorithm>
#include <array>

namespace gpuprobe::cuda {
namespace {

// The markers are split in the source, so that a file that links gpuprobe does not contain them.
std::string join_marker(std::string marker) {
    std::erase(marker, '|');
    return marker;
}

// A tool that reads fatbins contains the magic number too, but no entry after it.
bool is_fatbin_start(std::string_view head) {
    return head.starts_with(fatbin_magic) &&
           head.substr(std::min<std::size_t>(18, head.size())).starts_with("\x01\x01");
}

bool is_searched_section(const HostFile& host, const Section& section) {
    return section.is_data &&
           std::ranges::none_of(std::to_array<std::string_view>({fatbin_section, relocatable_section, wrapper_section,
                                                                 ".eh_frame", ".eh_frame_hdr", ".gcc_except_table",
                                                                 ".pdata", ".reloc", ".hip_fatbin"}),
                                [&](std::string_view name) { return host.has_name(section, name); });
}

class DataSectionSearch {
public:
    DataSectionSearch(Source& source, const EmbeddedCodeVisitor& visit) : source_(&source), visit_(&visit) {}

    DataSectionContent search_file(const HostFile& host) && {
        const std::string runtime_marker = join_marker("cudaError|CdpVersionMismatch");
        const std::array<std::string_view, 5> markers{fatbin_magic.substr(0, 5), elf_magic, ".target sm_", "nvrtc",
                                                      runtime_marker};
        bool may_have_runtime = host.format == "pe";
        for (const Extent extent : select_sections(
                 *source_, host, [&](const Section& section) { return is_searched_section(host, section); })) {
            section_ = extent;
            std::vector<std::pair<std::uint64_t, std::size_t>> candidates;
            for_each_marker(*source_, extent, markers, [&](std::size_t index, std::uint64_t offset) {
                if (index == runtime_index)
                    may_have_runtime = true;
                else if (index == nvrtc_index)
                    read_nvrtc_name(offset);
                else if (++candidate_count_ <= max_candidate_count)
                    candidates.emplace_back(offset, index);
            });
            std::ranges::sort(candidates);
            std::uint64_t end = 0;
            for (const auto& [offset, index] : candidates)
                if (offset >= end)
                    end = read_candidate(offset, index);
        }
        content_.has_unreadable_code = content_.has_unreadable_code || candidate_count_ > max_candidate_count;
        content_.runtime_toolkit = may_have_runtime ? find_static_runtime_toolkit(*source_, host) : 0;
        content_.loads_nvrtc = has_nvrtc_file_name_ && has_nvrtc_symbol_;
        return std::move(content_);
    }

private:
    static constexpr std::size_t fatbin_index = 0;
    static constexpr std::size_t cubin_index = 1;
    static constexpr std::size_t nvrtc_index = 3;
    static constexpr std::size_t runtime_index = 4;
    static constexpr std::size_t max_candidate_count = 100'000;

    void read_nvrtc_name(std::uint64_t offset) {
        std::string_view name = source_->read_up_to(offset, 32);
        name = name.substr(0, name.find_first_of(std::string_view(" \0", 2)));
        has_nvrtc_symbol_ = has_nvrtc_symbol_ || name == nvrtc_symbol_;
        if (!name.starts_with("nvrtc.so") && !name.starts_with("nvrtc64_"))
            return;
        has_nvrtc_file_name_ = true;
        if (const int major = parse_major_version(name, "nvrtc"); major > 0)
            content_.nvrtc_majors.insert(major);
    }

    // Returns the offset at which the search continues.
    std::uint64_t read_candidate(std::uint64_t offset, std::size_t marker_index) {
        const std::uint64_t section_end = section_.offset + section_.size;
        try {
            Source rest = source_->get_slice({offset, section_end - offset});
            if (marker_index == fatbin_index)
                return offset + read_fatbin(rest);
            return marker_index == cubin_index ? offset + read_cubin(rest) : read_ptx(offset, rest);
        } catch (const Error&) {
            // The file is undetermined from here on, and corrupt candidates must not multiply the work.
            content_.has_unreadable_code = true;
            return section_end;
        }
    }

    std::uint64_t read_fatbin(Source& rest) {
        const std::string_view head = rest.read_up_to(0, 32);
        if (!is_fatbin_start(head))
            return 0;
        Source image = rest.get_slice({0, 16 + std::min(read_integer(head, 8, 8), rest.size())});
        for_each_fatbin(image, {0, image.size()},
                        [&](Extent /*fatbin*/, std::span<const FatbinEntry> entries) { (*visit_)(image, entries); });
        return image.size();
    }

    // The section table and the segment table are at the end of a cubin.
    std::uint64_t read_cubin(Source& rest) {
        const std::string_view head = rest.read_up_to(0, inspection::ElfHeader::size);
        if (!is_cubin(head))
            return 0;
        const inspection::ElfHeader header(head);
        const std::size_t word_size = header.word_size;
        std::uint64_t size =
            std::max(header.section_table_offset + (header.section_count * header.section_header_size),
                     read_integer(head, 24 + word_size, word_size) +
                         (read_integer(head, 30 + (3 * word_size), 2) * read_integer(head, 32 + (3 * word_size), 2)));
        for_each_section(
            rest, header,
            [&](const inspection::ElfSection& section) {
                constexpr std::uint64_t last_type_with_content = 3;
                if (section.type <= last_type_with_content)
                    size = std::max(size, section.extent.offset + section.extent.size);
            },
            true);
        Source image = rest.get_slice({0, size});
        const FatbinEntry entry = read_bare_cubin(image);
        (*visit_)(image, {&entry, 1});
        return size;
    }

    // A module is a C string with `.version` shortly before `.target`. One without a kernel is a fragment for a
    // compiler, and one that is incomplete is a template.
    std::uint64_t read_ptx(std::uint64_t target_offset, Source& rest) {
        const std::uint64_t prefix_size = std::min<std::uint64_t>(target_offset - section_.offset, 256);
        const std::string_view prefix = source_->read(target_offset - prefix_size, prefix_size);
        const std::size_t version_offset = prefix.rfind(".version");
        if (version_offset == std::string_view::npos || prefix.substr(version_offset).contains('\0'))
            return target_offset;
        const std::uint64_t start = target_offset - prefix_size + version_offset;
        std::uint64_t size = 0;
        bool has_kernel = false;
        for (constexpr std::uint64_t step = 4096; size < rest.size();) {
            std::string_view text = rest.read_up_to(size, step + 8);
            text = text.substr(0, text.find('\0'));
            has_kernel = has_kernel || text.contains(".entry");
            size += std::min<std::uint64_t>(text.size(), step);
            if (text.size() < step)
                break;
        }
        Source image = source_->get_slice({start, target_offset + size - start});
        if (has_kernel && is_ptx(image.read_up_to(0, 512)))
            if (const auto entry = try_read_bare_ptx(image))
                (*visit_)(image, {&*entry, 1});
        return target_offset + size;
    }

    Source* source_;
    const EmbeddedCodeVisitor* visit_;
    Extent section_;
    std::size_t candidate_count_ = 0;
    std::string nvrtc_symbol_ = join_marker("nvrtc|CreateProgram");
    bool has_nvrtc_file_name_ = false;
    bool has_nvrtc_symbol_ = false;
    DataSectionContent content_;
};

} // namespace

DataSectionContent search_data_sections(Source& source, const HostFile& host, const EmbeddedCodeVisitor& visit) {
    return DataSectionSearch(source, visit).search_file(host);
}

// A statically linked cudart has no version string. It is identified by the name of an entry point or DLL that it
// loads, and by an error name that a program's own table of driver entry points would lack.
int find_static_runtime_toolkit(Source& source, const HostFile& host) {
    const std::array names{
        join_marker("cudaError|CdpVersionMismatch"), join_marker("cuGraph|InstantiateWithParams_ptsz"),
        join_marker("cuMem|DiscardAndPrefetchBatchAsync_ptsz"), join_marker("nvcudart|_hybrid64.dll")};
    const std::array<std::string_view, 4> markers{names[0], names[1], names[2], names[3]};
    std::array<bool, 4> is_found{};
    for (const Extent extent :
         select_sections(source, host, [](const Section& section) { return section.has_literals; }))
        for_each_marker(source, extent, markers,
                        [&](std::size_t index, std::uint64_t /*offset*/) { is_found.at(index) = true; });
    const auto [is_runtime, has_12_entry_point, has_13_entry_point, is_13_loader] = is_found;
    if (is_13_loader || (is_runtime && has_13_entry_point))
        return 130;
    return is_runtime && has_12_entry_point ? 120 : 0;
}

bool contains_image(Source& source) {
    bool is_found = false;
    for_each_marker(source, {0, source.size()}, std::array{fatbin_magic.substr(0, 5), elf_magic},
                    [&](std::size_t /*marker_index*/, std::uint64_t offset) {
                        const std::string_view head = source.read_up_to(offset, 32);
                        is_found = is_found || is_fatbin_start(head) || is_cubin(head);
                    });
    return is_found;
}

} // namespace gpuprobe::cuda
