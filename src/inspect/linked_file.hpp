#pragma once

#include "inspect/credentials.hpp"
#include "inspect/host_file.hpp"
#include "support/interface.hpp"

namespace gpuprobe::inspection {

struct VersionRequirement {
    std::string library;
    std::string version;
};

/// A symbol that must be defined for its file to load and run.
struct ImportedSymbol {
    std::string name;      ///< A DLL's ordinal is written `#12`.
    std::string library{}; ///< Empty for an ELF symbol without a version.
    std::string version{};
    bool is_lazy = false; ///< It is bound at its first call, unless the file is loaded with RTLD_NOW.
    std::optional<std::uint32_t>
        gnu_hash{}; ///< Of `name`, which is looked up in many files. If not set, it is computed.
};

/// The definitions of an ELF file, as 64-bit hashes. They need less memory than the names.
class DefinitionSet {
public:
    /// `version` is empty if there is none. `is_default` is whether a reference without a version binds to it.
    void add_definition(std::string_view name, std::string_view version, bool is_default);
    /// Call it after the last `add_definition`, and before a lookup.
    void sort_hashes();

    [[nodiscard]] bool has_definition(const ImportedSymbol& symbol) const;
    /// `prefix` is an element of `list_scope_prefixes`.
    [[nodiscard]] bool has_scope(std::string_view prefix) const;
    [[nodiscard]] std::size_t get_memory_size() const { return hashes_.size() * sizeof(std::size_t); }

private:
    std::vector<std::size_t> hashes_;
};

/// The first three nested names of a mangled C++ name, outermost first: `3c10`, `3c104cuda`, `3c104cuda9SetDevice`.
std::vector<std::string_view> list_scope_prefixes(std::string_view name);

/// The symbols of a member of an image, which cannot be read again.
struct RetainedSymbols {
    static constexpr std::uint64_t max_total_size = 256U << 20U; ///< For all the files of an input.

    std::vector<ImportedSymbol> imports; ///< Without those that have a version of the C or C++ runtime.
    DefinitionSet definitions;

    [[nodiscard]] std::size_t get_memory_size() const;
};

/// Null if the tables of the ELF file are corrupt or exceed a limit.
std::shared_ptr<const RetainedSymbols> read_retained_symbols(Source& source);

/// What the loader reads from a program or shared library to find its dependencies.
struct LinkedFile {
    static constexpr std::size_t max_import_count = 1024;

    std::string member; ///< As `InspectedFile::member`.
    std::string os;
    std::string cpu_arch;
    std::string soname;
    std::vector<std::string> imports;
    // The rest is for ELF, except for `is_program` and `read_error`.
    std::optional<std::string> rpath{}; ///< Not set if `runpath` is, because the loader then ignores it.
    std::optional<std::string> runpath{};
    std::string interpreter{};
    bool is_program = false;
    bool is_32_bit = false;
    bool ignores_default_directories = false; ///< DF_1_NODEFLIB
    std::vector<VersionRequirement> required_versions{};
    std::vector<std::string> defined_versions{};
    std::string read_error{}; ///< Why the loader's tables cannot be read; usually empty.
    // From `retain_versioned_symbols`, for a member of an archive, which cannot be read again. They are limited to
    // versions that are named after a library, as NVIDIA's are: its releases add symbols to such a version.
    std::vector<ImportedSymbol> retained_imports{};
    std::optional<DefinitionSet> retained_definitions{};
    std::shared_ptr<const RetainedSymbols> symbols{}; ///< Only in an image. They supersede the two members above.
    bool exceeds_symbol_limit = false;                ///< The input had reached `RetainedSymbols::max_total_size`.
    Credentials credentials{};                        ///< As `Member::credentials`, for a file in a layer of an image.
};

/// These do not throw for corrupt input: they set `read_error`.
LinkedFile make_linked_file(Source& source, const HostFile& host, std::string member);
void retain_versioned_symbols(Source& source, LinkedFile& file);

/// Reads symbols on demand. Each call takes the `Source` of the same file. Corrupt input throws an `Error`.
class SymbolTable : public Interface {
public:
    static constexpr std::uint64_t max_symbol_count = 1U << 22U;
    static constexpr std::uint64_t max_name_bytes = 64U << 20U; ///< For all the imported symbols of a file.

    /// Weak symbols are omitted.
    virtual std::vector<ImportedSymbol> list_imports(Source& source) = 0;
    virtual bool has_definition(Source& source, const ImportedSymbol& symbol) = 0;
    /// Reads all the names of an ELF file. Null above `max_count` symbols or `max_name_bytes`.
    virtual std::optional<DefinitionSet> hash_definitions(Source& /*source*/, std::uint64_t /*max_count*/) {
        return std::nullopt;
    }
};

/// Reads through the program headers, as the loader does, so the section table may be absent.
LinkedFile read_elf_linkage(Source& source);
std::unique_ptr<SymbolTable> read_elf_symbols(Source& source);
/// Up to `max_size` bytes at the address of the dynamic symbol `name`. Empty if the file does not define it.
std::string read_elf_symbol_content(Source& source, std::string_view name, std::uint64_t max_size);
std::unique_ptr<SymbolTable> read_pe_symbols(HostFile host);

} // namespace gpuprobe::inspection
