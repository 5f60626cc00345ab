#include "inspect/cuda/device_code.hpp"

#include "inspect/elf.hpp"
#include "support/quantity.hpp"

#include <algorithm>

namespace gpuprobe::cuda {
namespace {

using inspection::ElfHeader;
using inspection::ElfSection;

constexpr std::uint64_t cuda_machine = 190;
// A larger image is not empty.
constexpr std::uint64_t default_read_size = 256U << 10U;
constexpr std::uint64_t max_read_size = 16U << 20U;
constexpr std::uint64_t first_abi_with_notes = 8;
constexpr std::size_t max_marker_text_size = 32;

void for_each_cubin_section(Source& source, const ElfHeader& header,
                            const std::function<void(const ElfSection&)>& visit) {
    for_each_section(source, header, visit, header.machine == cuda_machine);
}

std::string_view get_text_after(std::string_view text, std::string_view marker) {
    const std::size_t offset = text.find(marker);
    return offset == std::string_view::npos ? "" : text.substr(offset + marker.size(), max_marker_text_size);
}

int parse_encoded_version(std::string_view text) {
    const Version version = Version::find(text).value_or(Version());
    return static_cast<int>((std::min<std::int64_t>(version.get_part(0), 999) * 10) +
                            std::min<std::int64_t>(version.get_part(1), 9));
}

// `text` is a target such as `90a`.
void set_target(Image& image, std::string_view text) {
    const std::size_t digit_count = std::min(text.find_first_not_of("0123456789"), text.size());
    image.arch = to_number<std::uint16_t>(text.substr(0, digit_count)).value_or(0);
    image.suffix = text.substr(digit_count).starts_with('a') || text.substr(digit_count).starts_with('f')
                       ? text[digit_count]
                       : '\0';
}

// The note follows the symbol and string tables, whose size is not known. `prefix` is the start of the image.
int find_note_toolkit(Source& source, const FatbinEntry& entry, std::string_view prefix) {
    constexpr std::string_view marker = "Cuda compilation tools, release ";
    const std::uint64_t max_size = std::min(entry.uncompressed_size, max_read_size);
    std::string longer_prefix;
    std::string_view text = get_text_after(prefix, marker);
    while (text.size() < max_marker_text_size && prefix.size() < max_size) {
        longer_prefix = decompress_image(source, entry, std::min<std::uint64_t>(4 * prefix.size(), max_size));
        prefix = longer_prefix;
        text = get_text_after(prefix, marker);
    }
    return parse_encoded_version(text);
}

bool is_empty_cubin(std::string cubin, const ElfHeader& header) {
    Source source(std::move(cubin));
    bool is_empty = true;
    for_each_cubin_section(source, header, [&](const ElfSection& section) {
        for (const std::string_view prefix : {".text.", ".nv.global", ".nv.constant"})
            is_empty = is_empty && (section.extent.size == 0 || !section.name.starts_with(prefix));
    });
    return is_empty;
}

ImageContent read_cubin_content(Source& source, const FatbinEntry& entry) {
    constexpr std::uint64_t head_size = 16U << 10U;
    const bool may_be_empty = entry.uncompressed_size <= default_read_size;
    std::string cubin = decompress_image(source, entry, may_be_empty ? default_read_size : head_size);
    const ElfHeader header(cubin);
    ImageContent content;
    if (header.abi_version < first_abi_with_notes) {
        // In older ABIs, the ELF version field is the toolkit version, or 1.
        content.toolkit = header.version >= 50 && header.version < 130 ? static_cast<int>(header.version) : 0;
    } else {
        // This ABI came with CUDA 12.8 for Blackwell, and with CUDA 13 for older GPUs.
        content.toolkit = std::max(find_note_toolkit(source, entry, cubin), entry.image.arch >= 100 ? 128 : 130);
    }
    content.is_empty = may_be_empty && is_empty_cubin(std::move(cubin), header);
    return content;
}

// Removes the comments from PTX, chunk by chunk.
class CommentFilter {
public:
    std::string operator()(std::string_view text) {
        std::string code;
        for (const char character : text) {
            const char previous = std::exchange(previous_, character);
            if (state_ == State::code && previous == '/' && (character == '/' || character == '*')) {
                code.resize(code.size() - (code.empty() ? 0 : 1));
                state_ = character == '/' ? State::line : State::block;
                previous_ = ' ';
            } else if (state_ == State::code) {
                code += character;
                state_ = character == '"' ? State::quoted : State::code;
            } else if (state_ == State::block ? previous == '*' && character == '/'
                                              : character == '\n' || (state_ == State::quoted && character == '"')) {
                code += previous_ = ' ';
                state_ = State::code;
            }
        }
        return code;
    }

private:
    enum class State : std::uint8_t { code, line, block, quoted };
    State state_ = State::code;
    char previous_ = ' ';
};

ImageContent read_image_content(Source& source, const FatbinEntry& entry) {
    if (entry.compression == FatbinEntry::Compression::opaque || entry.image.kind == ImageKind::lto)
        return {};
    // Everything before a concatenated image would have to be decompressed too.
    if (entry.uncompressed_offset > max_read_size)
        return {};
    if (entry.image.kind == ImageKind::cubin)
        return read_cubin_content(source, entry);
    const std::string code = remove_ptx_comments(decompress_image(source, entry, default_read_size));
    const auto has_directive = [&](std::string_view directive) { return code.contains(directive); };
    return {.is_empty = entry.uncompressed_size <= default_read_size &&
                        std::ranges::none_of(std::array{".entry", ".func", ".global", ".const"}, has_directive)};
}

} // namespace

std::string remove_ptx_comments(std::string_view text) {
    return CommentFilter()(text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0));
}

