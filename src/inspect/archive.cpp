#include "inspect/archive.hpp"

#include "inspect/ar.hpp"
#include "inspect/codecs.hpp"

#include <algorithm>
#include <array>

namespace gpuprobe::inspection {

bool is_archive(std::string_view head) {
    constexpr auto magic_numbers = std::to_array<std::string_view>(
        {"PK\3\4", "!<arch>\n", "!<thin>\n", "\x1F\x8B\x08", "\3757zXZ", "\x28\xB5\x2F\xFD", "\x04\x22\x4D\x18"});
    const auto has_text_at = [head](std::size_t offset, std::string_view text) {
        return head.substr(std::min(offset, head.size())).starts_with(text);
    };
    return std::ranges::any_of(magic_numbers, [&](std::string_view magic) { return head.starts_with(magic); }) ||
           has_text_at(257, "ustar") || (has_text_at(0, "BZh") && has_text_at(4, "1AY&SY"));
}

void require_all_results(const InputCounter& counter) {
    if (const auto discrepancy = counter.find_discrepancy("member"))
        throw_error("{}. {}", discrepancy->found, discrepancy->remedy);
}

namespace {

enum class ArchiveFormats : std::uint8_t { all, tar_only };

#if GPUPROBE_HAS_LIBARCHIVE
class PackageReader {
public:
    PackageReader(Member& input, ArchiveFormats formats, ReadContext& context, const ProgressCallback& add_progress)
        : source_(input.slice ? &*input.slice : nullptr), read_input_(&input.read_chunk), context_(&context),
          add_progress_(&add_progress) {
        archive* reader = reader_.get();
        for (const auto enable : {api_.archive_read_support_filter_gzip, api_.archive_read_support_filter_bzip2,
                                  api_.archive_read_support_filter_xz, api_.archive_read_support_filter_zstd,
                                  api_.archive_read_support_filter_lz4, api_.archive_read_support_format_tar,
                                  api_.archive_read_support_format_empty})
            enable(reader);
        if (formats == ArchiveFormats::all) {
            api_.archive_read_support_format_zip_seekable(reader);
            api_.archive_read_support_format_raw(reader);
        }
        // On Windows, libarchive would decode names with the OEM code page.
        if (platform::is_windows)
            api_.archive_read_set_options(reader, "hdrcharset=UTF-8");
        if (source_ != nullptr)
            api_.archive_read_set_seek_callback(reader, seek_callback);
        check_status(api_.archive_read_open(reader, this, nullptr, read_callback, nullptr));
    }

    void visit_members(InputCounter& counter, const MemberVisitor& visit) {
        archive_entry* entry = nullptr;
        while (read_next_entry(entry)) {
            if (get_format() == ARCHIVE_FORMAT_RAW && !is_compressed())
                throw_error("it is truncated or corrupt: its member index cannot be read");
            Member member = make_member(entry);
            if (member.type != Member::Type::directory)
                counter.add_inputs();
            if (!visit(member))
                return;
        }
        check_end_marker();
    }

private:
    static la_ssize_t read_callback(archive* reader, void* self, const void** buffer) {
        try {
            const std::string_view chunk = static_cast<PackageReader*>(self)->read_input_chunk();
            *buffer = chunk.data();
            return static_cast<la_ssize_t>(chunk.size());
        } catch (const std::exception& error) {
            get_libarchive().archive_set_error(reader, -1, "%s", error.what());
            return ARCHIVE_FATAL;
        }
    }

    static la_int64_t seek_callback(archive* /*reader*/, void* self, la_int64_t offset, int whence) {
        auto& package = *static_cast<PackageReader*>(self);
        const std::uint64_t end = package.source_->size();
        const std::uint64_t base = whence == SEEK_END ? end : package.position_;
        const std::uint64_t position =
            std::min((whence == SEEK_SET ? 0 : base) + static_cast<std::uint64_t>(offset), end);
        if (whence == SEEK_CUR && position > package.position_)
            package.skipped_size_ += position - package.position_;
        package.position_ = position;
        return static_cast<la_int64_t>(position);
    }

    std::string_view read_input_chunk() {
        const std::string_view chunk =
            source_ != nullptr ? source_->read_up_to(position_, chunk_size / 4) : (*read_input_)();
        position_ += chunk.size();
        if (*add_progress_)
            (*add_progress_)(chunk.size() + std::exchange(skipped_size_, 0));
        return chunk;
    }

    [[nodiscard]] int get_format() const { return api_.archive_format(reader_.get()) & ARCHIVE_FORMAT_BASE_MASK; }
    [[nodiscard]] bool is_compressed() const { return api_.archive_filter_count(reader_.get()) > 1; }

    [[noreturn]] void throw_corrupt(std::string_view member) const {
        const char* cause = api_.archive_error_string(reader_.get());
        throw_corrupt_member(member, cause != nullptr ? cause : "unexpected end of data");
    }

    void check_status(int status) const {
        if (status < ARCHIVE_WARN || status == ARCHIVE_RETRY)
            throw_corrupt("");
    }

    bool read_next_entry(archive_entry*& entry) {
        const int status = api_.archive_read_next_header(reader_.get(), &entry);
        check_status(status);
        return status != ARCHIVE_EOF;
    }

