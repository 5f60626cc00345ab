#include "inspect/elf.hpp"
#include "inspect/linked_file.hpp"

#include <algorithm>
#include <functional>
#include <memory_resource>
#include <unordered_map>

namespace gpuprobe::inspection {
namespace {

enum class DynamicTag : std::uint32_t {
    end = 0,
    needed = 1,
    plt_relocations_size = 2,
    hash = 4,
    strings = 5,
    symbols = 6,
    rela = 7,
    rela_size = 8,
    strings_size = 10,
    soname = 14,
    rpath = 15,
    rel = 17,
    rel_size = 18,
    plt_relocation_type = 20,
    plt_relocations = 23,
    bind_now = 24,
    runpath = 29,
    flags = 30,
    gnu_hash = 0x6FFFFEF5,
    symbol_versions = 0x6FFFFFF0,
    relative_rela_count = 0x6FFFFFF9,
    relative_rel_count = 0x6FFFFFFA,
    flags_1 = 0x6FFFFFFB,
    version_definitions = 0x6FFFFFFC,
    version_requirements = 0x6FFFFFFE,
};

struct SymbolVersion {
    std::string name;
    std::string library; // Empty for a definition.
    bool is_weak = false;
};

std::uint32_t compute_gnu_hash(std::string_view name) {
    std::uint32_t hash = 5381;
    for (const char character : name)
        hash = (hash * 33) + static_cast<unsigned char>(character);
    return hash;
}

class DynamicSegment {
public:
    explicit DynamicSegment(Source& source) : header_(source.read_up_to(0, ElfHeader::size)) {
        constexpr std::uint64_t max_entry_count = 4096;
        const std::size_t word_size = header_.word_size;
        const Extent table = read_program_headers(source);
        const std::string_view rows = source.read(table.offset, std::min(table.size, max_entry_count * 2 * word_size));
        for (std::size_t offset = 0; offset + (2 * word_size) <= rows.size(); offset += 2 * word_size) {
            const auto tag = static_cast<DynamicTag>(read_integer(rows, offset, 4));
            const std::uint64_t value = read_integer(rows, offset + word_size, word_size);
            if (tag == DynamicTag::end)
                return;
            if (tag == DynamicTag::needed)
                needed_.push_back(value);
            else
                values_[tag] = value;
        }
        if (rows.size() == max_entry_count * 2 * word_size)
            throw_error("its dynamic section exceeds the limit of {} entries", max_entry_count);
    }

    [[nodiscard]] std::size_t get_word_size() const { return header_.word_size; }
    [[nodiscard]] std::span<const Section> get_segments() const { return segments_; }
    [[nodiscard]] bool has_tag(DynamicTag tag) const { return values_.contains(tag); }
    [[nodiscard]] std::uint64_t get_value(DynamicTag tag) const { return has_tag(tag) ? values_.at(tag) : 0; }

    // The file offset of the table that `tag` points to; 0 if the file has no such table.
    [[nodiscard]] std::uint64_t get_offset(DynamicTag tag) const {
        const auto offset = has_tag(tag) ? find_file_offset(segments_, get_value(tag)) : 0;
        if (!offset)
            throw_error("it is corrupt: dynamic tag {:#x} points outside the file", static_cast<std::uint32_t>(tag));
        return *offset;
    }

