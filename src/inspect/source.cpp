#include "inspect/source.hpp"

#include "support/task_context.hpp"

#include <algorithm>

namespace gpuprobe::inspection {

void Source::require_range(std::uint64_t offset, std::uint64_t size, std::string_view description) const {
    if (offset > size_ || size > size_ - offset)
        throw_error("it is truncated or corrupt: {} at byte {} extends past the end of the file at byte {}",
                    description, offset, size_);
}

std::string_view Source::read(std::uint64_t offset, std::uint64_t size) {
    throw_if_cancelled();
    require_range(offset, size, "a header");
    if (!file_)
        return std::string_view(*memory_).substr(base_offset_ + offset, size);
    if (offset < window_start_ || offset + size > window_start_ + window_.size()) {
        // Sequential reads share a system call. After a seek, a larger read would only add cache misses.
        const bool is_sequential = offset >= window_start_ && offset - window_start_ < window_.size() + 2048;
        const std::uint64_t read_ahead = is_sequential ? 4096 : 256;
        window_start_ = offset;
        const std::size_t window_size = std::min(std::max(size, read_ahead), size_ - offset);
        window_.clear();
        window_.resize_and_overwrite(window_size, [&](char* bytes, std::size_t /*capacity*/) {
            return file_->read(base_offset_ + offset, {bytes, window_size}) ? window_size : 0;
        });
        if (window_.size() != window_size)
            throw_error("it cannot be read at byte {}", offset);
    }
    return std::string_view(window_).substr(offset - window_start_, size);
}

std::string_view Source::read_up_to(std::uint64_t offset, std::uint64_t size) {
    return read(offset, std::min(size, size_ - std::min(offset, size_)));
}

std::string Source::read_c_string(std::uint64_t offset) {
    for (std::uint64_t size = 64;; size *= 16) {
        const std::string_view text = read_up_to(offset, size);
        if (text.contains('\0') || size == max_string_size)
            return std::string(text.substr(0, text.find('\0')));
    }
}

Source Source::get_slice(Extent extent) const {
    require_range(extent.offset, extent.size, "a member");
    Source slice = file_ ? Source(*file_) : *this;
    slice.base_offset_ = base_offset_ + extent.offset;
    slice.size_ = extent.size;
    return slice;
}

void throw_incomplete_header() {
    throw_error("it is truncated or corrupt: a header is incomplete");
}

} // namespace gpuprobe::inspection
