#pragma once

#include "inspect/input_contents.hpp"
#include "requirements/rules.hpp"

namespace gpuprobe {

/// How a package loads its binaries, beyond what their headers say. Paths are absolute, or members of the input.
struct LoadHints {
    std::vector<std::filesystem::path> preloads{}; ///< Loaded by path first, so that they satisfy imports by SONAME.
    std::vector<std::string> opened_names{};       ///< Required libraries that it opens by name.
    std::vector<std::filesystem::path> fallback_directories{}; ///< It loads from these what the loader does not find.
};

/// The libraries that were read for one input. One resolver at a time uses it.
struct LibraryCache;

/// Reads the libraries that the plain file `input` loads without hints. It does not need the contents of `input`, so it
/// can run while they are read. Null for any other input.
std::shared_ptr<LibraryCache> prefetch_dependencies(const std::filesystem::path& input, const RuleOptions& options,
                                                    const KnownIssueStore& store,
                                                    std::span<const std::filesystem::path> library_path);

/// Finds the libraries that the binaries of one input load. Each file is read once.
class DependencyResolver {
public:
    /// It refers to `contents` and `store`. `library_path` is the path's, which follows that of `options`.
    /// `prefetched` is null, or the result of `prefetch_dependencies` for the input.
    DependencyResolver(const inspection::InputContents& contents, const RuleOptions& options,
                       const KnownIssueStore& store, std::span<const std::filesystem::path> library_path = {},
                       std::shared_ptr<LibraryCache> prefetched = nullptr);

    /// Sets the `load_findings`, `assumptions` and `dependencies` of `binary`, a member of the input.
    void resolve_binary(Binary& binary, const LoadHints& hints);

private:
    class State;
    std::shared_ptr<State> state_;
};

/// The result for a file for which no analyzer has one.
InspectedFile make_host_only_file(const inspection::LinkedFile& linked, const std::string& member,
                                  const std::string& path, AnalyzerSpan analyzers);

} // namespace gpuprobe
