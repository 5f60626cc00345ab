#pragma once

#include <filesystem>
#include <string>

namespace gpuprobe {

/// `path` in UTF-8, with `/` as the separator on every system.
inline std::string to_generic_utf8(const std::filesystem::path& path) {
    const std::u8string text = path.generic_u8string();
    return {text.begin(), text.end()};
}

} // namespace gpuprobe
