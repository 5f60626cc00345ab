#include "model/schema.hpp"

#include "model/names.hpp"
#include "support/ranges.hpp"

#include <algorithm>

namespace gpuprobe {
namespace {

template <class Row>
const Row* find_row(const std::vector<Row>& rows, std::string_view key, std::string_view Row::* column) {
    const auto row =
        std::ranges::find_if(rows, [&](const Row& entry) { return equals_ignore_case(entry.*column, key); });
    return row == rows.end() ? nullptr : &*row;
}

} // namespace

bool BackendInfo::defines_fact(std::string_view name) const {
    return std::ranges::contains(facts, name, &FactInfo::name);
}

Schema::Schema(std::vector<const BackendInfo*> backends) : backends_(std::move(backends)) {
    // `facts_by_name_` points into `facts_`, so that must not be reallocated.
    std::size_t max_fact_count = get_common_facts().size();
    for (const BackendInfo* backend : backends_)
        max_fact_count += backend->facts.size();
    facts_.reserve(max_fact_count);
    facts_by_name_.reserve(max_fact_count);
    for (const FactInfo& fact : get_common_facts())
        facts_by_name_.emplace(fact.name, &facts_.emplace_back(fact));
    append_range(probes_, get_common_probes());
    for (const BackendInfo* backend : backends_) {
        api_names_ += format_text("{} ", get_name(backend->api));
        // A name that several back ends define belongs to the first.
        for (const FactInfo& fact : backend->facts)
            if (facts_by_name_.try_emplace(fact.name, facts_.data() + facts_.size()).second)
                facts_.emplace_back(fact).api =
                    fact.domain == FactDomain::api ? std::optional(backend->api) : std::nullopt;
        for (const ProbeInfo& probe : backend->probes) {
            if (const auto shared = std::ranges::find(probes_, probe.name, &ProbeInfo::name); shared != probes_.end())
                shared->secondary_api = backend->api;
            else
                probes_.push_back(probe);
        }
        append_range(problems_, backend->problems);
    }
    append_range(problems_, get_common_problems());
    std::ranges::find(facts_, "api", &FactInfo::name)->words = api_names_;
}

const BackendInfo& Schema::get_backend(Api api) const {
    return *backends_.at(std::to_underlying(api));
}

std::vector<Api> Schema::get_gpu_only_apis() const {
    std::vector<Api> apis;
    for (const BackendInfo* backend : backends_)
        if (!backend->vendor.empty())
            apis.push_back(backend->api);
    return apis;
}

const FactInfo* Schema::find_fact(std::string_view name) const {
    // A fleet looks up every fact of every report, and those have the exact spelling.
    const auto entry = facts_by_name_.find(name);
    return entry != facts_by_name_.end() ? entry->second : find_row(facts_, name, &FactInfo::name);
}

const ProbeInfo* Schema::find_probe(std::string_view name) const {
    return find_row(probes_, name, &ProbeInfo::name);
}

const BackendInfo* Schema::find_extension_backend(std::string_view name) const {
    const auto is_prefix = [name](std::string_view prefix) {
        return equals_ignore_case(name.substr(0, prefix.size()), prefix);
    };
    const auto is_name = [name](std::string_view feature) { return equals_ignore_case(name, feature); };
    for (const BackendInfo* backend : backends_)
        if (std::ranges::any_of(backend->extension_prefixes, is_prefix) ||
            (backend->list_features != nullptr && std::ranges::any_of(backend->list_features(), is_name)))
            return backend;
    return nullptr;
}

std::pair<Api, LanguageInfo> Schema::get_language(Language language) const {
    for (const BackendInfo* backend : backends_)
        if (const auto row = std::ranges::find(backend->languages, language, &LanguageInfo::language);
            row != backend->languages.end())
            return {backend->api, *row};
    throw_error("no back end implements the kernel language {}", static_cast<int>(language));
}

ProblemEffect Schema::get_problem_effect(std::string_view code) const {
    if (code == to_string(Cause::resource_limit))
        return ProblemEffect::incomplete_list;
    const ProblemInfo* problem = find_row(problems_, code, &ProblemInfo::code);
    return problem != nullptr ? problem->effect : ProblemEffect::none;
}

} // namespace gpuprobe