    LinkedFile read_linkage(Source& source) {
        constexpr std::uint64_t executable_type = 2;
        constexpr std::uint64_t nodeflib_flag = 0x800;
        constexpr std::uint64_t pie_flag = 0x8000000;
        if (needed_.size() > LinkedFile::max_import_count)
            throw_error("it exceeds the limit of {} DT_NEEDED entries", LinkedFile::max_import_count);
        LinkedFile file{{}, "linux", get_elf_architecture(header_.machine), {}, {}};
        for (const std::uint64_t name : needed_)
            file.imports.push_back(read_string(source, name));
        if (has_tag(DynamicTag::soname))
            file.soname = read_string(source, get_value(DynamicTag::soname));
        if (has_tag(DynamicTag::runpath))
            file.runpath = read_string(source, get_value(DynamicTag::runpath));
        else if (has_tag(DynamicTag::rpath))
            file.rpath = read_string(source, get_value(DynamicTag::rpath));
        file.is_program = header_.type == executable_type || (get_value(DynamicTag::flags_1) & pie_flag) != 0;
        if (file.is_program && interpreter_.size != 0)
            file.interpreter = source.read_c_string(interpreter_.offset);
        file.is_32_bit = header_.word_size == 4;
        file.ignores_default_directories = (get_value(DynamicTag::flags_1) & nodeflib_flag) != 0;
        for (auto& [index, version] : read_versions(source))
            if (version.library.empty())
                file.defined_versions.push_back(std::move(version.name));
            else if (!version.is_weak)
                file.required_versions.push_back({std::move(version.library), std::move(version.name)});
        return file;
    }

    // By their index in the symbol version table.
    std::map<std::uint64_t, SymbolVersion> read_versions(Source& source) {
        constexpr std::uint64_t weak_flag = 2;
        std::map<std::uint64_t, SymbolVersion> versions;
        Source names = source;
        const auto read_definition = [&](std::uint64_t offset, const std::string& row) {
            const std::uint64_t name = read_integer(source.read(offset + read_integer(row, 12, 4), 4), 0, 4);
            versions[read_integer(row, 4, 2)] = {read_string(names, name), {}};
        };
        const auto read_requirements = [&](std::uint64_t offset, const std::string& row) {
            const std::uint64_t library = read_integer(row, 4, 4);
            for_each_version_row(source, offset + read_integer(row, 8, 4), 16, [&](auto, const std::string& entry) {
                versions[read_integer(entry, 6, 2) & 0x7FFFU] = {read_string(names, read_integer(entry, 8, 4)),
                                                                 read_string(names, library),
                                                                 (read_integer(entry, 4, 2) & weak_flag) != 0};
            });
        };
        for_each_version_row(source, get_offset(DynamicTag::version_definitions), 20, read_definition);
        for_each_version_row(source, get_offset(DynamicTag::version_requirements), 16, read_requirements);
        return versions;
    }

private:
    // Returns the dynamic segment.
    Extent read_program_headers(Source& source) {
        constexpr std::uint64_t max_header_count = 1024;
        const std::size_t word_size = header_.word_size;
        const std::uint64_t row_size = word_size == 8 ? 56 : 32;
        if (header_.segment_count > max_header_count)
            throw_error("it exceeds the limit of {} program headers", max_header_count);
        const std::string_view rows = source.read(header_.segment_table_offset, header_.segment_count * row_size);
        Extent dynamic;
        for (std::uint64_t offset = 0; offset < rows.size(); offset += row_size) {
            const std::uint64_t type = read_integer(rows, offset, 4);
            const Extent extent{read_integer(rows, offset + word_size, word_size),
                                read_integer(rows, offset + (4 * word_size), word_size)};
            if (type == 1) {
                source.require_range(extent.size == 0 ? 0 : extent.offset, extent.size, "a segment");
                segments_.push_back({{}, read_integer(rows, offset + (2 * word_size), word_size), extent});
            } else if (type == 2 && extent.size != 0) {
                dynamic = extent;
            } else if (type == 3) {
                interpreter_ = extent;
            }
        }
        return dynamic;
    }

    std::string read_string(Source& source, std::uint64_t index) {
        constexpr std::size_t max_string_bytes = 1U << 20U;
        std::string text = source.read_c_string(get_offset(DynamicTag::strings) + index);
        string_bytes_ += text.size() + 1;
        if (string_bytes_ > max_string_bytes)
            throw_error("its library and version names exceed the limit of {} bytes", max_string_bytes);
        return text;
    }

