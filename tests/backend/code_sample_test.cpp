#include "harness/harness.hpp"

#include "backend/code_sample.hpp"

#include <random>
#include <set>

namespace gpuprobe::test {
namespace {

// The sample starts at an unaligned offset, and other bytes follow it.
Task make_sample_task(const TemporaryDirectory& directory, const std::string& sample) {
    const std::string file = directory.write_file("libapp.so", "abc" + sample + "xyz");
    return make_code_sample_task({to_path(file), 3, sample.size()}).value();
}

} // namespace

TEST_CASE("a worker reads the sample that its parent hashed") {
    const TemporaryDirectory directory;
    std::mt19937 random(11); // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)
    for (const std::size_t size : {1U, 31U, 32U, 33U, 65535U, 65536U, 65537U, 200001U}) {
        std::string sample(size, '\0');
        std::ranges::generate(sample, [&] { return static_cast<char>(random()); });
        const Task task = make_sample_task(directory, sample);
        CHECK(task.name == "libapp.so");
        CHECK((read_code_sample(task) == sample));
    }
}

TEST_CASE("a worker does not depend on the link through which a sample was read") {
    const TemporaryDirectory directory;
    const fs::path link = to_path(directory.get_path("link.so"));
    fs::create_symlink(make_sample_task(directory, "sample").code_sample.path, link);
    const Task task = make_code_sample_task({link, 3, 6}).value();
    fs::remove(link);
    CHECK(task.name == "link.so");
    CHECK(read_code_sample(task) == "sample");
}

TEST_CASE("a sample of a changed, truncated or removed file is not loaded") {
    const TemporaryDirectory directory;
    const Task task = make_sample_task(directory, "sample");
    for (const char* content : {"abcsampLexyz", "abcsampl"}) {
        directory.write_file("libapp.so", content);
        CHECK_FALSE(read_code_sample(task));
    }
    CHECK_FALSE(make_code_sample_task(task.code_sample));
    fs::remove(task.code_sample.path);
    CHECK_FALSE(read_code_sample(task));
    CHECK_FALSE(make_code_sample_task(task.code_sample));
}

TEST_CASE("the hash of a sample depends on its size and on each byte, and is stable") {
    const TemporaryDirectory directory;
    constexpr std::size_t max_size = 70;
    std::set<std::string> hashes;
    for (std::size_t index = 0; index < max_size; ++index) {
        hashes.insert(make_sample_task(directory, std::string(index + 1, '\0')).hash);
        hashes.insert(make_sample_task(directory, std::string(max_size, '\0').replace(index, 1, "\x80")).hash);
    }
    CHECK(hashes.size() == 2 * max_size);
    CHECK(make_sample_task(directory, repeat_text("0123456789", 7)).hash == "57c261226c6deb32");
}

} // namespace gpuprobe::test
