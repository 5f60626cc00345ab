// Compiled once for the library and once for executables, which can link different libraries: see codecs.cmake.
#include "inspect/codecs.hpp"

#include "platform/platform.hpp"
#include "support/immortal.hpp"
#include "support/text.hpp"

namespace gpuprobe::inspection {
namespace {

class FunctionLoader {
public:
    explicit FunctionLoader(const char* soname) : soname_(soname) {}

    template <class Function>
    void load_function(Function*& function, const char* name) {
        if (!library_)
            library_ = platform::Library::open(soname_);
        if (*library_ && !(*library_)->load(function, name))
            library_ = std::unexpected(format_text("it does not define {}", name));
    }

    template <class Functions>
    [[nodiscard]] std::expected<Functions, std::string> get_result(const Functions& functions) const {
        if (library_ && !*library_)
            return std::unexpected(format_text("decompressing it requires {}, which cannot be loaded ({}): install "
                                               "that library, or use the portable gpuprobe executable",
                                               soname_, library_->error()));
        return functions;
    }

private:
    const char* soname_;
    std::optional<std::expected<platform::Library, std::string>> library_;
};

template <class Functions>
const Functions& get_or_throw(const std::expected<Functions, std::string>& result) {
    if (!result)
        throw_error("{}", result.error());
    return *result;
}

} // namespace

#define GPUPROBE_BIND_FUNCTION(name)                                                                                   \
    if constexpr (is_linked)                                                                                           \
        functions.name = &::name;                                                                                      \
    else                                                                                                               \
        loader.load_function(functions.name, #name);

// NOLINTBEGIN(bugprone-macro-parentheses): Functions is a type
#define GPUPROBE_BIND_LIBRARY(Functions, name, soname)                                                                 \
    *make_immortal<std::expected<Functions, std::string>>([] {                                                         \
        constexpr bool is_linked = GPUPROBE_LINKS_##name != 0;                                                         \
        Functions functions;                                                                                           \
        FunctionLoader loader(soname);                                                                                 \
        GPUPROBE_##name##_FUNCTIONS(GPUPROBE_BIND_FUNCTION) return loader.get_result(functions);                       \
    }())
// NOLINTEND(bugprone-macro-parentheses)

const ZstdFunctions& get_zstd() {
    static const auto& result = GPUPROBE_BIND_LIBRARY(ZstdFunctions, ZSTD, "libzstd.so.1");
    return get_or_throw(result);
}

const Lz4Functions& get_lz4() {
    static const auto& result = GPUPROBE_BIND_LIBRARY(Lz4Functions, LZ4, "liblz4.so.1");
    return get_or_throw(result);
}

#if GPUPROBE_HAS_LIBARCHIVE
const LibarchiveFunctions& get_libarchive() {
    static const auto& result = GPUPROBE_BIND_LIBRARY(LibarchiveFunctions, ARCHIVE, "libarchive.so.13");
    return get_or_throw(result);
}
#endif

#if GPUPROBE_HAS_ISAL
const IsalFunctions* find_isal() {
    static const auto& result = GPUPROBE_BIND_LIBRARY(IsalFunctions, ISAL, "libisal.so.2");
    return result ? &*result : nullptr;
}
#endif

} // namespace gpuprobe::inspection
