#include "inspect/directory.hpp"

#include "inspect/file_reader.hpp"
#include "inspect/member_names.hpp"
#include "support/generic_path.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

namespace gpuprobe::inspection {
namespace {

namespace fs = std::filesystem;

enum class DirectoryLayout : std::uint8_t {
    ordinary,        // Links are followed on this machine.
    staging_tree,    // Part of a root filesystem, as `DESTDIR` is. An absolute link is not followed out of it.
    root_filesystem, // Links resolve only inside it.
};

// The existing file that `member` names after `chroot(root)`.
std::optional<fs::path> find_in_root(const fs::path& root, std::string_view member) {
    std::error_code error;
    const auto resolved = resolve_links_in_root(member, [&](const std::string& path) {
        const fs::path target = fs::read_symlink(root / to_path(path.substr(1)), error);
        return error ? std::nullopt : std::optional(to_generic_utf8(target));
    });
    if (!resolved)
        return std::nullopt;
    const fs::path path = resolved->empty() ? root : root / to_path(resolved->substr(1));
    return fs::exists(path, error) ? std::optional(path) : std::nullopt;
}

DirectoryLayout detect_directory_layout(const fs::path& root) {
    if (find_in_root(root, "etc/os-release") || find_in_root(root, "usr/lib/os-release"))
        return DirectoryLayout::root_filesystem;
    // The top-level directories of the Filesystem Hierarchy Standard. An installation prefix has neither usr nor opt.
    constexpr auto root_names = std::to_array<std::string_view>(
        {"bin", "boot", "dev",  "etc", "home", "lib", "lib32", "lib64", "media", "mnt",
         "opt", "proc", "root", "run", "sbin", "srv", "sys",   "tmp",   "usr",   "var"});
    if (!find_in_root(root, "usr") && !find_in_root(root, "opt"))
        return DirectoryLayout::ordinary;
    for (const fs::directory_entry& entry : fs::directory_iterator(root))
        if (!std::ranges::contains(root_names, to_generic_utf8(entry.path().filename())))
            return DirectoryLayout::ordinary;
    return DirectoryLayout::staging_tree;
}

class DirectoryReader {
public:
    DirectoryReader(const fs::path& root, ReadContext& context)
        : root_(fs::canonical(root)), context_(&context),
          layout_(context.get_options().members ? DirectoryLayout::ordinary : detect_directory_layout(root_)) {}

    InputContents read() && {
        if (const auto& members = context_->get_options().members)
            list_members(*members);
        else
            list_tree();
        read_files();
        require_all_results(counter_);
        contents_.kind = is_image() ? InputContents::Kind::image : InputContents::Kind::directory;
        // Without device code of its own, the input is an error: a link out of it must not make that unknown.
        const bool has_code = std::ranges::any_of(contents_.files, has_device_code);
        for (InspectedFile& link : outside_links_) {
            link.is_external_link = !has_code;
            contents_.files.push_back(std::move(link));
        }
        std::ranges::stable_sort(contents_.files, {}, &InspectedFile::path);
        return std::move(contents_);
    }

private:
    struct Entry {
        std::string member;
        fs::path path; // Only its last component can be a link.
    };

    [[nodiscard]] bool is_image() const { return layout_ == DirectoryLayout::root_filesystem; }
    [[nodiscard]] NameClass classify(std::string_view name) const {
        return classify_name(name, context_->get_analyzers());
    }

    InspectedFile& add_read_error(const std::string& member, std::string error) {
        return contents_.files.emplace_back(context_->make_read_error(member, std::move(error)));
    }

    void list_members(const std::vector<std::string>& members) {
        counter_.add_inputs(members.size());
        for (const std::string& member : members) {
            const fs::path path = root_ / to_path(member);
            std::error_code error;
            const fs::file_type type = fs::symlink_status(path, error).type();
            if (type == fs::file_type::symlink) {
                links_.push_back({member, path});
            } else if (type == fs::file_type::not_found && classify(member) == NameClass::data) {
                counter_.add_exclusion(); // Users delete listed bytecode and documentation.
            } else if (const fs::path canonical = fs::canonical(path, error); error) {
                add_read_error(member, error.message());
                counter_.add_result(Status::unknown);
            } else {
                visit_resolved_entry(member, canonical);
            }
        }
        for (const Entry& link : links_)
            visit_link(link);
    }

