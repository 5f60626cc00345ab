#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <locale>

// fmt's implementation, and the templates that fmt/format.h declares extern.
#define fmt gpuprobe_fmt
#include <fmt/format.h>
#if FMT_VERSION >= 100000
// An implicit instantiation has a guard variable, which would give the library a static initializer.
// NOLINTBEGIN(cert-err58-cpp,bugprone-throwing-static-initialization): its constructor is empty
template <>
std::locale::id gpuprobe_fmt::format_facet<std::locale>::id{};
// NOLINTEND(cert-err58-cpp,bugprone-throwing-static-initialization)
#endif
#include <fmt/format-inl.h>
#undef fmt
template auto gpuprobe_fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template char gpuprobe_fmt::detail::decimal_point_impl<char>(locale_ref);

template <class Float>
const char* gpuprobe_fmt::formatter<gpuprobe::FloatArgument<Float>>::parse(format_parse_context& context) {
    const char* end = std::ranges::find(context, '}');
    specification_.assign(context.begin(), end);
    return end;
}

template <class Float>
auto gpuprobe_fmt::formatter<gpuprobe::FloatArgument<Float>>::format(gpuprobe::FloatArgument<Float> argument,
                                                                     format_context& context) const -> appender {
    if (!specification_.empty())
        return gpuprobe_fmt::format_to(context.out(), runtime("{:" + specification_ + "}"), argument.value);
    std::array<char, 32> buffer{};
    const char* end = std::to_chars(buffer.data(), std::to_address(buffer.end()), argument.value).ptr;
    return gpuprobe_fmt::format_to(context.out(), "{}", std::string_view(buffer.data(), end));
}

template struct gpuprobe_fmt::formatter<gpuprobe::FloatArgument<float>>;
template struct gpuprobe_fmt::formatter<gpuprobe::FloatArgument<double>>;

namespace gpuprobe {

std::string vformat(fmt::string_view pattern, fmt::format_args arguments) {
    return fmt::vformat(pattern, arguments);
}

} // namespace gpuprobe
