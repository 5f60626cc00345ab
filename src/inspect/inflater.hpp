#pragma once

// ISA-L is optional. Debian has no static build of it, and the executable must need only the C library.
#include "inspect/member.hpp"

namespace gpuprobe::inspection {

/// Returns whether ISA-L is available. The other functions require it.
bool load_inflater_library();

/// Decompresses the raw deflate stream `read_compressed`. `size_hint` sizes the buffer, and errors name `member`.
ChunkReader make_inflater(ChunkReader read_compressed, std::uint64_t size_hint, std::string member);

/// The CRC of zip and gzip, which starts at 0.
std::uint32_t update_crc32(std::uint32_t crc, std::string_view bytes);

} // namespace gpuprobe::inspection