    // Links come last, so that a library is reported once, under its real name.
    void list_tree() {
        directories_.push_back({"", root_});
        visited_.insert(root_.native());
        for (std::size_t directory_index = 0, link_index = 0;
             directory_index < directories_.size() || link_index < links_.size();) {
            if (directory_index == directories_.size())
                visit_link(links_[link_index++]);
            else
                list_directory(Entry(directories_[directory_index++]));
        }
    }

    void list_directory(const Entry& directory) {
        std::set<fs::directory_entry> entries;
        try {
            entries = {fs::directory_iterator(directory.path), fs::directory_iterator()};
        } catch (const fs::filesystem_error& error) {
            if (directory.member.empty())
                throw FileError(context_->get_root(), error.code().message());
            add_read_error(directory.member, error.code().message());
        }
        counter_.add_inputs(entries.size());
        for (const fs::directory_entry& entry : entries) {
            const std::string member = directory.member + to_generic_utf8(entry.path().filename());
            if (std::error_code error; entry.is_symlink(error))
                links_.push_back({member, entry.path()});
            else if (is_image() && (member == "proc" || member == "sys" || member == "dev"))
                counter_.add_exclusion(); // The kernel's filesystems are mounted over these.
            else
                visit_resolved_entry(member, entry.path());
        }
    }

    // `path` has no links.
    void visit_resolved_entry(const std::string& member, const fs::path& path) {
        const bool is_new = visited_.insert(path.native()).second;
        std::error_code error;
        const fs::file_status status = fs::status(path, error);
        if (error) {
            add_read_error(member, error.message());
        } else if (fs::is_directory(status)) {
            if (is_new)
                directories_.push_back({member + "/", path});
        } else if (!fs::is_regular_file(status)) {
            if (classify(member) != NameClass::data)
                add_read_error(member, "it is not a regular file");
        } else if (is_new) {
            files_.push_back({member, path});
            const std::uint64_t size = fs::file_size(path, error);
            sizes_.push_back(error ? 0 : size);
            return;
        } else if (classify(member) > classify(to_generic_utf8(path))) {
            check_link_target(member, path);
        }
        counter_.add_result(Status::supported);
    }

    void visit_link(const Entry& link) {
        std::error_code error;
        const fs::path target_path = fs::read_symlink(link.path, error);
        const std::string target = to_generic_utf8(target_path);
        if (is_image())
            contents_.links[link.member] = target;
        if (const auto path = find_link_target(link, target_path, error)) {
            if (layout_ != DirectoryLayout::staging_tree || !target_path.is_absolute() || is_below_root(*path)) {
                visit_resolved_entry(link.member, *path);
                return;
            }
            if (fs::is_directory(*path) ||
                detect_file_format(read_head(*path), context_->get_analyzers()) != FileFormat::other ||
                classify(link.member) != NameClass::data)
                outside_links_.push_back(context_->make_read_error(
                    link.member, format_text("it is a link to {}, which is outside this root filesystem", target)));
        } else if (error == std::errc::permission_denied) {
            add_read_error(link.member, error.message());
        } else if (classify(link.member) != NameClass::data || classify(target) == NameClass::binary ||
                   is_binary_directory_name(link.member)) {
            add_read_error(link.member, format_text("it is a link to {}: {}", target, error.message()))
                .is_external_link = is_image() && !is_soname_link(link.member, target);
        }
        counter_.add_result(Status::supported);
    }