    // The last field of a row is the distance to the next one.
    void for_each_version_row(Source& source, std::uint64_t offset, std::uint64_t row_size,
                              const std::function<void(std::uint64_t, const std::string&)>& visit) {
        constexpr std::size_t max_row_count = 8192;
        for (std::uint64_t distance = offset; distance != 0; offset += distance) {
            if (++version_row_count_ > max_row_count)
                throw_error("it exceeds the limit of {} symbol versions", max_row_count);
            const std::string row(source.read(offset, row_size));
            visit(offset, row);
            distance = read_integer(row, row_size - 4, 4);
        }
    }

    ElfHeader header_;
    std::vector<Section> segments_;
    Extent interpreter_;
    std::vector<std::uint64_t> needed_;
    std::map<DynamicTag, std::uint64_t> values_;
    std::size_t string_bytes_ = 0;
    std::size_t version_row_count_ = 0;
};

class ElfSymbolTable : public SymbolTable {
public:
    explicit ElfSymbolTable(Source& source)
        : dynamic_(source), versions_(dynamic_.read_versions(source)), word_size_(dynamic_.get_word_size()),
          symbols_(dynamic_.get_offset(DynamicTag::symbols)), strings_(dynamic_.get_offset(DynamicTag::strings)),
          symbol_versions_(dynamic_.get_offset(DynamicTag::symbol_versions)),
          gnu_hash_(dynamic_.get_offset(DynamicTag::gnu_hash)), hash_(dynamic_.get_offset(DynamicTag::hash)) {}

    // The loader looks up only the symbols that relocations refer to.
    std::vector<ImportedSymbol> list_imports(Source& source) override {
        const std::vector<Binding> bindings = read_bindings(source);
        const std::string versions(symbol_versions_ == 0 ? "" : source.read(symbol_versions_, 2 * bindings.size()));
        std::vector<std::pair<std::uint64_t, std::size_t>> undefined; // The name's offset and the symbol's index.
        const auto add_if_undefined = [&](std::string_view row, std::size_t index) {
            if (index == 0 || bindings[index] == Binding::none)
                return;
            if (const SymbolRow symbol = parse_symbol(row); !symbol.is_defined && symbol.binding == global_binding)
                undefined.emplace_back(symbol.name, index);
        };
        for_each_row(source, symbols_, bindings.size(), get_symbol_size(), add_if_undefined);
        std::ranges::sort(undefined);
        std::vector<ImportedSymbol> imports;
        imports.reserve(undefined.size());
        std::uint64_t name_bytes = 0;
        for (const auto& [name, index] : undefined) {
            ImportedSymbol symbol{.name = source.read_c_string(strings_ + name),
                                  .is_lazy = bindings[index] == Binding::lazy};
            symbol.gnu_hash = compute_gnu_hash(symbol.name);
            const std::uint64_t version_index = versions.empty() ? 0 : read_integer(versions, 2 * index, 2) & 0x7FFFU;
            if (const auto version = versions_.find(version_index); version_index > 1 && version != versions_.end()) {
                symbol.library = version->second.library;
                symbol.version = version->second.name;
            }
            name_bytes += sizeof(symbol) + symbol.name.size() + symbol.library.size() + symbol.version.size();
            if (name_bytes > max_name_bytes)
                throw_error("its undefined symbols exceed the limit of {} bytes", max_name_bytes);
            imports.push_back(std::move(symbol));
        }
        return imports;
    }

    bool has_definition(Source& source, const ImportedSymbol& symbol) override {
        return find_definition(source, symbol) != 0;
    }

    std::string read_content(Source& source, const ImportedSymbol& symbol, std::uint64_t max_size) {
        const std::uint64_t index = find_definition(source, symbol);
        if (index == 0)
            return {};
        const std::string_view row = source.read(symbols_ + (index * get_symbol_size()), get_symbol_size());
        const std::uint64_t size = std::min(read_integer(row, 2 * word_size_, word_size_), max_size);
        const auto offset = find_file_offset(dynamic_.get_segments(), read_integer(row, word_size_, word_size_));
        return offset ? std::string(source.read_up_to(*offset, size)) : "";
    }

