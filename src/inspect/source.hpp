#pragma once

#include "platform/platform.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace gpuprobe::inspection {

struct Extent {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
};

/// The bytes of a file or a member, read at any offset. Reading past the end throws an `Error`.
class Source {
public:
    static constexpr std::uint64_t max_string_size = 16384;

    explicit Source(platform::File file) : size_(file.size()), file_(std::move(file)) {}
    explicit Source(std::string bytes)
        : size_(bytes.size()), memory_(std::make_shared<std::string>(std::move(bytes))) {}

    [[nodiscard]] std::uint64_t size() const { return size_; }
    /// Throws unless the range is in bounds. `description` names it in the message.
    void require_range(std::uint64_t offset, std::uint64_t size, std::string_view description) const;
    /// Valid until the next read.
    std::string_view read(std::uint64_t offset, std::uint64_t size);
    /// Like `read`, but returns fewer bytes at the end of the source.
    std::string_view read_up_to(std::uint64_t offset, std::uint64_t size);
    /// The text at `offset`, up to its NUL or `max_string_size`.
    std::string read_c_string(std::uint64_t offset);
    /// A view of `extent` that shares this source's storage.
    [[nodiscard]] Source get_slice(Extent extent) const;

private:
    std::uint64_t base_offset_ = 0;
    std::uint64_t size_;
    std::optional<platform::File> file_;
    std::shared_ptr<const std::string> memory_;
    std::string window_;
    std::uint64_t window_start_ = 0;
};

/// Large regions are read in chunks of this size.
inline constexpr std::uint64_t chunk_size = 256U << 10U;

[[noreturn]] void throw_incomplete_header();

/// The little-endian number of `width` bytes at `offset`. It is inline, so that a constant `width` gives one load.
inline std::uint64_t read_integer(std::string_view bytes, std::uint64_t offset, std::size_t width) {
    static_assert(std::endian::native == std::endian::little);
    if (offset > bytes.size() || width > bytes.size() - offset)
        throw_incomplete_header();
    std::uint64_t number = 0;
    std::memcpy(&number, bytes.data() + offset, std::min(width, sizeof number));
    return number;
}

} // namespace gpuprobe::inspection
