#include "requirements/compiled_requirements.hpp"

#include <algorithm>

namespace gpuprobe {

CompiledRequirements::CompiledRequirements(std::span<const Path> paths, std::span<const Path> features,
                                           const KnownIssueStore& store, RuleOptions options)
    : paths_(paths), features_(features), store_(&store), options_(std::move(options)), rules_(paths.size()) {
    const auto needs_all = [](const Path& path) { return !path.is_host_only && path.need.value_or(Need()).all; };
    if (options_.per_device && !options_.need)
        options_.need = Need{1, std::ranges::any_of(paths, needs_all)};
}

const Rules& CompiledRequirements::get_rules(std::size_t index) {
    const std::scoped_lock lock(mutex_);
    auto& rules = rules_.at(index);
    if (!rules)
        rules = compile_rules(paths_[index], read_binaries(paths_[index], options_, *store_), options_, *store_);
    return *rules;
}

const Rules& CompiledRequirements::get_feature_rules(std::size_t index, Api api) {
    const std::scoped_lock lock(mutex_);
    if (const auto entry = feature_rules_.find({index, api}); entry != feature_rules_.end())
        return entry->second;
    const Path& feature = features_[index];
    RuleOptions options = options_;
    options.api = feature.is_host_only ? std::nullopt : std::optional(api);

    return feature_rules_[{index, api}] =
               compile_rules(feature, read_binaries(feature, options, *store_), options, *store_);
}

} // namespace gpuprobe