    std::optional<DefinitionSet> hash_definitions(Source& source, std::uint64_t max_count) override {
        const std::uint64_t count = count_symbols(source);
        if (count > max_count)
            return std::nullopt;
        const std::string versions(symbol_versions_ == 0 ? "" : source.read(symbol_versions_, 2 * count));
        std::vector<std::pair<std::uint64_t, std::size_t>> defined; // The name's offset and the symbol's index.
        for_each_row(source, symbols_, count, get_symbol_size(), [&](std::string_view row, std::size_t index) {
            if (const SymbolRow symbol = parse_symbol(row); symbol.is_defined && symbol.binding != 0)
                defined.emplace_back(symbol.name, index);
        });
        std::ranges::sort(defined);
        DefinitionSet definitions;
        std::uint64_t name_bytes = 0;
        for (const auto& [offset, index] : defined) {
            const std::string name = source.read_c_string(strings_ + offset);
            const std::uint64_t entry = versions.empty() ? 0 : read_integer(versions, 2 * index, 2);
            const std::string_view version = get_version_name(entry & 0x7FFFU);
            name_bytes += name.size() + version.size();
            if (name_bytes > max_name_bytes)
                return std::nullopt;
            definitions.add_definition(name, version, (entry & 0x8000U) == 0 || (entry & 0x7FFFU) <= 2);
        }
        definitions.sort_hashes();
        return definitions;
    }

private:
    enum class Binding : std::uint8_t { none, lazy, immediate };
    struct SymbolRow {
        std::uint64_t name = 0;
        std::uint64_t binding = 0;
        bool is_defined = false;
    };
    static constexpr std::uint64_t global_binding = 1;
    static constexpr std::uint64_t max_chain_length = 4096;

    [[nodiscard]] std::uint64_t get_symbol_size() const { return word_size_ + word_size_ + 8; }

    // Empty for the indices that mean no version.
    [[nodiscard]] std::string_view get_version_name(std::uint64_t index) const {
        const auto version = versions_.find(index);
        return index <= 1 || version == versions_.end() ? std::string_view() : version->second.name;
    }

    [[nodiscard]] SymbolRow parse_symbol(std::string_view row) const {
        const std::size_t info = word_size_ == 8 ? 4 : 12;
        return {read_integer(row, 0, 4), read_integer(row, info, 1) >> 4U, read_integer(row, info + 2, 2) != 0};
    }

    template <class Visitor>
    static void for_each_row(Source& source, std::uint64_t offset, std::uint64_t count, std::uint64_t row_size,
                             const Visitor& visit) {
        constexpr std::uint64_t rows_per_read = 2048;
        for (std::uint64_t first = 0; first < count; first += rows_per_read) {
            const std::string_view rows =
                source.read(offset + (first * row_size), std::min(rows_per_read, count - first) * row_size);
            for (std::size_t start = 0, index = first; start < rows.size(); start += row_size)
                visit(rows.substr(start, row_size), index++);
        }
    }

    // Up to the last one in the hash table.
    std::uint64_t count_symbols(Source& source) const {
        if (gnu_hash_ == 0)
            return hash_ == 0 ? 0 : read_integer(source.read(hash_, 8), 4, 4);
        const std::string header(source.read(gnu_hash_, 16));
        const std::uint64_t bucket_count = read_integer(header, 0, 4);
        const std::uint64_t buckets = gnu_hash_ + 16 + (read_integer(header, 8, 4) * word_size_);
        std::uint64_t first = 0;
        for_each_row(source, buckets, bucket_count, 4, [&](std::string_view row, std::size_t /*index*/) {
            first = std::max(first, read_integer(row, 0, 4));
        });
        const std::uint64_t chains = buckets + (4 * bucket_count) - (4 * read_integer(header, 4, 4));
        for (std::uint64_t index = first; index != 0; ++index) {
            require_chain_length(index - first);
            if ((read_integer(source.read(chains + (4 * index), 4), 0, 4) & 1U) != 0)
                return index + 1;
        }
        return 0;
    }

