#include "inspect/file_reader.hpp"

#include "inspect/ar.hpp"
#include "inspect/host_file.hpp"
#include "inspect/member_names.hpp"
#include "inspect/zip.hpp"
#include "support/limits.hpp"

#include <algorithm>

namespace gpuprobe::inspection {
namespace {

// The first member of a deb, and the metadata of conda's two formats.
bool is_package_metadata(std::string_view name) {
    return name == "debian-binary" || name == "info/index.json" || matches_glob("info-*.tar.zst", name);
}

bool has_content(const InspectedFile& file) {
    return !file.images.empty() || file.unknown_image_count != 0 || has_device_code(file) || is_runtime_only(file) ||
           !file.library.empty() || !file.kernel_name.empty() || !file.tensile_library.empty();
}

std::string find_index_defect(std::string_view head) {
    if (is_lfs_pointer(head))
        return "it is a Git LFS pointer";
    return head.empty() ? "it is empty" : "";
}

std::string qualify_member_name(const std::string& parent, const std::string& name) {
    const std::string relative_name = name.substr(name.starts_with("./") ? 2 : 0);
    return parent.empty() || relative_name.empty() ? parent + relative_name
                                                   : format_text("{}/{}", parent, relative_name);
}

} // namespace

FileFormat detect_file_format(std::string_view head, AnalyzerSpan analyzers) {
    if (std::ranges::any_of(
            analyzers, [&](const BinaryAnalyzer* analyzer) { return !analyzer->detect_bare_format(head).empty(); }))
        return FileFormat::bare;
    if (is_foreign_binary(head))
        return FileFormat::foreign;
    if (head.starts_with(elf_magic))
        return FileFormat::elf;
    if (is_archive(head))
        return FileFormat::package;
    return is_windows_binary(head) ? FileFormat::windows : FileFormat::other;
}

bool is_binary_link_target(std::string_view name, std::string_view head, AnalyzerSpan analyzers) {
    return classify_name(name, analyzers) != NameClass::data ||
           detect_file_format(head, analyzers) != FileFormat::other;
}

Source read_inspected_content(Member& member, AnalyzerSpan analyzers) {
    return read_member_content(member, [&](std::string_view head) {
        return is_document(member.name) || detect_file_format(head, analyzers) != FileFormat::other;
    });
}

void append_contents(InputContents& contents, InputContents other) {
    std::ranges::move(other.files, std::back_inserter(contents.files));
    std::ranges::move(other.linked_files, std::back_inserter(contents.linked_files));
    contents.links.merge(other.links);
    contents.documents.merge(other.documents);
    contents.invalid_libraries.merge(other.invalid_libraries);
}

bool has_members(const InputContents& contents) {
    return !contents.files.empty() || !contents.linked_files.empty() || !contents.links.empty() ||
           !contents.documents.empty() || !contents.invalid_libraries.empty();
}

InputContents FileReader::read_file(Source& source, const std::string& member) && {
    visit_source(source, member, 0, nullptr);
    const bool is_image = has_os_release_ && !has_dependencies_;
    return std::move(*this).take_contents(is_image);
}

InputContents FileReader::take_contents(bool is_image) && {
    if (is_image)
        contents_.kind = InputContents::Kind::image;
    for (const auto& [member, path, target] : pending_links_)
        if (!(is_binary_directory_name(path) ? links_.resolves_to_member(path) : links_.resolves_to_binary(path)))
            add_read_error(member, format_text("it is a link to {}, which is not a binary in this {}", target,
                                               is_image ? "image" : "package"))
                .is_external_link = (has_dependencies_ || is_image) && !is_soname_link(path, target);
    return std::move(contents_);
}

void FileReader::visit_source(Source& source, const std::string& member, int depth, const Collectors* library) {
    const std::size_t file_count = contents_.files.size();
    const std::size_t linked_file_count = contents_.linked_files.size();
    try {
        read_source(source, member, depth, library);
    } catch (const Error& error) {
        if (!context_->is_excluded(member))
            throw;
        contents_.files.resize(file_count);
        contents_.linked_files.resize(linked_file_count);
        add_read_error(member, error.what());
    }
}

void FileReader::read_source(Source& source, const std::string& member, int depth, const Collectors* library) try {
    const FileFormat format = detect_file_format(source.read_up_to(0, head_size), context_->get_analyzers());
    if (format == FileFormat::package) {
        if (member.empty())
            contents_.kind = InputContents::Kind::archive;
        visit_package(source, member, depth);
    } else if (format == FileFormat::elf || format == FileFormat::windows) {
        visit_host_file(source, read_host_binary(source), member, library);
    } else if (format == FileFormat::bare) {
        visit_bare_file(source, member);
    } else if (member.empty() && depth == 0) {
        throw_error("{}", source.size() == 0 ? "it is empty"
                                             : "it is not a program, library, object, device code file or package");
    } else {
        visit_other_file(source, member, library);
    }
} catch (const FileError&) {
    throw;
} catch (const Error& error) {
    throw FileError(context_->get_member_path(member), error.what());
}

void FileReader::visit_host_file(Source& source, const HostFile& host, const std::string& member,
                                 const Collectors* library) {
    if (host.is_linked)
        add_linked_file(source, host, member);
    const bool is_library_object = library != nullptr && !host.is_linked;
    const Collectors collectors = is_library_object ? Collectors() : make_collectors();
    for (const auto& collector : is_library_object ? *library : collectors)
        collector->add_host_file(source, host);
    if (!is_library_object)
        add_results(collectors, member, {});
}

void FileReader::add_linked_file(Source& source, const HostFile& host, const std::string& member) {
    LinkedFile& file = contents_.linked_files.emplace_back(
        make_linked_file(source, host, member.empty() ? std::string(get_base_name(context_->get_root())) : member));
    // The loader reads the symbols of these from disk.
    if (const auto& listed = context_->get_options().members;
        member.empty() || (listed && std::ranges::contains(*listed, member)))
        return;
    retain_versioned_symbols(source, file);
    if (!retains_symbols_ || host.format != "elf" || context_->get_options().depth != InspectionDepth::coverage)
        return;
    if (context_->add_symbol_size(0))
        file.symbols = read_retained_symbols(source);
    file.exceeds_symbol_limit = !context_->add_symbol_size(file.symbols ? file.symbols->get_memory_size() : 0);
}

void FileReader::visit_bare_file(Source& source, const std::string& member) {
    for (const BinaryAnalyzer* analyzer : context_->get_analyzers()) {
        const std::string_view format = analyzer->detect_bare_format(source.read_up_to(0, head_size));
        if (format.empty())
            continue;
        const auto collector = analyzer->make_collector(context_->get_options().depth);
        collector->add_bare_file(source, format);
        InspectedFile file = take_result(*collector, *analyzer, member, format);
        if (member.empty() || has_content(file))
            contents_.files.push_back(std::move(file));
    }
}

void FileReader::visit_other_file(Source& source, const std::string& member, const Collectors* library) {
    const AnalyzerSpan analyzers = context_->get_analyzers();
    const std::string_view head = source.read_up_to(0, head_size);
    const auto is_index = [&](const BinaryAnalyzer* analyzer) {
        return analyzer->is_kernel_index(get_base_name(member));
    };
    // Names are unreliable in a static library: the members of an import library are named after the DLL.
    if (is_foreign_binary(head) || (library != nullptr && !head.empty() && !is_lfs_pointer(head))) {
        if (std::ranges::any_of(analyzers,
                                [&](const BinaryAnalyzer* analyzer) { return analyzer->contains_device_code(source); }))
            add_read_error(member, "it has device code in an object format that gpuprobe does not read");
    } else if (const auto analyzer = std::ranges::find_if(analyzers, is_index); analyzer != analyzers.end()) {
        InspectedFile& index = add_read_error(member, find_index_defect(head));
        if (index.read_error.empty()) {
            index.api = (*analyzer)->get_api();
            index.format = kernel_index_format;
        }
    } else if (!is_document(member)) {
        if (get_base_name(member).contains(".so") && classify_name(member, analyzers) == NameClass::binary) {
            context_->add_metadata_size(member.size() + 128);
            contents_.invalid_libraries[member] = head.empty() ? "it is empty" : "it is not a shared library";
        }
        if (std::string defect = find_content_defect(member, head, analyzers); !defect.empty())
            add_read_error(member, std::move(defect));
    } else if (source.size() > limits::document_bytes) {
        add_read_error(member,
                       format_text("it exceeds the limit of {} MiB of metadata", limits::document_bytes >> 20U));
    } else {
        context_->add_metadata_size(source.size());
        contents_.documents[member] = source.read(0, source.size());
    }
}

void FileReader::visit_package(Source& source, const std::string& member, int depth) {
    if (depth == limits::archive_depth)
        throw_error("it exceeds the archive nesting limit of {} levels", limits::archive_depth);
    const std::size_t previous_count = contents_.files.size();
    InputCounter counter;
    if (is_ar_archive(source.read_up_to(0, head_size))) {
        visit_ar_members(source, member, depth, counter);
    } else if (const auto entries = read_zip_directory(source, *context_)) {
        visit_zip_members(source, *entries, member, depth, counter);
    } else {
        const auto visit = [&](Member& entry) {
            add_entry(entry, visit_entry(entry, member, depth), member);
            if (entry.type != Member::Type::directory)
                counter.add_result(Status::supported);
            return true;
        };
        for_each_member(source, *context_, counter, visit, std::exchange(add_progress_, {}));
    }
    require_all_results(counter);
    // The search path of an archive member does not apply to this machine.
    for (InspectedFile& file : std::span(contents_.files).subspan(previous_count))
        file.library_path.clear();
}

void FileReader::visit_ar_members(Source& source, const std::string& member, int depth, InputCounter& counter) {
    const Collectors library = make_collectors();
    bool has_objects = false;
    for_each_member(source, *context_, counter, [&](Member& entry) {
        Source content = read_inspected_content(entry, context_->get_analyzers());
        const FileFormat format = detect_file_format(content.read_up_to(0, head_size), context_->get_analyzers());
        has_objects = has_objects || (format != FileFormat::other && format != FileFormat::package);
        has_dependencies_ = has_dependencies_ || is_package_metadata(entry.name);
        visit_source(content, qualify_member_name(member, entry.name), depth + 1, &library);
        counter.add_result(Status::supported);
        return true;
    });
    if (has_objects)
        add_results(library, member, "static library");
}

void FileReader::visit_zip_members(const Source& source, std::span<const ZipEntry> entries, const std::string& member,
                                   int depth, InputCounter& counter) {
    struct Result {
        std::string target;
        std::unique_ptr<FileReader> reader; // Null for most members, which have nothing to merge.
        std::optional<bool> is_binary;
    };
    const ProgressCallback add_progress = std::exchange(add_progress_, {});
    std::vector<Result> results(entries.size());
    std::vector<std::uint64_t> sizes(entries.size());
    std::ranges::transform(entries, sizes.begin(), &ZipEntry::size);
    counter.add_inputs(entries.size());
    context_->run_jobs(sizes, [&](std::size_t index) {
        Member entry = open_zip_member(source, entries[index], add_progress);
        auto reader = std::make_unique<FileReader>(*context_);
        results[index].is_binary = reader->visit_entry(entry, member, depth);
        results[index].target = std::move(entry.target);
        if (has_members(reader->contents_) || !reader->links_.is_empty() || reader->has_dependencies_)
            results[index].reader = std::move(reader);
    });
    for (std::size_t index = 0; index < entries.size(); ++index) {
        auto& [target, reader, is_binary] = results[index];
        if (reader)
            merge(std::move(*reader));
        if (is_binary) {
            add_entry({entries[index].type, entries[index].name, std::move(target)}, *is_binary, member);
            counter.add_result(Status::supported);
        }
    }
}

bool FileReader::visit_entry(Member& entry, const std::string& parent, int depth) {
    if (entry.type != Member::Type::file)
        return false;
    Source content = read_inspected_content(entry, context_->get_analyzers());
    const bool is_binary =
        is_binary_link_target(entry.name, content.read_up_to(0, head_size), context_->get_analyzers());
    visit_source(content, qualify_member_name(parent, entry.name), depth + 1, nullptr);
    return is_binary;
}

void FileReader::add_entry(const Member& entry, bool is_binary, const std::string& parent) {
    const AnalyzerSpan analyzers = context_->get_analyzers();
    const std::string member = qualify_member_name(parent, entry.name);
    has_dependencies_ = has_dependencies_ || is_package_metadata(entry.name);
    has_os_release_ = has_os_release_ || is_os_release_file(member);
    if (entry.type == Member::Type::special) {
        if (classify_name(member, analyzers) != NameClass::data)
            add_read_error(member, "it is not a regular file");
    } else if (entry.type == Member::Type::symbolic_link || entry.type == Member::Type::hard_link) {
        const std::string target = entry.type == Member::Type::hard_link ? "/" + entry.target : entry.target;
        context_->add_metadata_size(2 * (member.size() + target.size() + 128));
        links_.add_link(entry.name, target);
        contents_.links[member] = entry.type == Member::Type::hard_link ? normalize_member_path(target) : target;
        if (std::max(classify_name(entry.name, analyzers), classify_name(target, analyzers)) == NameClass::binary ||
            is_binary_directory_name(entry.name))
            pending_links_.push_back({member, entry.name, target});
    } else {
        links_.add_member(entry.name);
        if (is_binary)
            links_.add_binary(entry.name);
    }
}

void FileReader::merge(FileReader other) {
    append_contents(contents_, std::move(other.contents_));
    links_.merge(std::move(other.links_));
    std::ranges::move(other.pending_links_, std::back_inserter(pending_links_));
    has_dependencies_ = has_dependencies_ || other.has_dependencies_;
}

FileReader::Collectors FileReader::make_collectors() const {
    Collectors collectors;
    for (const BinaryAnalyzer* analyzer : context_->get_analyzers())
        collectors.push_back(analyzer->make_collector(context_->get_options().depth));
    return collectors;
}

InspectedFile FileReader::take_result(DeviceCodeCollector& collector, const BinaryAnalyzer& analyzer,
                                      const std::string& member, std::string_view format) const {
    const std::string_view name = get_base_name(member.empty() ? context_->get_root() : member);
    InspectedFile file = collector.take_result(name);
    file.api = analyzer.get_api();
    file.path = context_->get_member_path(member);
    file.member = member.empty() ? name : member;
    if (!format.empty())
        file.format = format;
    return file;
}

void FileReader::add_results(const Collectors& collectors, const std::string& member, std::string_view format) {
    std::vector<InspectedFile> results;
    for (std::size_t index = 0; index < collectors.size(); ++index)
        results.push_back(take_result(*collectors[index], *context_->get_analyzers()[index], member, format));
    // A file that the caller named has a result even without device code.
    if (member.empty() && std::ranges::none_of(results, has_content))
        results.resize(1);
    else
        std::erase_if(results, std::not_fn(has_content));
    std::ranges::move(results, std::back_inserter(contents_.files));
}

InspectedFile& FileReader::add_read_error(const std::string& member, std::string error) {
    return contents_.files.emplace_back(context_->make_read_error(member, std::move(error)));
}

} // namespace gpuprobe::inspection
