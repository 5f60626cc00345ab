#pragma once

#include <gpuprobe/fleet.hpp>
#include <gpuprobe/gpuprobe.h>
#include <gpuprobe/releases.hpp>

#include <functional>
#include <memory>

namespace gpuprobe {

/// A text that is formatted when it is first read: the JSON of a fleet takes longer than its evaluation.
/// Copies share the text.
class LazyText {
public:
    LazyText() = default;
    explicit LazyText(std::string text);
    explicit LazyText(std::function<std::string()> format);

    /// Thread-safe. Returns `fallback` if there is not enough memory.
    [[nodiscard]] const char* get_text(const char* fallback) const noexcept;

private:
    struct State;
    std::shared_ptr<State> state_;
};

} // namespace gpuprobe

struct gpuprobe_result { // NOLINT(readability-identifier-naming): a name of the C API
    /// Rows of named fields.
    using Table = std::vector<std::map<std::string_view, std::string>>;

    int status = GPUPROBE_SUPPORTED;
    gpuprobe::LazyText text;
    gpuprobe::LazyText json;
    std::string user_message{};
    std::shared_ptr<const gpuprobe::Verdict> verdict{};    ///< Null for a report, an inspection or an error.
    std::shared_ptr<const gpuprobe::FleetVerdict> fleet{}; ///< Null unless there are several machines.
    std::map<std::string_view, gpuprobe::LazyText> fields{};
    Table devices{};
    Table reasons{};
    Table warnings{};
    Table packages{};
    Table features{};
    Table device_paths{};
    Table programs{};
    Table status_groups{};
};

namespace gpuprobe {

gpuprobe_result to_result(Verdict verdict);
gpuprobe_result to_result(FleetVerdict fleet);
gpuprobe_result to_result(const Regressions& regressions);
gpuprobe_result to_result(const Error& error);
/// For a report or an inspection.
gpuprobe_result make_document_result(std::string text, std::string json);

} // namespace gpuprobe
