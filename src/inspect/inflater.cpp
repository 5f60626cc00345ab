#include "inspect/inflater.hpp"

#include "inspect/codecs.hpp"

#include <algorithm>

namespace gpuprobe::inspection {

#if GPUPROBE_HAS_ISAL
namespace {

class Inflater {
public:
    Inflater(ChunkReader read_compressed, std::uint64_t size_hint, std::string member)
        : read_compressed_(std::move(read_compressed)), member_(std::move(member)),
          output_(std::min(size_hint, chunk_size - 1) + 1, '\0') {
        find_isal()->isal_inflate_init(&state_);
    }

    std::string_view read_chunk() {
        state_.next_out = reinterpret_cast<std::uint8_t*>(output_.data());
        state_.avail_out = static_cast<std::uint32_t>(output_.size());
        while (state_.avail_out != 0 && state_.block_state != ISAL_BLOCK_FINISH) {
            if (state_.avail_in == 0) {
                const std::string_view input = read_compressed_();
                // ISA-L does not write to its input.
                state_.next_in = reinterpret_cast<std::uint8_t*>(const_cast<char*>(input.data()));
                state_.avail_in = static_cast<std::uint32_t>(input.size());
            }
            const auto previous_sizes = std::pair(state_.avail_in, state_.avail_out);
            if (const int status = find_isal()->isal_inflate(&state_); status != ISAL_DECOMP_OK)
                throw_corrupt_member(member_, format_text("isal_inflate returned {}", status));
            if (state_.block_state != ISAL_BLOCK_FINISH &&
                previous_sizes == std::pair(state_.avail_in, state_.avail_out))
                throw_corrupt_member(member_, "unexpected end of data");
        }
        return std::string_view(output_).substr(0, output_.size() - state_.avail_out);
    }

private:
    ChunkReader read_compressed_;
    std::string member_;
    std::string output_;
    inflate_state state_{};
};

} // namespace

bool load_inflater_library() {
    return find_isal() != nullptr;
}

ChunkReader make_inflater(ChunkReader read_compressed, std::uint64_t size_hint, std::string member) {
    return [inflater = std::make_shared<Inflater>(std::move(read_compressed), size_hint, std::move(member))] {
        return inflater->read_chunk();
    };
}

std::uint32_t update_crc32(std::uint32_t crc, std::string_view bytes) {
    return find_isal()->crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}
#else
bool load_inflater_library() {
    return false;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature of the build with ISA-L
ChunkReader make_inflater(ChunkReader /*read_compressed*/, std::uint64_t /*size_hint*/, std::string /*member*/) {
    return {};
}

std::uint32_t update_crc32(std::uint32_t crc, std::string_view /*bytes*/) {
    return crc;
}
#endif

} // namespace gpuprobe::inspection
