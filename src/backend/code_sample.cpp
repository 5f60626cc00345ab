#include "backend/code_sample.hpp"

#include "platform/platform.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace gpuprobe {
namespace {

// `compute_content_hash` is 30 times slower: it has one dependent multiplication for each byte. Saved reports contain
// this hash, so it must never change.
class SampleHasher {
public:
    /// The size of `bytes` must be a multiple of 32, except in the last call.
    void add_bytes(std::string_view bytes) {
        static_assert(std::endian::native == std::endian::little);
        size_ += bytes.size();
        Lanes lanes = lanes_;
        const auto add_block = [&](std::size_t size) {
            Lanes words{};
            std::memcpy(words.data(), &bytes.front(), size);
            bytes.remove_prefix(size);
            lanes = {mix_word(lanes[0], words[0]), mix_word(lanes[1], words[1]), mix_word(lanes[2], words[2]),
                     mix_word(lanes[3], words[3])};
        };
        while (bytes.size() >= sizeof lanes)
            add_block(sizeof lanes);
        if (!bytes.empty())
            add_block(bytes.size());
        lanes_ = lanes;
    }

    [[nodiscard]] std::uint64_t compute_hash() const { return std::ranges::fold_left(lanes_, size_, mix_word); }

private:
    using Lanes = std::array<std::uint64_t, 4>;

    static std::uint64_t mix_word(std::uint64_t hash, std::uint64_t word) {
        constexpr std::uint64_t multiplier = 0x9E3779B97F4A7C15;
        return std::rotl((hash ^ word) * multiplier, 29);
    }

    Lanes lanes_{1, 2, 3, 4};
    std::uint64_t size_ = 0;
};

} // namespace

std::optional<Task> make_code_sample_task(const FileRange& sample) {
    constexpr std::uint64_t max_chunk_size = 64U << 10U;
    const auto file = platform::File::open(sample.path);
    SampleHasher hasher;
    std::string chunk;
    for (std::uint64_t offset = 0; offset < sample.size; offset += chunk.size()) {
        chunk.resize(std::min(max_chunk_size, sample.size - offset));
        if (!file || !file->read(sample.offset + offset, chunk))
            return std::nullopt;
        hasher.add_bytes(chunk);
    }
    Task task = Task::make_device_code_task(sample, hasher.compute_hash());
    // A relative path, or one such as /dev/fd/3, may name another file in the worker.
    std::error_code error;
    if (auto canonical = std::filesystem::canonical(sample.path, error); !error)
        task.code_sample.path = std::move(canonical);
    return task;
}

std::optional<std::string> read_code_sample(const Task& task) {
    const FileRange& sample = task.code_sample;
    const auto file = platform::File::open(sample.path);
    std::string bytes(sample.size, '\0');
    if (!file || !file->read(sample.offset, bytes))
        return std::nullopt;
    SampleHasher hasher;
    hasher.add_bytes(bytes);
    if (Task::make_device_code_task(sample, hasher.compute_hash()).hash != task.hash)
        return std::nullopt;
    return bytes;
}

} // namespace gpuprobe