    // By symbol index.
    std::vector<Binding> read_bindings(Source& source) const {
        using enum DynamicTag;
        std::vector<Binding> bindings;
        const auto add_table = [&](DynamicTag table, DynamicTag size, bool has_addends, std::uint64_t relative_count,
                                   Binding binding) {
            const std::uint64_t row_size = word_size_ * (has_addends ? 3 : 2);
            const std::uint64_t count = dynamic_.get_value(size) / row_size;
            if (count <= relative_count)
                return;
            const auto add_row = [&](std::string_view row, std::size_t /*row_index*/) {
                const std::uint64_t index = word_size_ == 8 ? read_integer(row, 12, 4) : read_integer(row, 5, 3);
                if (index >= max_symbol_count)
                    throw_error("it exceeds the limit of {} dynamic symbols", max_symbol_count);
                if (index >= bindings.size())
                    bindings.resize(index + 1);
                bindings[index] = std::max(bindings[index], binding);
            };
            for_each_row(source, dynamic_.get_offset(table) + (relative_count * row_size), count - relative_count,
                         row_size, add_row);
        };
        const bool is_immediate = dynamic_.has_tag(bind_now) || (dynamic_.get_value(flags) & 8U) != 0 ||
                                  (dynamic_.get_value(flags_1) & 1U) != 0;
        add_table(rela, rela_size, true, dynamic_.get_value(relative_rela_count), Binding::immediate);
        add_table(rel, rel_size, false, dynamic_.get_value(relative_rel_count), Binding::immediate);
        add_table(plt_relocations, plt_relocations_size,
                  dynamic_.get_value(plt_relocation_type) == static_cast<std::uint64_t>(rela), 0,
                  is_immediate ? Binding::immediate : Binding::lazy);
        return bindings;
    }

    // A lookup reads a few bytes from each of five tables, which would otherwise cost five system calls.
    std::string_view read_cached(Source& source, std::uint64_t offset, std::uint64_t size) {
        constexpr std::uint64_t block_size = 4096;
        constexpr std::size_t max_block_count = 2048;
        source.require_range(offset, size, "a header");
        const std::uint64_t start = offset - (offset % block_size);
        auto block = blocks_.find(start);
        if (block == blocks_.end() && blocks_.size() < max_block_count)
            block = blocks_.emplace(start, source.read_up_to(start, block_size)).first;
        if (block == blocks_.end() || offset - start + size > block->second.size())
            return source.read(offset, size);
        return std::string_view(block->second).substr(offset - start, size);
    }

    bool matches_name(Source& source, std::uint64_t offset, std::string_view name) {
        const std::uint64_t size = name.size() + 1;
        if (size > Source::max_string_size || offset + size > source.size())
            return source.read_c_string(offset) == name;
        const std::string_view text = read_cached(source, offset, size);
        return text.starts_with(name) && text.back() == '\0';
    }

    bool matches_symbol(Source& source, std::uint64_t index, const ImportedSymbol& symbol) {
        const SymbolRow row =
            parse_symbol(read_cached(source, symbols_ + (index * get_symbol_size()), get_symbol_size()));
        if (!row.is_defined || row.binding == 0 || !matches_name(source, strings_ + row.name, symbol.name))
            return false;
        if (symbol_versions_ == 0)
            return true;
        const std::uint64_t entry = read_integer(read_cached(source, symbol_versions_ + (2 * index), 2), 0, 2);
        const bool is_hidden = (entry & 0x8000U) != 0;
        const std::uint64_t version_index = entry & 0x7FFFU;
        // A reference without a version binds to the default version or to the oldest one.
        if (symbol.version.empty())
            return !is_hidden || version_index <= 2;
        if (version_index <= 1)
            return !is_hidden;
        const auto version = versions_.find(version_index);
        return version != versions_.end() && version->second.name == symbol.version;
    }

    // The symbol's index; 0 if the file does not define it.
    std::uint64_t find_definition(Source& source, const ImportedSymbol& symbol) {
        if (gnu_hash_ != 0)
            return search_gnu_hash_table(source, symbol);
        return hash_ == 0 ? 0 : search_sysv_hash_table(source, symbol);
    }

