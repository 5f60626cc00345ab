#include "inspect/amd/kernel_files.hpp"

#include "inspect/amd/collector.hpp"
#include "inspect/inspected_file.hpp"
#include "platform/platform.hpp"
#include "support/generic_path.hpp"
#include "support/ranges.hpp"

#include <algorithm>
#include <ranges>
#include <set>

namespace gpuprobe::amd {
namespace {

namespace fs = std::filesystem;
using inspection::get_base_name;
using FileList = std::vector<const InspectedFile*>;

struct TargetTag {
    std::size_t offset = 0;
    std::size_t size = 0;
    std::string processor;
};

// The first target in `path`, with the forms that file names use: `gfx90a-xnack+`, `gfx11-generic`, `gfx110X`.
std::optional<TargetTag> find_target_tag(std::string_view path) {
    constexpr std::string_view digits = "0123456789";
    std::size_t offset = path.find("gfx");
    while (offset != std::string_view::npos && path.find_first_of(digits, offset) != offset + 3)
        offset = path.find("gfx", offset + 3);
    if (offset == std::string_view::npos)
        return std::nullopt;
    std::string_view rest = path.substr(std::min(path.find_first_not_of("0123456789acxX", offset + 3), path.size()));
    TargetTag tag{offset, 0, std::string(path.substr(offset, path.size() - rest.size() - offset))};
    if (const std::size_t generic = rest.substr(0, 10).find("-generic"); generic != std::string_view::npos)
        rest.remove_prefix(generic + 8);
    for (const std::string_view mode : {"sramecc", "xnack"})
        if (rest.size() > mode.size() + 1 && rest.substr(1).starts_with(mode))
            rest.remove_prefix(mode.size() + 2);
    tag.size = path.size() - rest.size() - offset;
    return tag;
}

// `ROCBLAS_TENSILE_LIBPATH` for `rocblas`.
std::string make_tensile_variable(std::string library) {
    std::ranges::transform(library, library.begin(), [](char letter) { return static_cast<char>(letter - 'a' + 'A'); });
    return library + "_TENSILE_LIBPATH";
}

std::string normalize_path(const fs::path& path) {
    return to_generic_utf8(path.lexically_normal());
}

bool is_kernel_file(const InspectedFile& file) {
    return file.api == Api::hip && file.os.empty() && file.read_error.empty();
}

std::vector<Image> list_file_images(const InspectedFile& file) {
    std::vector<Image> images;
    for (const FatbinGroup& group : file.groups)
        append_range(images, group.images);
    return images;
}

// The directory of the set that `member` belongs to: the one that precedes its first target tag.
std::size_t get_set_directory_size(std::string_view member) {
    // A package's own directory can be named after a GPU, so only the last two components count.
    const std::size_t name_offset = member.size() - get_base_name(member).size();
    const std::string_view directory = member.substr(0, name_offset - std::min<std::size_t>(name_offset, 1));
    const auto tag = find_target_tag(get_base_name(directory));
    return tag && tag->offset + tag->size == get_base_name(directory).size()
               ? directory.size() - get_base_name(directory).size()
               : name_offset;
}

// Tensile needs both the index and the code objects of a GPU. The result has no images if there is no index.
FatbinGroup make_tensile_group(const FileList& files, std::string location) {
    std::set<std::string> indexed_processors;
    bool has_common_index = false;
    FatbinGroup group{.images = {}, .count = 1, .location = std::move(location)};
    for (const InspectedFile* file : files) {
        if (file->format != kernel_index_format)
            append_range(group.images, list_file_images(*file));
        else if (const auto tag = find_target_tag(get_base_name(file->path)))
            indexed_processors.insert(tag->processor);
        else
            has_common_index = true;
    }
    normalize_images(group.images);
    std::erase_if(group.images, [&](const Image& image) {
        const std::string processor = image.target.substr(0, image.target.find(':'));
        return !has_common_index && !indexed_processors.contains(processor);
    });
    return group;
}

// A file that is not named after a GPU, such as hipblasltTransform.hsaco, serves some functions on every GPU.
std::vector<FatbinGroup> make_tensile_groups(const FileList& files, const std::string& location) {
    std::vector<FatbinGroup> groups{make_tensile_group(files, location)};
    for (const InspectedFile* file : files) {
        const std::string_view path = file->path;
        if (file->format == kernel_index_format || find_target_tag(path.substr(get_set_directory_size(path))))
            continue;
        FatbinGroup group{.images = list_file_images(*file),
                          .count = 1,
                          .is_embedded = true,
                          .location = std::string(get_base_name(path))};
        normalize_images(group.images);
        if (!group.images.empty())
            groups.push_back(std::move(group));
    }
    return groups;
}

void add_kpack_images(const InspectedFile& archive, const std::string& kernel_name,
                      std::map<std::string, std::vector<Image>>& bundles) {
    for (const KernelCoverage& entry : archive.kernels)
        for (const std::string& key : entry.names)
            if (archive.format == kpack_format && key.substr(0, key.rfind('#')) == kernel_name)
                append_range(bundles[key], entry.images);
}

// `name` with `*` for each target; empty if it has none.
std::string make_set_pattern(std::string name) {
    const std::string original = name;
    while (const auto tag = find_target_tag(name))
        name.replace(tag->offset, tag->size, "*");
    return name == original ? "" : name;
}

class KernelFileResolver {
public:
    KernelFileResolver(std::vector<InspectedFile>& files, const KernelFileReader& read_files)
        : files_(&files), read_files_(&read_files) {
        for (const InspectedFile& file : files)
            if (is_kernel_file(file))
                members_.emplace(normalize_path(to_path(file.path)), &file);
    }

