#include "loader/file_tree.hpp"

#include "inspect/archive_links.hpp"
#include "support/generic_path.hpp"

namespace gpuprobe::inspection {
namespace {

namespace fs = std::filesystem;

class DiskTree : public FileTree {
public:
    LibraryFile* find_file(const std::string& path) override {
        const auto [position, is_new] = lookups_.try_emplace(path);
        if (!is_new)
            return position->second;
        std::error_code error;
        const fs::file_status status = fs::status(to_path(path), error);
        // The loader skips a file that it is not permitted to open.
        if (!fs::exists(status) || (fs::is_regular_file(status) && !platform::File::open(to_path(path))))
            return nullptr;
        const std::string key = resolve_links(path);
        position->second = &files_.try_emplace(key, key).first->second;
        return position->second;
    }

    bool has_directory(const std::string& path) override {
        const auto [position, is_new] = directories_.try_emplace(path);
        if (std::error_code error; is_new)
            position->second = fs::is_directory(to_path(path + "/"), error);
        return position->second;
    }

    const std::set<std::string>& list_directory(const std::string& path) override {
        const auto [position, is_new] = listings_.try_emplace(path);
        if (is_new && has_directory(path)) {
            std::error_code error;
            for (fs::directory_iterator entry(to_path(path + "/"), error); !error && entry != fs::directory_iterator();
                 entry.increment(error))
                position->second.insert(to_utf8(entry->path().filename()));
        }
        return position->second;
    }

    std::string read_document(const std::string& path) override {
        constexpr std::uint64_t max_size = 16U << 20U;
        auto file = platform::File::open(to_path(path));
        return file ? std::string(Source(std::move(*file)).read_up_to(0, max_size)) : "";
    }

private:
    // `fs::canonical` has a system call for each component, so it is called once for each directory. On Windows it also
    // corrects the letter case of the file name.
    std::string resolve_links(const std::string& path) {
        const auto get_canonical_path = [](const std::string& text) {
            std::error_code error;
            const fs::path canonical = fs::canonical(to_path(text.empty() ? "/" : text), error);
            return error ? text : to_tree_path(canonical);
        };
        if (std::error_code error; platform::is_windows || !path.starts_with('/') ||
                                   !fs::is_regular_file(fs::symlink_status(to_path(path), error)))
            return get_canonical_path(path);
        const std::size_t separator = path.rfind('/');
        const auto [directory, is_new] = canonical_directories_.try_emplace(path.substr(0, separator));
        if (is_new)
            directory->second = get_canonical_path(directory->first);
        return directory->second + path.substr(separator);
    }

    std::map<std::string, LibraryFile> files_;
    std::map<std::string, LibraryFile*> lookups_;
    std::map<std::string, std::string> canonical_directories_;
    std::map<std::string, bool> directories_;
    std::map<std::string, std::set<std::string>> listings_;
};

class MemberTree : public FileTree {
public:
    explicit MemberTree(const InputContents& contents) : is_image_(contents.kind == InputContents::Kind::image) {
        for (const LinkedFile& file : contents.linked_files)
            members_[add_entry(file.member)] = &file;
        for (const auto& [member, defect] : contents.invalid_libraries) {
            LinkedFile& file = invalid_libraries_[member];
            file.member = member;
            file.read_error = defect;
            members_.emplace(add_entry(member), &file);
        }
        for (const auto& [member, target] : contents.links)
            links_[add_entry(member)] = target;
        for (const auto& [member, text] : contents.documents)
            documents_[add_entry(member)] = text;
    }

    LibraryFile* find_file(const std::string& path) override {
        const auto member = members_.find(resolve_path(path));
        if (member == members_.end())
            return nullptr;
        return &files_.try_emplace(member->first, member->first, *member->second).first->second;
    }

    bool has_directory(const std::string& path) override { return !list_directory(path).empty(); }

    const std::set<std::string>& list_directory(const std::string& path) override {
        return listings_[resolve_path(path)];
    }

    std::string read_document(const std::string& path) override {
        const auto document = documents_.find(resolve_path(path));
        return document == documents_.end() ? "" : std::string(document->second);
    }

private:
    // No member has this path, because it is relative.
    static constexpr const char* unresolved_path = "unresolved";

    std::string add_entry(std::string_view member) {
        std::string path = to_member_path(member);
        for (std::string child = path; !child.empty(); child = get_parent_path(child))
            if (!listings_[get_parent_path(child)].emplace(get_base_name(child)).second)
                break;
        return path;
    }

    [[nodiscard]] std::string resolve_path(std::string_view path) const {
        const auto read_link = [this](const std::string& prefix) {
            const auto link = links_.find(prefix);
            return link == links_.end() ? std::nullopt : std::optional<std::string>(link->second);
        };
        // An archive is installed below a directory whose other contents are not known.
        return resolve_links_in_root(path, read_link, !is_image_).value_or(unresolved_path);
    }

    bool is_image_;
    std::map<std::string, LinkedFile> invalid_libraries_;
    std::map<std::string, const LinkedFile*> members_;
    std::map<std::string, std::string_view> links_;
    std::map<std::string, std::string_view> documents_;
    std::map<std::string, std::set<std::string>> listings_;
    std::map<std::string, LibraryFile> files_;
};

} // namespace

std::unique_ptr<FileTree> make_disk_tree() {
    return std::make_unique<DiskTree>();
}

std::unique_ptr<FileTree> make_member_tree(const InputContents& contents) {
    return std::make_unique<MemberTree>(contents);
}

std::string to_tree_path(const fs::path& path) {
    std::error_code error;
    std::string text = to_generic_utf8(fs::absolute(path.empty() ? "." : path, error));
    if (text.ends_with('/'))
        text.pop_back();
    return text;
}

std::string to_member_path(std::string_view member) {
    std::string path(member);
    replace_all(path, "\\", "/");
    return normalize_member_path(path);
}

} // namespace gpuprobe::inspection
