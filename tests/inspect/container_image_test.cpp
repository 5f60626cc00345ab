#include "harness/binaries.hpp"
#include "harness/harness.hpp"
#include "inspect/cuda/analyzer.hpp"
#include "inspect/input_reader.hpp"

#include <algorithm>
#include <array>

namespace gpuprobe::test {
namespace {

using inspection::InputContents;

// `add_layer NAME COMMANDS` archives the directory that COMMANDS fill. `write_docker` and `write_oci` describe those
// layers in the directory `image`. `$compress` filters each layer.
constexpr const char* image_functions = R"sh(
umask 022; cd "$0"; top=$PWD; mkdir -p image/blobs/sha256; compress=cat; digests=
add_blob() { digest=$(sha256sum < "$1" | cut -c1-64); cp "$1" image/blobs/sha256/$digest; }
add_tar() { $compress < $1 > blob; add_blob blob; digests="$digests $digest"; }
add_layer() { mkdir $1; (cd $1; eval "$2"); tar cf layer.tar --sort=name -C $1 .; add_tar layer.tar; }
copy() { mkdir -p "$(dirname "$2")"; cp "$top/$1" "$2"; }
list_layers() { for digest in $digests; do printf "$1," $digest; done | sed 's/,$//'; }
add_config() {
    echo '{"os":"linux","architecture":"'$1'","config":{"Env":["A=1","A=b=c","EMPTY="]}}' > blob
    add_blob blob; config=$digest
}
add_manifest() {
    add_config $1
    echo '{"config":{"digest":"sha256:'$config'"},"layers":['$(list_layers '{"digest":"sha256:%s"}')']}' > blob
    add_blob blob; descriptor='{"digest":"sha256:'$digest'"}'
}
write_index() {
    echo '{"manifests":['$1']}' > blob; add_blob blob
    echo '{"manifests":[{"digest":"sha256:'$digest'"}]}' > image/index.json
    echo '{"imageLayoutVersion":"1.0.0"}' > image/oci-layout
}
write_oci() {
    add_manifest amd64
    write_index $descriptor',{"digest":"sha256:0","annotations":{"vnd.docker.reference.type":"attestation-manifest"}}'
}
write_docker() {
    add_config amd64
    echo '[{"Config":"blobs/sha256/'$config'","Layers":['$(list_layers "\"${1:-blobs/sha256/%s}\"")']}]' > image/manifest.json
}
)sh";

class ImageBuilder {
public:
    explicit ImageBuilder(const std::string& script) {
        if (!has_libarchive)
            SKIP("this build has no libarchive");
        skip_unless_installed("zstd");
        directory_.write_file("good", make_library({{"sm_80"}}));
        directory_.write_file("bad", make_library({{"sm_90"}}));
        directory_.write_file("corrupt", make_library({{"sm_80"}}).substr(0, 100));
        get_program_output({"sh", "-ec", image_functions + script, directory_.get_path()});
    }

    [[nodiscard]] std::string get_path(std::string_view name = "image") const { return directory_.get_path(name); }
    [[nodiscard]] InputContents read_contents(std::string_view name = "image") const {
        return inspection::read_input(to_path(get_path(name)), std::array{&cuda::get_analyzer()}, {});
    }
    [[nodiscard]] RunResult check_input(std::string_view name = "image", const Strings& arguments = {}) const {
        return run_check(Strings{"--binary", get_path(name), "--on", "cc=8.6"} + arguments);
    }

private:
    TemporaryDirectory directory_;
};

// "member=arch", or "member=unreadable".
Strings describe_image_files(const InputContents& contents) {
    Strings descriptions;
    for (const InspectedFile& file : contents.files)
        descriptions.push_back(file.member + "=" + (file.images.empty() ? file.format : file.images.front().arch));
    return descriptions;
}

} // namespace

