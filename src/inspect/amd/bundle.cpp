// https://clang.llvm.org/docs/ClangOffloadBundler.html, and llvm/lib/Object/OffloadBundle.cpp and OffloadBinary.cpp.
#include "inspect/amd/bundle.hpp"

#include "inspect/codecs.hpp"
#include "inspect/elf.hpp"
#include "inspect/inflater.hpp"
#include "model/gfx_target.hpp"

#include <algorithm>
#include <array>

namespace gpuprobe::amd {
namespace {

using inspection::ChunkReader;

constexpr std::uint64_t max_entry_count = 4096;
constexpr std::uint64_t max_id_size = 1024;
// Only kernel names need more than the entry table.
constexpr std::uint64_t max_decompressed_size = 1U << 30U;
constexpr std::uint64_t bundle_alignment = 4096;

/// The bytes of a plain bundle, which may be decompressed on demand. The result is valid until the next call.
using RangeReader = std::function<std::string_view(std::uint64_t offset, std::uint64_t size)>;

struct EntryTable {
    std::vector<Image> images;
    std::vector<Extent> extents; ///< Of `images`.
    std::uint64_t end = 0;
};

EntryTable read_entry_table(const RangeReader& read_range, std::uint64_t max_size) {
    if (read_range(0, bundle_magic.size()) != bundle_magic)
        throw_error("it is corrupt: a compressed offload bundle does not contain a bundle");
    const std::uint64_t count = read_integer(read_range(bundle_magic.size(), 8), 0, 8);
    if (count > max_entry_count)
        throw_error("it is corrupt, or an offload bundle exceeds the limit of {} entries", max_entry_count);
    EntryTable table;
    std::uint64_t offset = bundle_magic.size() + 8;
    for (std::uint64_t index = 0; index < count; ++index) {
        const std::string_view row = read_range(offset, 24);
        const Extent extent{read_integer(row, 0, 8), read_integer(row, 8, 8)};
        const std::uint64_t id_size = read_integer(row, 16, 8);
        if (id_size > max_id_size ||
            (extent.size != 0 && (extent.offset > max_size || extent.size > max_size - extent.offset)))
            throw_error("it is truncated or corrupt: entry {} of an offload bundle is out of bounds", index);
        if (auto image = parse_entry_id(read_range(offset + 24, id_size)); image && extent.size != 0) {
            table.images.push_back(std::move(*image));
            table.extents.push_back(extent);
        }
        offset += 24 + id_size;
        table.end = std::max({table.end, offset, extent.size != 0 ? extent.offset + extent.size : 0});
    }
    table.end = std::max(table.end, offset);
    return table;
}

// The images of a bundle are compiled from one source, so the first code object represents them.
std::vector<std::string> read_first_kernel_names(const EntryTable& table,
                                                 const std::function<Source(Extent)>& get_content) {
    for (std::size_t index = 0; index < table.images.size(); ++index)
        if (table.images[index].kind == ImageKind::hsaco) {
            Source content = get_content(table.extents[index]);
            return is_code_object(content.read_up_to(0, inspection::ElfHeader::size)) ? read_kernel_names(content)
                                                                                      : std::vector<std::string>();
        }
    return {};
}

Bundle read_plain_bundle(Source& source, bool reads_kernel_names) {
    const EntryTable table = read_entry_table(
        [&](std::uint64_t offset, std::uint64_t size) { return source.read(offset, size); }, source.size());
    Bundle bundle{table.images, table.end};
    for (std::size_t index = 0; index < table.images.size(); ++index) {
        Image& image = bundle.images[index];
        const std::string_view head = source.read_up_to(table.extents[index].offset, inspection::ElfHeader::size);
        if (image.kind == ImageKind::hsaco && head.starts_with("BC\xC0\xDE"))
            image.kind = ImageKind::lto;
        else if (image.kind == ImageKind::hsaco && !is_code_object(head))
            throw_error("it is corrupt: the offload bundle entry for {} is not a code object", image.target);
    }
    if (reads_kernel_names)
        bundle.kernel_names = read_first_kernel_names(table, [&](Extent extent) { return source.get_slice(extent); });
    return bundle;
}

ChunkReader make_zstd_reader(ChunkReader read_compressed) {
    static const auto& zstd = inspection::get_zstd();
    struct State {
        std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context{zstd.ZSTD_createDCtx(), zstd.ZSTD_freeDCtx};
        ZSTD_inBuffer input{};
        std::array<char, 16384> output{};
        bool is_finished = false;
    };
    const auto state = std::make_shared<State>();
    if (!state->context)
        throw std::bad_alloc();
    // Clang selects a window that spans all images.
    zstd.ZSTD_DCtx_setParameter(state->context.get(), ZSTD_d_windowLogMax,
                                zstd.ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
    return [state, read_compressed = std::move(read_compressed)] {
        ZSTD_outBuffer output{state->output.data(), state->output.size(), 0};
        while (output.pos == 0 && !state->is_finished) {
            if (state->input.pos == state->input.size) {
                const std::string_view chunk = read_compressed();
                state->input = {chunk.data(), chunk.size(), 0};
            }
            const std::size_t result = zstd.ZSTD_decompressStream(state->context.get(), &output, &state->input);
            if (zstd.ZSTD_isError(result) != 0)
                throw_error("it is corrupt: an offload bundle cannot be decompressed: {}",
                            zstd.ZSTD_getErrorName(result));
            state->is_finished = result == 0 || (state->input.size == 0 && output.pos == 0);
        }
        return std::string_view(state->output.data(), output.pos);
    };
}

// Empty if this build cannot decompress `method`.
ChunkReader make_decompressor(std::uint64_t method, Source& source, Extent payload) {
    constexpr std::uint64_t zlib_method = 0;
    constexpr std::uint64_t zstd_method = 1;
    constexpr std::uint64_t zlib_header_size = 2;
    constexpr std::uint64_t read_size = 16384;
    ChunkReader read_compressed = [slice = source.get_slice(payload),
                                   offset = method == zlib_method ? zlib_header_size : 0]() mutable {
        const std::string_view chunk = slice.read_up_to(offset, read_size);
        offset += chunk.size();
        return chunk;
    };
    if (method == zstd_method)
        return make_zstd_reader(std::move(read_compressed));
    if (method == zlib_method && inspection::load_inflater_library())
        return inspection::make_inflater(std::move(read_compressed), read_size, "an offload bundle");
    return {};
}

Bundle read_compressed_bundle(Source& source, bool reads_kernel_names) {
    const std::string header(source.read_up_to(0, 32));
    const std::uint64_t version = read_integer(header, 4, 2);
    const std::uint64_t method = read_integer(header, 6, 2);
    Bundle bundle;
    if (version < 1 || version > 3) {
        bundle.hidden_cause = format_text("an offload bundle has version {} of the compressed format", version);
        return bundle;
    }
    // The total size, which version 1 lacks, is followed by the uncompressed size and an 8-byte hash.
    const std::size_t width = version == 3 ? 8 : 4;
    const std::uint64_t size_offset = version == 1 ? 8 : 8 + width;
    const std::uint64_t header_size = size_offset + width + 8;
    if (version != 1)
        bundle.size = read_integer(header, 8, width);
    const std::uint64_t total_size = bundle.size.value_or(source.size());
    if (total_size <= header_size || total_size > source.size())
        throw_error("it is truncated or corrupt: a compressed offload bundle is out of bounds");
    const ChunkReader read_chunk = make_decompressor(method, source, {header_size, total_size - header_size});
    if (!read_chunk) {
        bundle.hidden_cause = method == 0 ? "an offload bundle is compressed with zlib, which requires libisal.so.2"
                                          : format_text("an offload bundle has compression method {}", method);
        return bundle;
    }
    std::string bytes;
    const RangeReader read_range = [&](std::uint64_t offset, std::uint64_t size) {
        if (!inspection::append_chunks(read_chunk, offset + size, bytes))
            throw_error("it is truncated or corrupt: a compressed offload bundle is incomplete");
        return std::string_view(bytes).substr(offset, size);
    };
    const EntryTable table = read_entry_table(read_range, read_integer(header, size_offset, width));
    bundle.images = table.images;
    if (reads_kernel_names)
        bundle.kernel_names = read_first_kernel_names(table, [&](Extent extent) {
            if (extent.offset + extent.size > max_decompressed_size)
                throw_error("a compressed code object exceeds the limit of {} GiB", max_decompressed_size >> 30U);
            return Source(std::string(read_range(extent.offset, extent.size)));
        });
    return bundle;
}

std::uint64_t skip_padding(Source& source, std::uint64_t offset) {
    while (offset < source.size()) {
        const std::string_view chunk = source.read_up_to(offset, bundle_alignment + 1024);
        // Comparing the chunk with itself is faster than a loop over its bytes.
        const std::size_t aligned_size = (bundle_alignment - (offset % bundle_alignment)) % bundle_alignment;
        const std::string_view padding = chunk.substr(0, aligned_size);
        const bool is_zero =
            !padding.empty() && padding.front() == '\0' && padding.substr(1) == padding.substr(0, padding.size() - 1);
        const std::size_t start = chunk.find_first_not_of('\0', is_zero ? padding.size() : 0);
        if (start != std::string_view::npos)
            return offset + start;
        offset += chunk.size();
    }
    return offset;
}

std::uint64_t find_aligned_bundle(Source& source, std::uint64_t previous_offset) {
    std::uint64_t offset = previous_offset + bundle_alignment;
    while (offset < source.size() && !is_bundle(source.read_up_to(offset, bundle_magic.size())))
        offset += bundle_alignment;
    return offset;
}

// Nullopt if `binary` is for another vendor.
std::optional<Image> read_offload_image(Source& binary) {
    constexpr std::uint64_t max_string_count = 64;
    constexpr std::uint64_t bitcode_kind = 2;
    const std::string entry(binary.read(read_integer(binary.read(16, 8), 0, 8), 24));
    const std::uint64_t table_offset = read_integer(entry, 8, 8);
    std::map<std::string, std::string> strings;
    for (std::uint64_t index = 0; index < std::min(read_integer(entry, 16, 8), max_string_count); ++index) {
        const std::string row(binary.read(table_offset + (16 * index), 16));
        std::string key = binary.read_c_string(read_integer(row, 0, 8));
        strings[std::move(key)] = binary.read_c_string(read_integer(row, 8, 8));
    }
    auto image = parse_entry_id(format_text("{}--{}", strings["triple"], strings["arch"]));
    if (image && image->kind == ImageKind::hsaco && read_integer(entry, 0, 2) == bitcode_kind)
        image->kind = ImageKind::lto;
    return image;
}

} // namespace

Image make_image(ImageKind kind, std::string_view target) {
    const auto parsed = GfxTarget::parse(target);
    if (target == spirv_target)
        return {.kind = ImageKind::spirv, .target = std::string(spirv_target)};
    return {.kind = kind, .target = parsed ? parsed->to_string() : std::string(unknown_target)};
}

std::optional<Image> parse_entry_id(std::string_view id) {
    constexpr std::string_view system = "-amd-amdhsa";
    if (!id.contains(system))
        return std::nullopt;
    // Older IDs lack the triple's environment field.
    id.remove_prefix(id.find(system) + system.size());
    const std::size_t start = std::min({id.find("gfx"), id.find(spirv_target), id.size()});
    return make_image(ImageKind::hsaco, id.substr(start));
}

bool is_bundle(std::string_view head) {
    // The version and the method are small 16-bit numbers.
    return head.starts_with(bundle_magic) ||
           (head.starts_with(compressed_magic) && head.size() >= 8 && head[4] != 0 && head[5] == 0 && head[7] == 0);
}

Bundle read_bundle(Source& source, bool reads_kernel_names) {
    return source.read_up_to(0, compressed_magic.size()) == compressed_magic
               ? read_compressed_bundle(source, reads_kernel_names)
               : read_plain_bundle(source, reads_kernel_names);
}

void for_each_bundle(const Source& source, Extent extent, bool reads_kernel_names,
                     const std::function<void(Bundle)>& visit) {
    Source region = source.get_slice(extent);
    for (std::uint64_t offset = skip_padding(region, 0); offset < extent.size;) {
        if (!is_bundle(region.read_up_to(offset, bundle_magic.size()))) {
            visit({.images = {}, .hidden_cause = "its offload bundles include data in an unknown format"});
            return;
        }
        Source rest = region.get_slice({offset, extent.size - offset});
        Bundle bundle = read_bundle(rest, reads_kernel_names);
        offset = bundle.size ? skip_padding(region, offset + *bundle.size) : find_aligned_bundle(region, offset);
        visit(std::move(bundle));
    }
}

void for_each_offload_binary(const Source& source, Extent extent, const std::function<void(Bundle)>& visit) {
    constexpr std::uint64_t header_size = 32;
    Source region = source.get_slice(extent);
    for (std::uint64_t offset = skip_padding(region, 0); offset < extent.size;) {
        const std::string head(region.read_up_to(offset, bundle_alignment));
        if (!head.starts_with("\x10\xFF\x10\xAD") || read_integer(head, 4, 4) != 1) {
            if (head.contains("-amd-amdhsa"))
                visit({.images = {}, .hidden_cause = "its .llvm.offloading section has an unknown format"});
            return;
        }
        Source binary = region.get_slice({offset, std::max(read_integer(head, 8, 8), header_size)});
        if (auto image = read_offload_image(binary))
            visit({{std::move(*image)}});
        offset = skip_padding(region, offset + binary.size());
    }
}

} // namespace gpuprobe::amd