    // libarchive accepts a tar file that is truncated between two members.
    void check_end_marker() const {
        if (get_format() == ARCHIVE_FORMAT_TAR &&
            api_.archive_filter_bytes(reader_.get(), 0) == api_.archive_read_header_position(reader_.get()))
            throw_error("it is truncated: the end-of-archive marker is missing");
    }

    Member make_member(archive_entry* entry) {
        // A name that is not valid UTF-8 is kept as it is.
        const auto get_name = [entry](auto get_utf8, auto get_bytes) {
            const char* text = get_utf8(entry);
            return text != nullptr ? text : get_bytes(entry);
        };
        const char* name = get_name(api_.archive_entry_pathname_utf8, api_.archive_entry_pathname);
        Member member{.name = get_format() == ARCHIVE_FORMAT_RAW || name == nullptr ? "" : name};
        const auto file_type = api_.archive_entry_filetype(entry);
        if (file_type == AE_IFDIR) {
            member.type = Member::Type::directory;
        } else if (const char* hard_target = get_name(api_.archive_entry_hardlink_utf8, api_.archive_entry_hardlink);
                   hard_target != nullptr && api_.archive_entry_size(entry) == 0) {
            member.type = Member::Type::hard_link;
            member.target = hard_target;
        } else if (file_type == AE_IFLNK) {
            const char* target = get_name(api_.archive_entry_symlink_utf8, api_.archive_entry_symlink);
            member.type = Member::Type::symbolic_link;
            member.target = target != nullptr ? target : "";
        } else if (std::ranges::contains(std::array{AE_IFIFO, AE_IFSOCK, AE_IFCHR, AE_IFBLK}, file_type)) {
            member.type = Member::Type::special;
        } else {
            constexpr unsigned setuid_bit = 04000;
            constexpr unsigned setgid_bits = 02010; // It has no effect without the group's execute permission.
            const unsigned mode = api_.archive_entry_perm(entry);
            if ((mode & setuid_bit) != 0)
                member.credentials.user_id = api_.archive_entry_uid(entry);
            if ((mode & setgid_bits) == setgid_bits)
                member.credentials.group_id = api_.archive_entry_gid(entry);
            set_content(member, entry);
        }
        return member;
    }

    void set_content(Member& member, archive_entry* entry) {
        const auto size = static_cast<std::uint64_t>(std::max<la_int64_t>(api_.archive_entry_size(entry), 0));
        const bool is_stored =
            get_format() == ARCHIVE_FORMAT_TAR && !is_compressed() && api_.archive_entry_sparse_count(entry) == 0;
        if (is_stored && source_ != nullptr) {
            const auto offset = static_cast<std::uint64_t>(api_.archive_filter_bytes(reader_.get(), 0));
            if (size > source_->size() - std::min(offset, source_->size()))
                throw_corrupt_member(member.name, "unexpected end of data");
            member.slice = source_->get_slice({offset, size});
            return;
        }
        if (!is_stored)
            context_->check_unpacked_size(size);
        member.read_chunk = [this, is_stored, name = member.name] {
            chunk_.resize(chunk_size);
            const la_ssize_t count = api_.archive_read_data(reader_.get(), chunk_.data(), chunk_.size());
            if (count < 0)
                throw_corrupt(name);
            if (!is_stored)
                context_->add_unpacked_size(static_cast<std::uint64_t>(count));
            return std::string_view(chunk_).substr(0, static_cast<std::size_t>(count));
        };
    }

    const LibarchiveFunctions& api_ = get_libarchive();
    Source* source_; // Null if the input is a stream.
    const ChunkReader* read_input_;
    ReadContext* context_;
    const ProgressCallback* add_progress_;
    std::uint64_t position_ = 0;
    std::uint64_t skipped_size_ = 0;
    std::string chunk_;
    std::shared_ptr<void> locale_ = platform::use_utf8_locale();
    std::unique_ptr<archive, decltype(&archive_read_free)> reader_{api_.archive_read_new(), api_.archive_read_free};
};
#else
class PackageReader {
public:
    PackageReader(Member& /*input*/, ArchiveFormats /*formats*/, ReadContext& /*context*/,
                  const ProgressCallback& /*add_progress*/) {}

    void visit_members(InputCounter& /*counter*/, const MemberVisitor& /*visit*/) {
        throw_error(
            "it is an archive, and this gpuprobe was built without libarchive: extract it, and inspect the directory");
    }
};
#endif

} // namespace

void for_each_member(Source& package, ReadContext& context, InputCounter& counter, const MemberVisitor& visit,
                     const ProgressCallback& add_progress) {
    if (is_ar_archive(package.read_up_to(0, head_size))) {
        read_ar_members(package, counter, visit);
        return;
    }
    Member input{.slice = package};
    PackageReader(input, ArchiveFormats::all, context, add_progress).visit_members(counter, visit);
}

void for_each_tar_member(Member& file, ReadContext& context, InputCounter& counter, const MemberVisitor& visit,
                         const ProgressCallback& add_progress) {
    PackageReader(file, ArchiveFormats::tar_only, context, add_progress).visit_members(counter, visit);
}

} // namespace gpuprobe::inspection