TEST_CASE("each image format gives the same merged filesystem and environment", "[portable]") {
    const auto [input, script] = GENERATE(table<std::string, std::string>({
        {"image", "write_oci"},
        {"image", "write_docker"},
        {"x.tar", "write_oci; tar cf x.tar -C image ."},
        {"x.tar", "write_oci; write_docker; tar cf x.tar -C image ."},
        {"x.tar.gz", "write_docker; tar czf x.tar.gz --sort=name -C image ."},
        {"x.tar", "for d in $digests; do mkdir image/$d; ln -s ../blobs/sha256/$d image/$d/layer.tar; done;"
                  "write_docker %s/layer.tar; tar cf x.tar -C image ."},
        {"x.tar.zst",
         "n=; for d in $digests; do n=\"$n $(echo $d | cut -c1-8)\"; mv image/blobs/sha256/$d image/${n##* }.l;"
         "done; digests=$n; write_docker %s.l; cd image; tar --zstd -cf ../x.tar.zst *.l blobs manifest.json"},
    }));
    const std::string compressor = GENERATE("cat", "gzip", "zstd");
    CAPTURE(script, compressor);
    const ImageBuilder image("compress=" + compressor + R"sh(
        add_layer a 'copy bad opt/libapp.so.1; copy bad opt/libold.so; mkdir etc; echo /old > etc/ld.so.conf'
        add_layer b 'copy good opt/libapp.so.1; : > opt/.wh.libold.so; mkdir etc; echo /opt > etc/ld.so.conf'
        add_layer c 'mkdir usr; ln -s /opt/libapp.so.1 usr/libapp.so'
        )sh" + script);
    const InputContents contents = image.read_contents(input);
    CHECK(contents.kind == InputContents::Kind::image);
    CHECK(describe_image_files(contents) == Strings{"opt/libapp.so.1=sm_80"});
    REQUIRE(contents.linked_files.size() == 1);
    CHECK(contents.linked_files.front().member == "opt/libapp.so.1");
    using TextMap = std::map<std::string, std::string>;
    CHECK(contents.links == TextMap{{"usr/libapp.so", "/opt/libapp.so.1"}});
    CHECK(contents.documents == TextMap{{"etc/ld.so.conf", "/opt\n"}});
    CHECK(contents.variables == TextMap{{"A", "b=c"}, {"EMPTY", ""}});
    CHECK(contents.working_directory == "/");
}

TEST_CASE("the owner of a setuid file and the group of a setgid file are read from a layer") {
    const ImageBuilder image(R"sh(
        copy good a/group.so; copy good a/user.so; chmod 2755 a/group.so; chmod 4755 a/user.so
        tar cf layer.tar --owner=7 --group=8 -C a .; add_tar layer.tar; write_oci
        )sh");
    const InputContents contents = image.read_contents();
    REQUIRE(contents.linked_files.size() == 2);
    CHECK(contents.linked_files[0].credentials.group_id == 8);
    CHECK_FALSE(contents.linked_files[0].credentials.user_id);
    CHECK(contents.linked_files[1].credentials.user_id == 7);
    CHECK_FALSE(contents.linked_files[1].credentials.group_id);
}

TEST_CASE("an upper layer replaces and deletes members of lower layers", "[portable]") {
    const auto [lower, upper, expected] = GENERATE(table<std::string, std::string, Strings>({
        {"copy good d/a.so", "copy bad d/a.so", {"d/a.so=sm_90"}},
        {"copy bad d/e/a.so; copy good d.so", ": > .wh.d", {"d.so=sm_80"}},
        {"copy bad d/a.so", "copy good d/+.so; : > d/.wh..wh..opq", {"d/+.so=sm_80"}},
        {"copy bad d/a.so", "copy good b.so; : > .wh..wh..opq", {"b.so=sm_80"}},
        {"copy bad +.so", "copy good +.so; : > .wh.+.so", {"+.so=sm_80"}},
        {"copy bad d/a.so", "copy good d", {"d=sm_80"}},
        {"copy bad d", "copy good d/a.so", {"d/a.so=sm_80"}},
        {"copy bad d/a.so", "mkdir d", {"d/a.so=sm_90"}},
        {"copy bad d/a.so", "ln -s /e d", {}},
        {"copy bad a.so; ln a.so b.so", "copy good a.so", {"a.so=sm_80", "b.so=sm_90"}},
        {"copy bad a.so; ln a.so b.so", ": > .wh.a.so", {"b.so=sm_90"}},
        {"echo text > a; ln a b.so", ":", {"b.so=unreadable"}},
        {"copy corrupt a.so; : > b.so", ": > .wh.a.so; copy good b.so", {"b.so=sm_80"}},
        {"copy bad usr/lib/a.so; ln -s usr/lib lib", "mkdir lib; : > lib/.wh..wh..opq", {"usr/lib/a.so=sm_90"}},
        {"copy good a.so.1.0; ln -s a.so.1.0 a.so.1", ": > .wh.a.so.1.0", {"a.so.1=unreadable"}},
    }));
    CAPTURE(lower, upper);
    const ImageBuilder image(format_text("add_layer a '{}'; add_layer b '{}'; write_oci", lower, upper));
    CHECK(describe_image_files(image.read_contents()) == expected);
}

