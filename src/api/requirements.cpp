#include "api/options.hpp"
#include "api/registry.hpp"
#include "platform/text_file.hpp"
#include "requirements/host_rules.hpp"
#include "requirements/kernel_reader.hpp"
#include "requirements/requirement_file.hpp"
#include "requirements/rules.hpp"
#include "support/limits.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace gpuprobe {

Kernel Kernel::load(const std::filesystem::path& file) {
    return load_kernel_file(get_schema(), file);
}

Requirements::Requirements() : Requirements({Path()}) {}

Requirements::Requirements(std::vector<Path> paths, std::string name, IssueFiles issue_files)
    : Requirements(std::move(paths), std::move(name), std::move(issue_files), nullptr) {}

Requirements::Requirements(std::vector<Path> paths, std::string name, IssueFiles issue_files,
                           std::shared_ptr<const State> state)
    : name_(std::move(name)), paths_(std::move(paths)), issue_files_(std::move(issue_files)),
      state_(state ? std::move(state) : std::make_shared<const State>(KnownIssueStore(get_registry(), issue_files_))) {
    if (paths_.empty())
        throw_error("requirements must have at least one path");
    std::set<std::string> names;
    for (Path& path : paths_) {
        if (path.name.empty())
            path.name = paths_.size() == 1 ? "default" : std::to_string(names.size() + 1);
        if (!names.insert(path.name).second)
            throw_error("duplicate path name {}", path.name);
        for (Kernel& kernel : path.kernels)
            if (kernel.name.empty())
                kernel.name = "source";
        validate_path(path, state_->issues);
    }
}

Requirements Requirements::read(std::string_view text, const std::string& origin,
                                const std::filesystem::path& directory, IssueFiles issue_files) {
    RequirementFile file = parse_requirement_file(get_registry(), text, origin, directory, std::move(issue_files));
    Requirements requirements(std::move(file.paths), std::move(file.name), std::move(file.issue_files),
                              std::make_shared<const State>(std::move(file.issues)));
    requirements.features_ = std::move(file.features);
    return requirements;
}

Requirements Requirements::parse(std::string_view expression) {
    Path path;
    path.require = {std::string(expression)};
    return Requirements({std::move(path)});
}

Requirements Requirements::load(const std::filesystem::path& file, IssueFiles issue_files) {
    return read(read_text(file, limits::requirements_bytes), to_utf8(file), get_absolute_directory(file.parent_path()),
                std::move(issue_files));
}

Requirements Requirements::from_toml(std::string_view text, const std::filesystem::path& directory,
                                     IssueFiles issue_files) {
    return read(text, "requirements", get_absolute_directory(directory), std::move(issue_files));
}

Requirements Requirements::only(std::string_view path_name) const {
    auto match = std::ranges::find(paths_, path_name, &Path::name);
    if (match == paths_.end())
        match =
            std::ranges::find_if(paths_, [&](const Path& path) { return equals_ignore_case(path.name, path_name); });
    if (match != paths_.end())
        return Requirements({*match}, name_, issue_files_, state_).copy_with_features(features_);
    std::vector<std::string_view> names(paths_.size());
    std::ranges::transform(paths_, names.begin(), &Path::name);
    throw Error(format_unknown_name("path", path_name, names));
}

Requirements Requirements::with(const Path& extra) const {
    std::vector<Path> paths = paths_;
    const auto has_binaries = [](const Path& path) { return !path.binaries.empty() || !path.environments.empty(); };
    const bool has_no_binaries = std::ranges::none_of(paths, has_binaries);
    const bool has_device_path = !std::ranges::all_of(paths, &Path::is_host_only);
    for (Path& path : paths) {
        if (path.is_host_only && has_device_path) {
            add_host_requirements(get_schema(), extra, path);
            continue;
        }

        append_range(path.require, extra.require);
        append_range(path.warn, extra.warn);
        path.messages.insert(extra.messages.begin(), extra.messages.end());
        append_range(path.uses, extra.uses);
        append_range(path.binaries, extra.binaries);
        append_range(path.environments, extra.environments);
        path.python_paths.insert(extra.python_paths.begin(), extra.python_paths.end());
        // A pattern that matches no binary is an error, so paths without binaries get it only if no path has any.
        if (has_binaries(path) || has_no_binaries) {
            append_range(path.allow_partial, extra.allow_partial);
            append_range(path.exclude, extra.exclude);
        }
    }
    std::vector<Path> features = features_;
    for (auto* list : {&paths, &features})
        for (Path& path : *list)
            if (!extra.disk_directory.empty())
                path.disk_directory = extra.disk_directory;
    return Requirements(std::move(paths), name_, issue_files_, state_).copy_with_features(std::move(features));
}

Requirements Requirements::copy_with_features(std::vector<Path> features) const {
    for (std::size_t index = 0; index < features.size(); ++index) {
        validate_feature(std::span(features).first(index + 1));
        validate_path(features[index], state_->issues);
    }
    Requirements copy = *this;
    copy.features_ = std::move(features);
    return copy;
}

} // namespace gpuprobe