    void resolve_all() && {
        for (InspectedFile& file : *files_) {
            if (!file.kernel_name.empty())
                attach_kpack_archives(file);
            if (!file.tensile_library.empty())
                attach_tensile_files(file);
        }
        std::vector<InspectedFile> sets = merge_sets();
        std::vector<InspectedFile> remaining_files;
        for (InspectedFile& file : *files_)
            if (!consumed_files_.contains(&file) && file.format != kernel_index_format)
                remaining_files.push_back(std::move(file));
        std::ranges::move(sets, std::back_inserter(remaining_files));
        for (InspectedFile& file : remaining_files)
            if (file.format == kpack_format)
                file.kernels.clear();
        *files_ = std::move(remaining_files);
    }

private:
    // The input's kernel files that `KernelFileReader` would select. `prefix` is a directory with a trailing slash.
    [[nodiscard]] FileList find_members(const std::string& prefix, const std::string& pattern) const {
        FileList files;
        for (auto entry = members_.lower_bound(prefix); entry != members_.end() && entry->first.starts_with(prefix);
             ++entry)
            if (const std::string name = entry->first.substr(prefix.size());
                pattern.empty() || (!name.contains('/') && matches_glob(pattern, name)))
                files.push_back(entry->second);
        return files;
    }

    // The kernel files of the input, or else those on disk. `directory` is relative to `library`.
    FileList find_files(InspectedFile& library, const fs::path& directory, const std::string& pattern = {}) {
        const auto make_prefix = [&](const fs::path& file) {
            const std::string prefix = normalize_path(file.parent_path() / directory / "");
            return prefix == "." || prefix == "./" ? "" : prefix;
        };
        const std::string prefix = make_prefix(to_path(library.path));
        FileList files = find_members(prefix, pattern);
        std::error_code error;
        if (!files.empty() || !*read_files_ || !fs::is_regular_file(to_path(library.path), error))
            return files;
        for (const std::string& path : {prefix, make_prefix(fs::weakly_canonical(to_path(library.path), error))}) {
            const auto [entry, is_new] = disk_files_.try_emplace(path + pattern);
            if (is_new)
                entry->second = (*read_files_)(to_path(path.empty() ? "." : path), pattern);
            for (const InspectedFile& file : entry->second) {
                if (is_kernel_file(file))
                    files.push_back(&file);
                else if (!file.read_error.empty())
                    library.hidden_code = format_text("{} cannot be read: {}", file.path, file.read_error);
            }
            if (!files.empty())
                break;
        }
        return files;
    }

    // A variable of this process applies only to the files of this machine.
    [[nodiscard]] std::vector<std::string> get_variable_paths(const std::string& variable) const {
        const std::string value = *read_files_ ? platform::get_environment_variable(variable).value_or("") : "";
        std::vector<std::string> paths;
        std::error_code error;
        for (const std::string_view path : split(value, platform::is_windows ? ";" : ":"))
            paths.push_back(to_utf8(fs::absolute(to_path(path), error)));
        return paths;
    }