TEST_CASE("a layer without directory entries writes through the links of lower layers") {
    const ImageBuilder image(R"sh(
        add_layer a 'copy bad usr/lib/a.so; copy bad usr/lib/b.so; ln -s /usr/lib lib; copy bad file'
        copy good lib/a.so; : > lib/.wh.b.so; copy good file/c.so
        tar cf layer.tar lib/a.so lib/.wh.b.so file/c.so; add_tar layer.tar; write_docker)sh");
    CHECK(describe_image_files(image.read_contents()) == Strings{"file/c.so=sm_80", "usr/lib/a.so=sm_80"});
}

TEST_CASE("whiteouts below a replaced directory delete neither its replacement nor that link's target") {
    const ImageBuilder image(R"sh(
        add_layer a 'copy good d/a.so; copy good e/a.so; copy bad target/a.so'
        mkdir -p b c/d c/e; copy bad b/d; ln -s target b/e; touch c/d/.wh.a.so c/e/.wh.a.so
        tar cf layer.tar -C b d e -C ../c d/.wh.a.so e/.wh.a.so; add_tar layer.tar; write_oci)sh");
    CHECK(describe_image_files(image.read_contents()) == Strings{"d=sm_90", "target/a.so=sm_90"});
}

TEST_CASE("an incomplete or ambiguous image is an error") {
    const auto [script, value] = GENERATE(table<std::string, std::string>({
        {"digests=\"$digests 1234\"; write_oci", "blobs/sha256/1234"},
        {"digests=\"$digests 1234\"; write_docker", "blobs/sha256/1234"},
        {"echo text > image/blobs/sha256/1234; digests=\"$digests 1234\"; write_oci", "blobs/sha256/1234"},
        {"head -c 700 layer.tar > image/blobs/sha256/1234; digests=1234; write_oci", "blobs/sha256/1234"},
        {"write_oci; rm image/index.json", "index.json"},
        {"write_oci; echo '{' > image/index.json", "index.json"},
        {"write_docker; rm image/blobs/sha256/$config", "blobs/sha256/"},
        {R"(add_manifest amd64; write_index $descriptor',{"digest":"sha256:1234"}')", "blobs/sha256/1234"},
        {"add_manifest amd64; first=$descriptor; add_manifest arm64; write_index $first,$descriptor", "linux/arm64"},
        {"write_docker; add_manifest arm64; write_index $descriptor", "linux/arm64"},
        {R"(write_index '{"digest":"sha256:1"}'; cp image/index.json image/blobs/sha256/1)", "256"},
        {"write_docker ../layer.tar%.0s", "../layer.tar"},
        {"add_layer b 'copy corrupt opt/cut.so'; write_oci", "opt/cut.so"},
    }));
    CAPTURE(script);
    const ImageBuilder image("add_layer a 'copy good a.so'; " + script + "; tar czf x.tar.gz -C image .");
    for (const char* input : {"image", "x.tar.gz"})
        expect_exit(image.check_input(input), 2, {value});
}

