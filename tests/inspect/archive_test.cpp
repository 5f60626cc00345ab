#include "harness/binaries.hpp"
#include "harness/harness.hpp"

namespace gpuprobe::test {
namespace {

// A tree with two libraries, of which only one has code for Blackwell.
class PackageTree {
public:
    PackageTree() {
        if (!has_libarchive)
            SKIP("this build has no libarchive");
        for (const char* program : {"zip", "zstd", "dpkg-deb"})
            skip_unless_installed(program);
        directory_.write_file("tree/lib/libcore.so", make_elf({{".nv_fatbin", make_fatbin({{"sm_90"}, {"sm_100"}})},
                                                               {".bulk", std::string(3U << 20U, 'x')}}));
        directory_.write_file("tree/lib/libattenti\xC3\xB6n.so", make_library({{"sm_90a"}}));
        directory_.write_file("tree/lib/libhost.so", make_elf({}));
        directory_.write_file("tree/DEBIAN/control",
                              "Package: x\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n");
        fs::create_symlink("libcore.so", directory_.get_path("tree/lib/libcore.so.1"));
    }

    [[nodiscard]] const TemporaryDirectory& get_directory() const { return directory_; }
    [[nodiscard]] std::string create_package(const std::string& name, const std::string& script) const {
        get_program_output({"sh", "-ec", "umask 022; cd \"$1\"; " + script, name, directory_.get_path()},
                           {{"LC_ALL", "C.UTF-8"}});
        return directory_.get_path(name);
    }

private:
    TemporaryDirectory directory_;
};

} // namespace

TEST_CASE("member names and link targets are UTF-8 in every format", "[portable]") {
    const std::string script = GENERATE("tar --format=gnu -cf $0 tree", "tar --format=pax -cf $0 tree",
                                        "zip -qry $0 tree", "zip -qry -Z bzip2 $0 tree");
    CAPTURE(script);
    const PackageTree tree;
    const std::string name = "lib\xE6\x97\xA5.so";
    const std::string package = tree.create_package(
        "x.package", format_text("(cd tree/lib; mv libatt* {0}; ln -s {0} libsoft.so); {1}", name, script));
    expect_exit(run_check({"--binary", package, "--on", "cc=9.0"}), 0);
    expect_exit(run_cli({"inspect", "--list", package}), 0, {name});
}

TEST_CASE("each library of a package is evaluated separately, and a truncated package is an error", "[portable]") {
    const auto [name, script] = GENERATE(
        table<std::string, std::string>({{"tree", ":"},
                                         {"x.whl", "zip -qry $0 tree"},
                                         {"x.tar", "tar cf $0 -b1 tree"},
                                         {"x.tar.gz", "tar czf $0 tree"},
                                         {"x.tar.bz2", "tar cjf $0 tree"},
                                         {"x.tar.xz", "tar cJf $0 tree"},
                                         {"x.conda", "tar --zstd -cf pkg.tar.zst tree; zip -q0 $0 pkg.tar.zst"},
                                         {"x.deb", "chmod 755 tree/DEBIAN; dpkg-deb -z1 -b tree $0"}}));
    CAPTURE(name);
    const PackageTree tree;
    const std::string package = tree.create_package(name, script);
    const Strings command{"check", "--json", "--binary", package, "--on", "cc=10.0"};
    const RunResult run = run_cli(command);
    expect_reason(run, 1, "binary.no_code", {"libattenti\xC3\xB6n.so"});
    CHECK(!run.out.contains("libcore"));
    CHECK(inspect({package}).files.size() == 2);
    expect_exit(run_cli(command + Strings{"--exclude", "libatt*"}), 0);
    expect_exit(run_cli(command + Strings{"--exclude", "libgone*"}), 2, {"libgone*"});
    expect_exit(run_cli(command + Strings{"--exclude", "*"}), 2, {"exclude"});
    if (name == "tree")
        return;
    const std::string content = read_file(package);
    for (const std::size_t size : {content.size() / 2, name == "x.tar" ? content.size() - 1024 : content.size() - 60})
        expect_exit(run_cli({"inspect", tree.get_directory().write_file("cut-" + name, content.substr(0, size))}), 2,
                    {"cut-" + name});
}

TEST_CASE("partial coverage is accepted in named members only", "[portable]") {
    const TemporaryDirectory directory;
    const std::string mixed = make_elf({{".nv_fatbin", make_fatbin({{"sm_80"}}) + make_fatbin({{"sm_90"}})}});
    directory.write_file("lib/libblas.so", mixed);
    directory.write_file("lib/libmine.so", mixed);
    const RunResult run =
        run_check({"--binary", directory.get_path("lib"), "--on", "cc=9.0", "--allow-partial=libblas*"});
    expect_reason(run, 3, "binary.partial", {"libmine.so"});
    expect_warning(run, 3, "binary.partial", {"libblas.so"});
    CHECK(run.get_value("/reasons/1") == "missing");
    expect_exit(
        run_cli({"check", "-f",
                 directory.write_file("n.toml", "binaries = 'lib'\nallow_partial = ['libblas.so', 'libmine.so']"),
                 "--on", "cc=9.0"}),
        0);
}

TEST_CASE("a static library that is thin, or truncated between two members, is an error") {
    const PackageTree tree;
    const std::string content = read_file(tree.create_package(
        "x.a", "for n in a b; do echo \"int $n = 1;\" | gcc -xc -c - -o $n.o; done; ar rcs $0 a.o b.o"));
    expect_exit(run_cli({"inspect", tree.get_directory().get_path("x.a")}), 0);
    expect_exit(
        run_cli({"inspect", tree.get_directory().write_file("cut.a", content.substr(0, content.rfind("b.o/")))}), 2,
        {"cut.a"});
    expect_exit(run_cli({"inspect", tree.create_package("thin.a", "ar rcsT $0 a.o")}), 2, {"thin.a"});
}

TEST_CASE("a static library is one file, with its relocatable code") {
    const PackageTree tree;
    tree.get_directory().write_file("a.o", make_elf({{".nv_fatbin", make_fatbin({{"sm_80"}})}}, 62, 1));
    tree.get_directory().write_file("a-name-that-is-long.o",
                                    make_elf({{"__nv_relfatbin", make_fatbin({{"sm_80"}})}}, 62, 1));
    const std::string archive = tree.create_package("libx.a", "ar rcS $0 *.o");
    CHECK(
        run_cli({"inspect", "--json", "--list", archive}).get_value("/files") ==
        format_text(
            R"([{{"cpu.arch":"x86_64","fatbins":2,"format":"static library","images":[{{"arch":"sm_80","count":2,"kind":"cubin"}}],"os":"linux","path":"{}"}}])",
            archive));
    const std::string content = read_file(archive);
    expect_exit(
        run_cli({"inspect", tree.get_directory().write_file("cut.a", content.substr(0, content.find("a.o/") + 30))}), 2,
        {"cut.a"});
}

TEST_CASE("an empty static library or archive, as the C library ships, is not a defect in a package") {
    const PackageTree tree;
    tree.get_directory().write_file("tree/lib/libdl.a", "!<arch>\n");
    tree.get_directory().write_file("tree/lib/empty.zip", std::string("PK\5\6").append(18, '\0'));
    expect_exit(
        run_cli({"inspect", tree.create_package("a.tar", "tar czf tree/empty.tar.gz -T /dev/null; tar cf $0 tree")}), 0,
        {"libcore.so"});
}

TEST_CASE("a member that is intentionally corrupt can be excluded, and only by name", "[portable]") {
    const TemporaryDirectory directory;
    directory.write_file("app/liba.so", make_library({{"sm_80"}}));
    directory.write_file("app/testdata/cut.so", make_library({{"sm_80"}}).substr(0, 100));
    const Strings arguments{"check", "--binary", directory.get_path("app"), "--on", "cc=8.6"};
    expect_exit(run_cli(arguments), 2, {"cut.so"});
    expect_exit(run_cli(arguments + Strings{"--allow-partial"}), 2);
    expect_exit(run_cli(arguments + Strings{"--exclude", "testdata/*"}), 0);
}

TEST_CASE("corruption inside a package is an error that names the member, and nothing is extracted") {
    const PackageTree tree;
    std::string stored = read_file(tree.create_package("x.zip", "zip -qr0 $0 tree"));
    stored[stored.find("xxxxxxxx") + 100] = 'y';
    expect_exit(run_cli({"inspect", tree.get_directory().write_file("flipped.zip", stored)}), 2,
                {"flipped.zip", "libcore.so"});
    const std::string traversal_archive =
        tree.create_package("traversal.tar.gz", "tar czPf $0 --transform 's|tree|../escaped|' tree");
    expect_exit(run_program({"sh", "-c", R"(cd "$2/tree" && "$0" inspect "$1")", get_cli_path(), traversal_archive,
                             tree.get_directory().get_path()}),
                0);
    CHECK(!fs::exists(tree.get_directory().get_path("escaped")));
    expect_exit(run_cli({"inspect", traversal_archive}, {{"TMPDIR", "/proc"}}), 2, {"TMPDIR"});
}

TEST_CASE("a few bytes that declare a huge window are an error, also under a memory limit", "[memory]") {
    using namespace std::string_view_literals;
    const TemporaryDirectory directory;
    for (const std::string_view frame :
         {"\x28\xB5\x2F\xFD\xB5\0\0\0\0\x08\x5A\0\0\0"sv, "\x28\xB5\x2F\xFD\0\x83\x83\x83\x83\x83\x83\x83"sv})
        expect_exit(run_program({"sh", "-c", R"(ulimit -v 65536; "$0" inspect "$1")", get_cli_path(),
                                 directory.write_file("a.zst", frame)}),
                    2, {"a.zst"});
}

TEST_CASE("archive limits are enforced under memory and CPU time limits", "[memory]") {
    const PackageTree tree;
    const auto inspect_with_limits = [](const std::string& file) {
        return run_program({"sh", "-c", R"(ulimit -v 65536; ulimit -t 20; "$0" inspect "$1")", get_cli_path(), file});
    };
    expect_exit(inspect_with_limits(tree.create_package(
                    "4.tar", "tar cf 1.tar tree; for n in 2 3 4 5; do tar cf $n.tar $((n - 1)).tar; done")),
                0, {"libcore.so"});
    expect_exit(inspect_with_limits(tree.get_directory().get_path("5.tar")), 2, {"5.tar", " 4"});
    expect_exit(inspect_with_limits(tree.create_package("huge.tar", "truncate -s 65G huge; tar cSf $0 huge")), 2,
                {"64 GiB"});
    expect_exit(inspect_with_limits(
                    tree.create_package("big.tar.zst", "truncate -s 300M tree/lib/libcore.so; tar --zstd -cf $0 tree")),
                0, {"libcore.so"});
}

} // namespace gpuprobe::test
