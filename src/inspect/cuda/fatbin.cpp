// NVIDIA does not document this container. The offsets and flags were measured on its toolkits' output.
#include "inspect/cuda/fatbin.hpp"

#include "inspect/codecs.hpp"

#include <algorithm>

namespace gpuprobe::cuda {
namespace {

using Compression = FatbinEntry::Compression;

constexpr std::uint64_t container_header_size = 16;
constexpr std::uint64_t entry_header_size = 64;
constexpr std::size_t max_entry_count = 65536;
constexpr std::uint64_t max_prefetch_size = 16U << 10U;
constexpr std::uint64_t concatenated_kind = 0x100;

[[noreturn]] void throw_corrupt(std::string_view description, std::uint64_t offset) {
    throw_error("it is corrupt: {} at byte {}", description, offset);
}

Compression get_compression(std::uint64_t flags) {
    constexpr std::uint64_t lz4 = 0x2000;
    constexpr std::uint64_t zstd = 0x8000;
    constexpr std::uint64_t scrambled = 0x10000;
    constexpr std::uint64_t legacy_methods = 0x5000;
    if ((flags & (scrambled | legacy_methods)) != 0)
        return Compression::opaque;
    if ((flags & zstd) != 0)
        return Compression::zstd;
    return (flags & lz4) != 0 ? Compression::lz4 : Compression::plain;
}

bool is_known_kind(std::uint64_t kind) {
    return kind == 1 || kind == 2 || kind == 8;
}

Image parse_image_header(std::string_view header) {
    constexpr std::uint64_t address_size_64 = 0x1;
    constexpr std::uint64_t architecture_specific = 0x100000;
    constexpr std::uint64_t family_specific = 0x200000;
    const std::uint64_t kind = read_integer(header, 0, 2);
    const std::uint64_t flags = read_integer(header, 40, 8);
    Image image;
    image.kind = kind == 2 ? ImageKind::cubin : ImageKind::lto;
    // The other fields of an unknown kind have no known meaning, so it may be code for any GPU.
    if (!is_known_kind(kind))
        return image;
    if (kind == 1) {
        image.kind = ImageKind::ptx;
        image.ptx_version = static_cast<int>((read_integer(header, 26, 2) * 10) +
                                             std::min<std::uint64_t>(read_integer(header, 24, 2), 9));
    }
    image.arch = static_cast<int>(std::min<std::uint64_t>(read_integer(header, 28, 4), 100'000));
    if ((flags & (architecture_specific | family_specific)) != 0)
        image.suffix = (flags & architecture_specific) != 0 ? 'a' : 'f';
    image.zstd = get_compression(flags) == Compression::zstd;
    image.is_32_bit = (flags & address_size_64) == 0;
    return image;
}

bool has_valid_arch(const FatbinEntry& entry) {
    return !entry.is_known_kind || (entry.image.arch >= 10 && entry.image.arch <= 9999);
}

// The fixed header is followed by an optional source name and optional compiler options, each NUL-terminated and
// padded to 8 bytes.
std::uint64_t read_inner_header_size(Source& source, std::uint64_t offset, std::string_view header) {
    std::uint64_t size = entry_header_size;
    const auto include_string = [&](std::string_view bytes, std::uint64_t location) {
        if (const std::uint64_t start = read_integer(bytes, location, 4); start != 0)
            size = std::max(size, (start + read_integer(bytes, location + 4, 4) + 8) / 8 * 8);
    };
    include_string(header, 32);
    if (const std::uint64_t options = read_integer(header, 20, 4); options != 0)
        include_string(source.read(offset + options, 8), 0);
    return size;
}

// `nvcc --concat` compresses several images as one payload. Its header continues with a count, a size and one header
// for each image, in which the field for the header size holds the image's offset. If those do not fill the header,
// the layout is not the known one, and `outer` remains an entry of an unknown kind.
std::vector<FatbinEntry> read_concatenated_entries(Source& source, std::uint64_t offset, const FatbinEntry& outer) {
    const std::uint64_t count = read_integer(source.read(offset + entry_header_size, 4), 0, 4);
    std::vector<FatbinEntry> entries;
    offset += entry_header_size + 8;
    while (entries.size() < max_entry_count && offset + entry_header_size <= outer.payload.offset) {
        const std::string header(source.read(offset, entry_header_size));
        FatbinEntry& entry = entries.emplace_back(outer);
        entry.image = parse_image_header(header);
        entry.image.zstd = outer.compression == Compression::zstd;
        entry.image.is_concatenated = true;
        entry.is_known_kind = is_known_kind(read_integer(header, 0, 2));
        entry.format_version = read_integer(header, 24, 4);
        entry.uncompressed_offset = read_integer(header, 4, 4);
        entry.uncompressed_size = read_integer(header, 8, 8);
        if (!has_valid_arch(entry) || entry.uncompressed_offset > outer.uncompressed_size ||
            entry.uncompressed_size > outer.uncompressed_size - entry.uncompressed_offset)
            return {outer};
        offset += read_inner_header_size(source, offset, header);
    }
    return count != 0 && entries.size() == count && offset == outer.payload.offset ? entries : std::vector{outer};
}

// Advances `offset` past the entry.
FatbinEntry read_entry(Source& source, std::uint64_t& offset, std::uint64_t end) {
    if (end - offset < entry_header_size)
        throw_corrupt("a fatbin ends inside an entry", offset);
    const std::string_view header = source.read(offset, entry_header_size);
    const std::uint64_t kind = read_integer(header, 0, 2);
    const std::uint64_t header_size = read_integer(header, 4, 4);
    const std::uint64_t padded_size = read_integer(header, 8, 8);
    const std::uint64_t compressed_size = read_integer(header, 16, 4);
    FatbinEntry entry{.image = parse_image_header(header),
                      .is_known_kind = is_known_kind(kind),
                      .format_version = read_integer(header, 24, 4),
                      .compression = get_compression(read_integer(header, 40, 8)),
                      .payload = {offset + header_size, padded_size},
                      .uncompressed_size = padded_size};
    if (kind == 0 || header_size < entry_header_size || header_size > end - offset ||
        padded_size > end - offset - header_size || compressed_size > padded_size || !has_valid_arch(entry))
        throw_corrupt("a fatbin entry is not valid", offset);
    if (entry.compression != Compression::plain) {
        entry.payload.size = compressed_size;
        entry.uncompressed_size = read_integer(header, 56, 8);
    }
    // These bytes were read with the header, so this needs no I/O.
    const std::string_view start = source.read(entry.payload.offset, std::min<std::uint64_t>(entry.payload.size, 4));
    if (entry.image.kind != ImageKind::lto &&
        (entry.compression == Compression::zstd
             ? start != "\x28\xB5\x2F\xFD"
             : entry.compression == Compression::plain && kind == 2 && start != elf_magic))
        throw_corrupt("an image does not match its header", entry.payload.offset);
    offset += header_size + padded_size;
    return entry;
}

void decompress_zstd(Source& source, Extent payload, std::string& output) {
    const auto& zstd = inspection::get_zstd();
    const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(zstd.ZSTD_createDCtx(), zstd.ZSTD_freeDCtx);
    constexpr int max_window_log = 31;
    zstd.ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, max_window_log);
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    for (std::uint64_t consumed_size = 0; out.pos < out.size;) {
        const std::string_view chunk =
            source.read(payload.offset + consumed_size, std::min(payload.size - consumed_size, chunk_size));
        ZSTD_inBuffer in{chunk.data(), chunk.size(), 0};
        const std::size_t previous_position = out.pos;
        if (zstd.ZSTD_isError(zstd.ZSTD_decompressStream(context.get(), &out, &in)) != 0 ||
            (in.pos == 0 && out.pos == previous_position))
            throw_corrupt("a zstd image cannot be decompressed", payload.offset);
        consumed_size += in.pos;
    }
}

void decompress_lz4(Source& source, Extent payload, std::string& output) {
    const auto& lz4 = inspection::get_lz4();
    const int expected_size = static_cast<int>(output.size());
    const auto max_input_size = static_cast<std::uint64_t>(lz4.LZ4_compressBound(expected_size)) + 4096;
    const std::string_view input = source.read(payload.offset, std::min(payload.size, max_input_size));
    if (lz4.LZ4_decompress_safe_partial(input.data(), output.data(), static_cast<int>(input.size()), expected_size,
                                        expected_size) != expected_size)
        throw_corrupt("an LZ4 image cannot be decompressed", payload.offset);
}

} // namespace

void for_each_fatbin(Source& source, Extent region,
                     const std::function<void(Extent fatbin, std::span<const FatbinEntry>)>& visit) {
    const std::uint64_t region_end = region.offset + region.size;
    std::vector<FatbinEntry> entries;
    for (std::uint64_t offset = region.offset; offset < region_end;) {
        const std::string_view header = source.read(offset, std::min(container_header_size, region_end - offset));
        // Linkers pad with zeros.
        if (header.front() == '\0') {
            offset += std::min(header.find_first_not_of('\0'), header.size());
            continue;
        }
        if (!header.starts_with(fatbin_magic) || header.size() < container_header_size)
            throw_corrupt("there is no fatbin header", offset);
        const std::uint64_t size = read_integer(header, 8, 8);
        if (size > region_end - offset - container_header_size)
            throw_error("it is truncated or corrupt: the fatbin at byte {} extends past the end of its section",
                        offset);
        const std::uint64_t start = std::exchange(offset, offset + container_header_size);
        // One system call then reads all its entries and images, and the headers that follow them.
        if (size <= max_prefetch_size)
            source.read_up_to(offset, size + (4 * entry_header_size));
        entries.clear();
        for (const std::uint64_t end = offset + size; offset < end;) {
            if (entries.size() >= max_entry_count)
                throw_error("a fatbin exceeds the limit of {} images", max_entry_count);
            const std::uint64_t entry_offset = offset;
            const FatbinEntry entry = read_entry(source, offset, end);
            if (!entry.is_known_kind && read_integer(source.read(entry_offset, 2), 0, 2) == concatenated_kind)
                std::ranges::copy(read_concatenated_entries(source, entry_offset, entry), std::back_inserter(entries));
            else
                entries.push_back(entry);
        }
        visit({start, container_header_size + size}, entries);
    }
}

std::string decompress_image(Source& source, const FatbinEntry& entry, std::uint64_t limit) {
    if (entry.compression == Compression::plain)
        return std::string(
            source.read(entry.payload.offset + entry.uncompressed_offset, std::min(entry.uncompressed_size, limit)));
    std::string output(entry.uncompressed_offset + std::min(entry.uncompressed_size, limit), '\0');
    (entry.compression == Compression::zstd ? decompress_zstd : decompress_lz4)(source, entry.payload, output);
    output.erase(0, entry.uncompressed_offset);
    return output;
}

} // namespace gpuprobe::cuda