    std::uint64_t search_gnu_hash_table(Source& source, const ImportedSymbol& symbol) {
        if (bloom_filter_.empty()) {
            const std::uint64_t word_count = read_integer(source.read(gnu_hash_, 16), 8, 4);
            if (word_count == 0 || word_count > max_symbol_count)
                throw_error("it is corrupt: its Bloom filter has {} words", word_count);
            bloom_filter_ = source.read(gnu_hash_, 16 + (word_count * word_size_));
        }
        const std::uint32_t hash = symbol.gnu_hash ? *symbol.gnu_hash : compute_gnu_hash(symbol.name);
        const std::uint64_t word_bits = 8 * word_size_;
        const std::uint64_t word_index = (hash / word_bits) & (read_integer(bloom_filter_, 8, 4) - 1);
        const std::uint64_t word = read_integer(bloom_filter_, 16 + (word_index * word_size_), word_size_);
        const std::uint32_t second_hash = hash >> (read_integer(bloom_filter_, 12, 4) % 32);
        const std::uint64_t bucket_count = read_integer(bloom_filter_, 0, 4);
        if (((word >> (hash % word_bits)) & (word >> (second_hash % word_bits)) & 1U) == 0 || bucket_count == 0)
            return 0;
        const std::uint64_t buckets = gnu_hash_ + bloom_filter_.size();
        const std::uint64_t chains = buckets + (4 * bucket_count) - (4 * read_integer(bloom_filter_, 4, 4));
        const std::uint64_t first = read_integer(read_cached(source, buckets + (4 * (hash % bucket_count)), 4), 0, 4);
        for (std::uint64_t index = first; index != 0; ++index) {
            require_chain_length(index - first);
            const std::uint64_t entry = read_integer(read_cached(source, chains + (4 * index), 4), 0, 4);
            if ((entry | 1U) == (hash | 1U) && matches_symbol(source, index, symbol))
                return index;
            if ((entry & 1U) != 0)
                break;
        }
        return 0;
    }

    std::uint64_t search_sysv_hash_table(Source& source, const ImportedSymbol& symbol) {
        std::uint32_t hash = 0;
        for (const char character : symbol.name) {
            hash = (hash << 4U) + static_cast<unsigned char>(character);
            hash = (hash ^ ((hash >> 24U) & 0xF0U)) & 0x0FFFFFFFU;
        }
        const auto read_word = [&](std::uint64_t index) {
            return read_integer(read_cached(source, hash_ + (4 * index), 4), 0, 4);
        };
        const std::uint64_t bucket_count = read_word(0);
        std::uint64_t index = bucket_count == 0 ? 0 : read_word(2 + (hash % bucket_count));
        for (std::uint64_t length = 0; index != 0; index = read_word(2 + bucket_count + index)) {
            require_chain_length(length++);
            if (matches_symbol(source, index, symbol))
                return index;
        }
        return 0;
    }

    static void require_chain_length(std::uint64_t length) {
        if (length >= max_chain_length)
            throw_error("a chain of its hash table exceeds the limit of {} symbols", max_chain_length);
    }

    DynamicSegment dynamic_;
    std::map<std::uint64_t, SymbolVersion> versions_;
    std::size_t word_size_;
    std::uint64_t symbols_, strings_, symbol_versions_, gnu_hash_, hash_; // File offsets.
    std::string bloom_filter_;                                            // With the table's header.
    // Few large allocations: on a thread other than the main one, glibc grows its heap by one block for each call.
    std::pmr::monotonic_buffer_resource block_memory_;
    std::pmr::unordered_map<std::uint64_t, std::pmr::string> blocks_{&block_memory_}; // By file offset.
};

} // namespace

LinkedFile read_elf_linkage(Source& source) {
    return DynamicSegment(source).read_linkage(source);
}

std::unique_ptr<SymbolTable> read_elf_symbols(Source& source) {
    return std::make_unique<ElfSymbolTable>(source);
}

std::string read_elf_symbol_content(Source& source, std::string_view name, std::uint64_t max_size) {
    return ElfSymbolTable(source).read_content(source, {.name = std::string(name)}, max_size);
}

} // namespace gpuprobe::inspection
