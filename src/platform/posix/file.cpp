#include "platform/platform.hpp"
#include "platform/posix/descriptor.hpp"
#include "support/text.hpp"

#include <clocale>
#include <cstdlib>

#include <sys/stat.h>

namespace gpuprobe::platform {

struct File::Handle {
    Descriptor descriptor;
};

std::expected<File, std::string> File::open(const std::filesystem::path& path) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    Descriptor descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat info{};
    if (descriptor.get() < 0 || fstat(descriptor.get(), &info) != 0)
        return std::unexpected(get_last_error());
    if (!S_ISREG(info.st_mode))
        return std::unexpected("it is not a regular file");
    return File(std::make_shared<Handle>(std::move(descriptor)));
}

std::expected<File, std::string> File::create_temporary() {
    const std::string tmpdir = get_environment_variable("TMPDIR").value_or("");
    const std::string directory = tmpdir.empty() ? "/tmp" : tmpdir;
    std::string name = directory + "/gpuprobe-XXXXXX";
    Descriptor descriptor(mkostemp(name.data(), O_CLOEXEC));
    if (descriptor.get() < 0)
        return std::unexpected(format_text("{}: {}", directory, get_last_error()));
    unlink(name.c_str());
    return File(std::make_shared<Handle>(std::move(descriptor)));
}

std::uint64_t File::size() const {
    struct stat info{};
    fstat(handle_->descriptor.get(), &info);
    return static_cast<std::uint64_t>(info.st_size);
}

bool File::read(std::uint64_t offset, std::span<char> bytes) const {
    for (std::size_t read_count = 0; read_count < bytes.size();) {
        const ssize_t count = pread(handle_->descriptor.get(), &bytes[read_count], bytes.size() - read_count,
                                    static_cast<off_t>(offset + read_count));
        if (count > 0)
            read_count += static_cast<std::size_t>(count);
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return true;
}

std::expected<void, std::string> File::append(std::string_view bytes) const {
    while (!bytes.empty()) {
        const ssize_t count = write(handle_->descriptor.get(), bytes.data(), bytes.size());
        if (count >= 0)
            bytes.remove_prefix(static_cast<std::size_t>(count));
        else if (errno != EINTR)
            return std::unexpected(get_last_error());
    }
    return {};
}

std::shared_ptr<void> use_utf8_locale() {
    static auto* const utf8 = [] {
        auto* locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
        // RHEL 7 has no C.UTF-8.
        return locale != nullptr ? locale : newlocale(LC_CTYPE_MASK, "en_US.UTF-8", nullptr);
    }();
    return {uselocale(utf8), uselocale};
}

} // namespace gpuprobe::platform