TEST_CASE("a docker archive may list platforms that were not saved") {
    const ImageBuilder image(R"(add_layer a 'copy good a.so'; write_docker; add_manifest amd64
                                write_index $descriptor',{"digest":"sha256:1234"}')");
    CHECK(describe_image_files(image.read_contents()) == Strings{"a.so=sm_80"});
}

TEST_CASE("a corrupt member of an image can be excluded by its path") {
    const ImageBuilder image("add_layer a 'copy good a.so; copy corrupt testdata/cut.so'; write_oci");
    expect_exit(image.check_input("image", {"--exclude", "testdata/*"}), 0);
}

TEST_CASE("an image inside another input is unknown, because its environment would be ignored") {
    const ImageBuilder image("add_layer a 'copy good a.so'; write_docker; mkdir dist; tar cf dist/x.tar -C image .");
    expect_reason(image.check_input("dist"), 3, "binary.unreadable", {"x.tar/manifest.json"});
}

TEST_CASE("an archive with another kind of manifest.json is not an image") {
    const ImageBuilder image("copy good app/a.so; echo '{}' > app/manifest.json; tar cf x.tar -C app .");
    const InputContents contents = image.read_contents("x.tar");
    CHECK(contents.kind == InputContents::Kind::archive);
    CHECK(describe_image_files(contents) == Strings{"a.so=sm_80"});
}

TEST_CASE("neither a layer nor an uncompressed member is written to TMPDIR") {
    const auto [input, script] = GENERATE(table<std::string, std::string>({
        {"x.tar", "add_layer a 'copy good a.so; truncate -s 5M a.so'; write_docker; tar cf x.tar -C image ."},
        {"x.tar.gz",
         "compress=gzip; add_layer a 'copy good a.so; head -c 3M /dev/urandom > data.txt; sed -i 1itext data.txt';"
         "write_docker; tar czf x.tar.gz -C image ."},
    }));
    const ImageBuilder image(script);
    expect_exit(run_cli({"inspect", image.get_path(input)}, {{"TMPDIR", "/proc"}}), 0, {"a.so"});
}

TEST_CASE("links of a root filesystem resolve inside it, and never on the host") {
    const std::string input = GENERATE("root", "root.tar");
    const ImageBuilder image(R"sh(
        copy bad outside/libhost.so; copy good root/opt/cuda-13/libapp.so.1; mkdir -p root/etc root/usr/lib
        : > root/usr/lib/os-release; ln -s ../usr/lib/os-release root/etc; ln -s /opt/cuda-13 root/opt/cuda
        ln -s ../../opt/cuda/libapp.so.1 root/usr/lib/libapp.so; ln -s "$top/outside/libhost.so" root/usr/lib
        ln -s ../outside root/relative; ln -s "$top/outside" root/absolute; tar cf root.tar -C root .)sh");
    const InputContents contents = image.read_contents(input);
    CHECK(contents.kind == InputContents::Kind::image);
    CHECK(describe_image_files(contents) == Strings{"opt/cuda-13/libapp.so.1=sm_80", "usr/lib/libhost.so=unreadable"});
    CHECK(contents.links.at("opt/cuda") == "/opt/cuda-13");
    expect_warning(image.check_input(input), 0, "binary.unreadable", {"usr/lib/libhost.so"});
}

TEST_CASE("an absolute link is followed out of an ordinary directory, and reported in a staging tree") {
    const ImageBuilder image(R"sh(
        copy bad outside/libhost.so; mkdir -p app/lib empty/opt; copy good stage/opt/app/libapp.so.1
        ln -s /opt/app/libapp.so.1 stage/opt/libapp.so
        for directory in app/lib empty/opt stage/opt; do ln -s "$top/outside" $directory/cuda; done)sh");
    expect_reason(image.check_input("app"), 1, "binary.no_code", {"lib/cuda/libhost.so"});
    expect_exit(image.check_input("empty"), 2);
    expect_reason(image.check_input("stage"), 3, "binary.unreadable", {"opt/cuda"});
    expect_exit(image.check_input("stage", {"--exclude", "opt/cuda"}), 0);
}

} // namespace gpuprobe::test
