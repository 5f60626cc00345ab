#pragma once

#include "inspect/cuda/fatbin.hpp"

#include <map>
#include <tuple>

namespace gpuprobe::cuda {

/// The properties of an image that its fatbin entry header lacks.
struct ImageContent {
    bool is_empty = false; ///< No kernel and no data.
    int toolkit = 0;       ///< major * 10 + minor; 0 if unknown.
};

/// Decompresses equal small images once. A library has thousands of copies of the empty cubin of each target.
class ImageContentCache {
public:
    ImageContent read_content(Source& source, const FatbinEntry& entry);

private:
    // The members of the entry that its content depends on, and its payload.
    using Key = std::tuple<ImageKind, int, FatbinEntry::Compression, std::uint64_t, std::uint64_t, std::string>;
    std::map<Key, ImageContent> contents_;
};

/// Whether `head` is the start of a cubin, or of PTX.
bool is_cubin(std::string_view head);
bool is_ptx(std::string_view head);

std::string remove_ptx_comments(std::string_view text);

/// A whole file, as if it were the one entry of a fatbin. These throw if it is truncated.
FatbinEntry read_bare_cubin(Source& source);
FatbinEntry read_bare_ptx(Source& source);
/// Returns nullopt where `read_bare_ptx` throws.
std::optional<FatbinEntry> try_read_bare_ptx(Source& source);

} // namespace gpuprobe::cuda
