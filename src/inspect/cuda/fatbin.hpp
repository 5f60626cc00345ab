#pragma once

#include "inspect/host_file.hpp"

#include <gpuprobe/inspection.hpp>

#include <functional>

namespace gpuprobe::cuda {

using inspection::chunk_size;
using inspection::elf_magic;
using inspection::Extent;
using inspection::HostFile;
using inspection::read_integer;
using inspection::Section;
using inspection::Source;

/// The magic number, version and header size that every fatbin starts with.
inline constexpr std::string_view fatbin_magic{"\x50\xED\x55\xBA\x01\x00\x10\x00", 8};

struct FatbinEntry {
    enum class Compression : std::uint8_t { plain, lz4, zstd, opaque };

    Image image;
    bool is_known_kind = true; ///< If not, `image` represents it as intermediate code.
    std::uint64_t format_version = 0;
    Compression compression = Compression::plain;
    Extent payload;
    std::uint64_t uncompressed_size = 0;
    std::uint64_t uncompressed_offset = 0; ///< Of a concatenated image, within the decompressed `payload`.
};

/// Reads the headers of the fatbins that are contiguous in `region`, and throws if they do not fill it.
void for_each_fatbin(Source& source, Extent region,
                     const std::function<void(Extent fatbin, std::span<const FatbinEntry>)>& visit);

/// The first `limit` bytes of an image, decompressed.
std::string decompress_image(Source& source, const FatbinEntry& entry, std::uint64_t limit);

} // namespace gpuprobe::cuda