    std::optional<fs::path> find_link_target(const Entry& link, const fs::path& target, std::error_code& error) const {
        auto path_in_root = layout_ == DirectoryLayout::ordinary ? std::nullopt : find_in_root(root_, link.member);
        if (is_image()) {
            // A new target is in a directory that was skipped or cannot be listed.
            if (path_in_root && visited_.contains(path_in_root->native()))
                return path_in_root;
            error = std::make_error_code(std::errc::no_such_file_or_directory);
            return std::nullopt;
        }
        if (path_in_root && target.is_absolute())
            return path_in_root;
        fs::path path = fs::canonical(link.path, error);
        return error ? path_in_root : std::move(path);
    }

    [[nodiscard]] bool is_below_root(const fs::path& path) const {
        return std::ranges::mismatch(root_, path).in1 == root_.end();
    }

    static std::string read_head(const fs::path& path) {
        auto file = platform::File::open(path);
        return file ? std::string(Source(std::move(*file)).read_up_to(0, head_size)) : "";
    }

    // The target is read under its own name, which does not identify it as a binary.
    void check_link_target(const std::string& member, const fs::path& target) {
        const std::string head = read_head(target);
        if (detect_file_format(head, context_->get_analyzers()) != FileFormat::other)
            return;
        if (std::string defect = find_content_defect(member, head, context_->get_analyzers()); !defect.empty())
            add_read_error(member, std::move(defect));
    }

    [[nodiscard]] InputContents read_file(const Entry& entry, std::uint64_t size) const {
        InputContents contents;
        auto file = platform::File::open(entry.path);
        if (!file) {
            contents.files.push_back(context_->make_read_error(entry.member, file.error()));
            return contents;
        }
        Source source(std::move(*file));
        std::atomic<std::uint64_t> consumed_size = 0;
        contents = FileReader(
                       *context_,
                       [&](std::uint64_t count) {
                           consumed_size += count;
                           context_->add_progress(count);
                       },
                       is_image())
                       .read_file(source, entry.member);
        context_->add_progress(size - std::min(size, consumed_size.load()));
        if (!is_image())
            resolve_search_paths(contents, entry.path, context_->get_member_path(entry.member));
        for (InspectedFile& result : contents.files)
            if (is_image())
                result.library_path.clear();
        return contents;
    }

    void read_files() {
        context_->start_progress(std::accumulate(sizes_.begin(), sizes_.end(), std::uint64_t{0}));
        std::mutex mutex;
        std::map<std::size_t, InputContents> results;
        context_->run_jobs(sizes_, [&](std::size_t index) {
            InputContents contents = read_file(files_[index], sizes_[index]);
            const std::scoped_lock lock(mutex);
            counter_.add_result(Status::supported);
            if (has_members(contents))
                results[index] = std::move(contents);
        });
        for (auto& [index, contents] : results)
            append_contents(contents_, std::move(contents));
    }

    fs::path root_;
    ReadContext* context_;
    DirectoryLayout layout_;
    InputCounter counter_;
    std::unordered_set<fs::path::string_type> visited_;
    std::vector<Entry> directories_; // Each member ends with a slash, except the root's.
    std::vector<Entry> links_;
    std::vector<Entry> files_;
    std::vector<std::uint64_t> sizes_; // Of `files_`.
    std::vector<InspectedFile> outside_links_;
    InputContents contents_;
};

} // namespace

InputContents read_directory(const fs::path& root, ReadContext& context) {
    return DirectoryReader(root, context).read();
}

void resolve_search_paths(InputContents& contents, const fs::path& path, std::string_view member_path) {
    for (InspectedFile& file : contents.files) {
        if (file.path != member_path || !file.read_error.empty())
            continue;
        const fs::path origin = fs::canonical(path).parent_path();
        if (file.os == "windows")
            file.library_path = {origin};
        for (fs::path& directory : file.library_path) {
            std::string text = to_utf8(directory);
            for (const char* variable : {"${ORIGIN}", "$ORIGIN"})
                replace_all(text, variable, to_utf8(origin));
            directory = to_path(text);
        }
        std::erase_if(file.library_path, [](const fs::path& directory) { return !directory.is_absolute(); });
    }
}

} // namespace gpuprobe::inspection