    void attach_kpack_archives(InspectedFile& library) {
        std::vector<std::string> paths = get_variable_paths("ROCM_KPACK_PATH");
        if (paths.empty()) {
            paths = get_variable_paths("ROCM_KPACK_PATH_PREFIX");
            append_range(paths, library.kernel_paths);
        }
        std::map<std::string, std::vector<Image>> bundles;
        for (const std::string& path : paths) {
            std::string pattern(get_base_name(path));
            replace_all(pattern, "@GFXARCH@", "*");
            for (const InspectedFile* archive :
                 pattern.empty() ? FileList() : find_files(library, to_path(path).parent_path(), pattern)) {
                consumed_files_.insert(archive);
                add_kpack_images(*archive, library.kernel_name, bundles);
            }
        }
        if (bundles.empty() && library.hidden_code.empty())
            library.hidden_code = format_text("its device code belongs in {}, and was not found there", paths.front());
        BundleGroups groups;
        for (auto& [key, images] : bundles)
            groups.add_bundle(std::move(images));
        std::move(groups).append_to(library);
    }

    // rocBLAS's search order. Debian has a directory for the version below `rocblas`.
    void attach_tensile_files(InspectedFile& library) {
        const std::string& name = library.tensile_library;

        std::vector<std::string> directories = get_variable_paths(make_tensile_variable(name));
        if (directories.empty())
            directories = {name + "/library", "library", format_text("../{}/library", name), name};
        for (const std::string& directory : directories) {
            const FileList files = find_files(library, to_path(directory));
            if (!std::ranges::contains(files, kernel_index_format, &InspectedFile::format))
                continue;
            consumed_files_.insert(files.begin(), files.end());
            append_range(library.groups, make_tensile_groups(files, directory));
            return;
        }
        if (library.hidden_code.empty())
            library.hidden_code =
                format_text("its kernel files belong in {}, and were not found there", directories.front());
    }

    // Files whose names differ only in a target are alternatives, like the images of one bundle.
    std::vector<InspectedFile> merge_sets() {
        std::map<std::string, FileList> directories;
        for (const InspectedFile* file : std::views::values(members_))
            if (!consumed_files_.contains(file))
                directories[file->member.substr(0, get_set_directory_size(file->member))].push_back(file);
        std::vector<InspectedFile> sets;
        for (const auto& [directory, files] : directories) {
            const bool is_tensile = std::ranges::contains(files, kernel_index_format, &InspectedFile::format);
            std::map<std::string, FileList> patterns;
            for (const InspectedFile* file : files)
                if (std::string pattern = is_tensile ? "*" : make_set_pattern(file->member.substr(directory.size()));
                    !pattern.empty())
                    patterns[std::move(pattern)].push_back(file);
            if (is_tensile || std::ranges::any_of(patterns, [](const auto& entry) { return entry.second.size() > 1; }))
                sets.push_back(make_set(directory, patterns, is_tensile));
        }
        return sets;
    }

    InspectedFile make_set(const std::string& directory, const std::map<std::string, FileList>& patterns,
                           bool is_tensile) {
        const InspectedFile& first = *patterns.begin()->second.front();
        InspectedFile set;
        set.api = Api::hip;
        set.format = "kernel files";
        set.member = directory + (is_tensile ? "*" : "*gfx*");
        set.path = first.path.substr(0, first.path.size() - first.member.size()) + set.member;
        BundleGroups groups;
        for (const FileList& files : std::views::values(patterns)) {
            std::vector<Image> images;
            for (const InspectedFile* file : files) {
                consumed_files_.insert(file);
                append_range(images, list_file_images(*file));
                if (!file->hidden_code.empty())
                    set.hidden_code = file->hidden_code;
                if (file->format != kpack_format)
                    append_range(set.kernels, file->kernels);
            }
            groups.add_bundle(std::move(images));
        }
        std::move(groups).append_to(set);
        if (is_tensile)
            set.groups = make_tensile_groups(patterns.begin()->second, "that directory");
        return set;
    }

    std::vector<InspectedFile>* files_;
    const KernelFileReader* read_files_;
    std::multimap<std::string, const InspectedFile*> members_; ///< The input's kernel files, by normalized path.
    std::map<std::string, std::vector<InspectedFile>> disk_files_;
    std::set<const InspectedFile*> consumed_files_;
};

} // namespace

bool is_tensile_index(std::string_view name) {
    constexpr std::string_view prefix = "TensileLibrary";
    if (!name.starts_with(prefix))
        return false;
    name.remove_prefix(prefix.size());
    name.remove_prefix(name.starts_with("_lazy") ? 5 : 0);
    if (const auto tag = find_target_tag(name); tag && tag->offset == 1)
        name.remove_prefix(1 + tag->size);
    return name == ".dat" || name == ".dat.zlib" || name == ".yaml";
}

void resolve_kernel_files(std::vector<InspectedFile>& files, const KernelFileReader& read_files) {
    if (std::ranges::contains(files, Api::hip, &InspectedFile::api))
        KernelFileResolver(files, read_files).resolve_all();
}

} // namespace gpuprobe::amd
