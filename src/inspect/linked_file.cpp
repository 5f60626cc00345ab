#include "inspect/linked_file.hpp"

#include "support/text.hpp"

#include <algorithm>

namespace gpuprobe::inspection {
namespace {

bool is_library_version_name(const std::string& version) {
    return version.contains(".so");
}

// The keys of `DefinitionSet` other than version names, none of which contains a space.
constexpr std::string_view default_version_key = "default version";
constexpr std::string_view scope_key = "nested name";

std::size_t hash_symbol(std::string_view name, std::string_view key) {
    const std::hash<std::string_view> hash;
    return hash(name) + (31 * hash(key));
}

bool has_runtime_version(const ImportedSymbol& symbol) {
    return symbol.version.starts_with("GLIBC") || symbol.version.starts_with("CXXABI_") ||
           symbol.version.starts_with("GCC_");
}

} // namespace

void DefinitionSet::add_definition(std::string_view name, std::string_view version, bool is_default) {
    if (!version.empty())
        hashes_.push_back(hash_symbol(name, version));
    if (is_default)
        hashes_.push_back(hash_symbol(name, version.empty() ? "" : default_version_key));
    for (const std::string_view prefix : list_scope_prefixes(name))
        hashes_.push_back(hash_symbol(prefix, scope_key));
}

void DefinitionSet::sort_hashes() {
    std::ranges::sort(hashes_);
    hashes_.erase(std::ranges::unique(hashes_).begin(), hashes_.end());
    hashes_.shrink_to_fit();
}

bool DefinitionSet::has_definition(const ImportedSymbol& symbol) const {
    const std::string_view key = symbol.version.empty() ? default_version_key : std::string_view(symbol.version);
    return std::ranges::binary_search(hashes_, hash_symbol(symbol.name, "")) ||
           std::ranges::binary_search(hashes_, hash_symbol(symbol.name, key));
}

bool DefinitionSet::has_scope(std::string_view prefix) const {
    return std::ranges::binary_search(hashes_, hash_symbol(prefix, scope_key));
}

std::vector<std::string_view> list_scope_prefixes(std::string_view name) {
    constexpr std::size_t max_depth = 3;
    std::vector<std::string_view> prefixes;
    if (!name.starts_with("_ZN"))
        return prefixes;
    name.remove_prefix(name.starts_with("_ZNK") ? 4 : 3);
    for (std::size_t size = 0; size < name.size() && prefixes.size() < max_depth;) {
        const std::string_view digits = name.substr(size, name.find_first_not_of("0123456789", size) - size);
        const auto length = to_number<std::uint8_t>(digits);
        if (!length)
            break;
        size += digits.size() + *length;
        prefixes.push_back(name.substr(0, size));
    }
    return prefixes;
}

std::size_t RetainedSymbols::get_memory_size() const {
    std::size_t size = definitions.get_memory_size();
    for (const ImportedSymbol& symbol : imports)
        size += sizeof(symbol) + symbol.name.size() + symbol.library.size() + symbol.version.size();
    return size;
}

std::shared_ptr<const RetainedSymbols> read_retained_symbols(Source& source) try {
    constexpr std::uint64_t max_count = 1U << 19U;
    const auto table = read_elf_symbols(source);
    auto definitions = table->hash_definitions(source, max_count);
    if (!definitions)
        return nullptr;
    std::vector<ImportedSymbol> imports = table->list_imports(source);
    std::erase_if(imports, has_runtime_version);
    imports.shrink_to_fit();
    return std::make_shared<RetainedSymbols>(RetainedSymbols{std::move(imports), std::move(*definitions)});
} catch (const Error&) {
    return nullptr;
}

LinkedFile make_linked_file(Source& source, const HostFile& host, std::string member) {
    LinkedFile file{{}, host.os, host.cpu_arch, host.soname, host.imports};
    file.is_program = host.is_windows_program;
    try {
        if (host.format == "elf")
            file = read_elf_linkage(source);

    } catch (const Error& error) {
        file.read_error = error.what();
    }
    file.member = std::move(member);
    return file;
}

void retain_versioned_symbols(Source& source, LinkedFile& file) try {
    constexpr std::size_t max_retained_count = 65536;
    if (std::ranges::any_of(file.required_versions, is_library_version_name, &VersionRequirement::version))
        for (ImportedSymbol& symbol : read_elf_symbols(source)->list_imports(source))
            if (is_library_version_name(symbol.version) && file.retained_imports.size() < max_retained_count)
                file.retained_imports.push_back(std::move(symbol));
    // The first version is always the library's name.
    if (std::ranges::count_if(file.defined_versions, is_library_version_name) > 1)
        file.retained_definitions = read_elf_symbols(source)->hash_definitions(source, max_retained_count);
} catch (const Error& error) {
    file.read_error = error.what();
}

} // namespace gpuprobe::inspection