ImageContent ImageContentCache::read_content(Source& source, const FatbinEntry& entry) {
    constexpr std::uint64_t max_payload_size = 4096;
    constexpr std::size_t max_entry_count = 256;
    if (entry.payload.size > max_payload_size)
        return read_image_content(source, entry);
    Key key(entry.image.kind, entry.image.arch, entry.compression, entry.uncompressed_offset, entry.uncompressed_size,
            source.read(entry.payload.offset, entry.payload.size));
    if (const auto cached = contents_.find(key); cached != contents_.end())
        return cached->second;
    if (contents_.size() == max_entry_count)
        contents_.clear();
    return contents_.emplace(std::move(key), read_image_content(source, entry)).first->second;
}

bool is_cubin(std::string_view head) {
    return head.starts_with(elf_magic) && head.size() >= 20 && read_integer(head, 18, 2) == cuda_machine;
}

bool is_ptx(std::string_view head) {
    if (!head.contains(".target"))
        return false;
    const std::string code = remove_ptx_comments(head);
    return trim(code).starts_with(".version") && trim(get_text_after(code, ".target")).starts_with("sm_");
}

FatbinEntry read_bare_cubin(Source& source) {
    constexpr std::uint64_t architecture_specific = 0x800;
    const ElfHeader header(source.read_up_to(0, ElfHeader::size));
    FatbinEntry entry{.image = {}, .payload = {0, source.size()}, .uncompressed_size = source.size()};
    Image& image = entry.image;
    const bool is_legacy_abi = header.abi_version < first_abi_with_notes;
    image.arch = static_cast<int>((header.flags >> (is_legacy_abi ? 0U : 8U)) & 0xFFU);
    image.suffix = is_legacy_abi && (header.flags & architecture_specific) != 0 ? 'a' : '\0';
    // From `first_abi_with_notes` on, only the compiler command line in the note has the suffix.
    for_each_cubin_section(source, header, [&](const ElfSection& section) {
        Image note_target;
        if (section.name == ".note.nv.tkinfo")
            set_target(note_target, get_text_after(source.read_up_to(section.extent.offset,
                                                                     std::min(section.extent.size, chunk_size)),
                                                   "-arch sm_"));
        if (note_target.arch == image.arch)
            image.suffix = note_target.suffix;
    });
    // The program headers follow the section table.
    const std::string_view start = source.read_up_to(0, ElfHeader::size);
    source.require_range(read_integer(start, 24 + header.word_size, header.word_size),
                         read_integer(start, 30 + (3 * header.word_size), 2) *
                             read_integer(start, 32 + (3 * header.word_size), 2),
                         "the segment table");
    return entry;
}

std::optional<FatbinEntry> try_read_bare_ptx(Source& source) {
    const std::string head = remove_ptx_comments(source.read_up_to(0, chunk_size));
    FatbinEntry entry{
        .image = {.kind = ImageKind::ptx}, .payload = {0, source.size()}, .uncompressed_size = source.size()};
    entry.image.ptx_version = parse_encoded_version(get_text_after(head, ".version"));
    set_target(entry.image, get_text_after(get_text_after(head, ".target"), "sm_"));
    entry.image.is_32_bit = trim(get_text_after(head, ".address_size")).starts_with("32");
    CommentFilter remove_comments;
    std::ptrdiff_t open_block_count = 0;
    char last_character = 0;
    for (std::uint64_t offset = 0; offset < source.size(); offset += chunk_size) {
        const std::string code = remove_comments(source.read_up_to(offset, chunk_size));
        open_block_count += std::ranges::count(code, '{') - std::ranges::count(code, '}');
        if (const std::size_t end = code.find_last_not_of(std::string_view(" \t\r\n\0", 5)); end != std::string::npos)
            last_character = code[end];
    }
    const bool is_complete = last_character == '}' || last_character == ';' || last_character == '"' ||
                             head.contains(".file") || read_image_content(source, entry).is_empty;
    if (entry.image.arch < 10 || entry.image.ptx_version == 0 || open_block_count != 0 || !is_complete)
        return std::nullopt;
    return entry;
}

FatbinEntry read_bare_ptx(Source& source) {
    if (const auto entry = try_read_bare_ptx(source))
        return *entry;
    throw_error("it is truncated or corrupt: the PTX lacks its .version, its .target or its last statement");
}

} // namespace gpuprobe::cuda
