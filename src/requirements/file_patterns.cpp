#include "requirements/file_patterns.hpp"

#include "support/generic_path.hpp"
#include "support/text.hpp"

#include <set>

namespace gpuprobe {
namespace {

class PatternExpander {
public:
    PatternExpander(const std::filesystem::path& directory, const std::filesystem::path& pattern)
        : directory_(&directory), pattern_(&pattern) {}

    // `prefix` matches the components before `component`.
    void add_matches(const std::filesystem::path& prefix, std::filesystem::path::const_iterator component) {
        std::error_code error;
        if (component == pattern_->end()) {
            // A dangling link is a match, so that reading it reports the error.
            if (exists(symlink_status(*directory_ / prefix, error)) && !is_directory(*directory_ / prefix, error))
                names.insert(to_generic_utf8(prefix));
            return;
        }
        const std::string text = to_utf8(*component);
        const auto next = std::next(component);
        if (text.find_first_of("*?") == std::string::npos) {
            add_matches(prefix / *component, next);
            return;
        }
        const bool is_recursive = text == "**" && next != pattern_->end();
        if (is_recursive)
            add_matches(prefix, next);
        for (const std::filesystem::directory_entry& entry : list_directory(*directory_ / prefix / ".")) {
            const std::string name = to_utf8(entry.path().filename());
            if (matches_glob(text, name) && (text.starts_with('.') || !name.starts_with('.')) &&
                !(is_recursive && entry.is_symlink(error)))
                add_matches(prefix / entry.path().filename(), is_recursive ? component : next);
        }
    }

    std::set<std::string> names;

private:
    std::vector<std::filesystem::directory_entry> list_directory(const std::filesystem::path& directory) {
        constexpr std::size_t max_entry_count = 100'000;
        std::vector<std::filesystem::directory_entry> entries;
        std::error_code error;
        for (std::filesystem::directory_iterator entry(directory, error), end; entry != end; entry.increment(error)) {
            if (++entry_count_ > max_entry_count)
                throw_error("the pattern {} exceeds the limit of {} directory entries", to_utf8(*pattern_),
                            max_entry_count);
            entries.push_back(*entry);
        }
        if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
            throw_error("{}: {}", to_utf8(directory.parent_path()), error.message());
        return entries;
    }

    const std::filesystem::path* directory_;
    const std::filesystem::path* pattern_;
    std::size_t entry_count_ = 0;
};

} // namespace

std::vector<std::string> expand_file_pattern(const std::filesystem::path& directory, const std::string& pattern) {
    const std::filesystem::path components = to_path(pattern);
    if (std::error_code error;
        pattern.find_first_of("*?") == std::string::npos || exists(directory / components, error))
        return {pattern};
    PatternExpander expander(directory, components);
    expander.add_matches({}, components.begin());
    if (expander.names.empty())
        throw_error("no file matches {}", to_utf8(directory / components));
    return {expander.names.begin(), expander.names.end()};
}

} // namespace gpuprobe
