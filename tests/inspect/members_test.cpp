// Every member of a directory or package is evaluated, excluded by name, or the subject of a reason.
#include "harness/binaries.hpp"
#include "harness/harness.hpp"

#include <random>

#include <unistd.h>

namespace gpuprobe::test {
namespace {

constexpr const char* lfs_pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n";

RunResult check_binary_path(const std::string& path, const Strings& arguments = {}) {
    return run_check(Strings{"--binary", path, "--on", "cc=8.6"} + arguments);
}

void run_archive_script(const TemporaryDirectory& directory, const std::string& script) {
    if (!has_libarchive)
        SKIP("this build has no libarchive");
    get_program_output({"sh", "-ec", "umask 022; cd \"$0\"; " + script, directory.get_path()});
}

void write_libraries(const TemporaryDirectory& directory, const std::string& name, int count,
                     const std::string& content) {
    for (int index = 0; index < count; ++index)
        directory.write_file(format_text("{}/lib{}.so", name, index), content);
}

} // namespace

TEST_CASE("a member that is named as a binary and cannot be read is unknown until it is excluded") {
    const auto [member, script] = GENERATE(table<std::string, std::string>({
        {"libbad.so", "ln -s libgone.so.1 libbad.so"},
        {"libbad.so.1", "ln -s libbad.so.1 libbad.so.1"},
        {"libbad.so", ": > blob; ln -s blob libbad.so"},
        {"libbad.so.1.2", ": > libbad.so.1.2"},
        {"bad.DLL", "cp ../pointer bad.DLL"},
        {"program", "cp ../pointer program"},
        {"bad.whl", "echo '<html>404</html>' > bad.whl"},
        {"bad.tar.gz", "echo text > bad.tar.gz"},
        {"lib64", "ln -s missing lib64"},
        {"bin", "ln -s bin bin"},
        {"libx.a/bad.o", ": > ../bad.o; ar rcS libx.a ../bad.o"},
        {"libx.a/bad.o", "cp ../pointer ../bad.o; ar rcS libx.a ../bad.o"},
        {"libbad.so", "mkfifo libbad.so"},
        {"libbad.so", "cp ../big-endian libbad.so"},
    }));
    const std::string input = GENERATE("app", "app.tar.gz");
    CAPTURE(script, input);
    const TemporaryDirectory directory;
    directory.write_file("pointer", lfs_pointer);
    directory.write_file("big-endian", make_library({{"sm_90"}}).replace(5, 1, "\2"));
    directory.write_file("app/libgood.so", make_library({{"sm_80"}}));
    directory.write_file("old/libgood.so", make_library({{"sm_80"}}));
    run_archive_script(directory, format_text("cd app; {}; tar czf ../app.tar.gz .", script));
    const std::string path = directory.get_path(input);
    const RunResult run = check_binary_path(path);
    expect_exit(run, 3, {member});
    CHECK(run.get_value("/reasons/0/code") == "binary.unreadable");
    expect_exit(check_binary_path(path, {"--allow-partial"}), 3);
    expect_exit(check_binary_path(path, {"--exclude", member}), 0);
    expect_exit(run_cli({"inspect", "--json", "--list", path}), 0, {member, "\"read_error\""});
    const Inspection complete = inspect({directory.get_path("old")});
    for (const Regressions& regressions : {compare(complete, inspect({path})), compare(inspect({path}), complete)}) {
        CHECK(regressions.get_status() == Status::unknown);
        CHECK(regressions.losses.at(0).path == member);
        CHECK(regressions.losses.at(0).code == "binary.unreadable");
    }
}

TEST_CASE("linker scripts, resolvable links, metadata and foreign binaries without device code are not defects") {
    const TemporaryDirectory directory;
    directory.write_file("app/usr/lib/libgood.so.1.0", make_library({{"sm_80"}}));
    directory.write_file("app/usr/lib/libm.so", "/* GNU ld script */\nGROUP ( libm.so.6 )\n");
    directory.write_file("app/usr/lib/libs390.so", make_elf({}).replace(5, 1, "\2"));
    directory.write_file("app/usr/lib/libmac.so", "\xCF\xFA\xED\xFE");
    directory.write_file("app/usr/lib/._libgood.so", "metadata");
    directory.write_file("app/usr/lib/.wh.libold.so", "");
    directory.write_file("app/man/man8/ld.so.8", ".TH ld.so 8");
    directory.write_file("app/ld.so.conf", "");
    directory.write_file("app/README.if-you-look-for-libcblas.so.3", "text");
    directory.write_file("app/empty.tar", std::string(1024, '\0'));
    directory.write_file("app/empty.zip", std::string("PK\5\6").append(18, '\0'));
    directory.write_file("app/mesh.obj", "v 0 0 0");
    directory.write_file("app/weights.bin", lfs_pointer);
    run_archive_script(directory,
                       "cd app; mkdir usr/bin; ln -s usr/bin bin; ln -s . lib64;"
                       "ln -s usr/lib lib; ln -s ../../lib/libgood.so.1 lib/libgood.so; ln -s gone README;"
                       "ln -s libgood.so.1.0 lib/libgood.so.1; ln lib/libgood.so.1.0 libcopy.so; tar cf ../a.tar .");
    for (const char* input : {"app", "a.tar"}) {
        const RunResult run = check_binary_path(directory.get_path(input));
        expect_exit(run, 0);
        CHECK(!run.out.contains("binary.unreadable"));
    }
}

TEST_CASE("a link to a directory resolves in an archive without directory entries") {
    const TemporaryDirectory directory;
    directory.write_file("usr/lib/libgood.so", make_library({{"sm_80"}}));
    run_archive_script(directory, "ln -s usr/lib lib; tar cf a.tar lib usr/lib/libgood.so");
    expect_exit(check_binary_path(directory.get_path("a.tar")), 0);
}

TEST_CASE("a member without kernels that links cudart sets the minimum driver version", "[portable]") {
    const TemporaryDirectory directory;
    for (const char* release : {"old", "new"})
        directory.write_file(format_text("{}/libkernels.so", release), make_library({{"sm_80"}}));
    const std::string program = directory.write_file(
        "new/program", make_elf({{".rodata", "cuMemDiscardAndPrefetchBatchAsync_ptsz cudaErrorCdpVersionMismatch"}}));
    const auto check_driver = [&](const std::string& driver, const Strings& arguments = {}) {
        return run_check(Strings{"--binary", directory.get_path("new"), "--on", "cc=8.6,driver=" + driver} + arguments);
    };
    const RunResult run = check_driver("550");
    expect_exit(run, 1);
    CHECK(run.get_value("/reasons/0/code") == "binary.driver_too_old");
    expect_exit(check_driver("580"), 0);
    expect_exit(check_driver("550", {"--exclude", "program"}), 0);
    expect_exit(check_driver("580", {"--exclude", "libkernels.so"}), 2);
    expect_exit(check_binary_path(program), 2);
    const Inspection without_runtime = inspect({directory.get_path("old")});
    const Inspection with_runtime = inspect({directory.get_path("new")});
    CHECK(compare(without_runtime, with_runtime).losses.at(0).code == "binary.driver_raised");
    CHECK(compare(with_runtime, with_runtime).losses.empty());
    CHECK(compare(with_runtime, without_runtime).losses.empty());
}

TEST_CASE("a member without kernels that imports a shared cudart sets the minimum driver version") {
    skip_unless_installed("cc");
    const TemporaryDirectory directory;
    directory.write_file("app/libkernels.so", make_library({{"sm_80"}}));
    get_program_output({"sh", "-ec",
                        "cd \"$0\"; cc -shared -xc /dev/null -Wl,-soname,libcudart.so.13 -o stub.so;"
                        "cc -shared -Wl,--no-as-needed stub.so -o app/libhost.so",
                        directory.get_path()});
    CHECK(
        run_check({"--binary", directory.get_path("app"), "--on", "cc=8.6,driver=550"}).get_value("/reasons/0/code") ==
        "binary.driver_too_old");
}

TEST_CASE("gpuprobe's own executable is not identified as a static cudart", "[portable]") {
    if (read_file(get_cli_path()).starts_with("#!"))
        SKIP("the CLI is a script that starts an emulator");
    CHECK(inspect({get_cli_path()}).files.at(0).toolkit == 0);
}

TEST_CASE("a link into a dependency of a deb or conda package is a warning, and a missing SONAME target is not") {
    skip_unless_installed("dpkg-deb");
    const std::string name = GENERATE("x.deb", "x.tar.bz2");
    const TemporaryDirectory directory;
    directory.write_file("tree/lib/libgood.so", make_library({{"sm_80"}}));
    directory.write_file("tree/DEBIAN/control",
                         "Package: x\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n");
    directory.write_file("tree/info/index.json", "{}");
    const auto check_with_link = [&](const std::string& link) {
        run_archive_script(directory, format_text("ln -s libx.so.1.0 tree/lib/{}; chmod 755 tree/DEBIAN; {}", link,
                                                  name == "x.deb" ? "dpkg-deb -z1 -b tree x.deb"
                                                                  : "tar cjf x.tar.bz2 -C tree info lib"));
        return check_binary_path(directory.get_path(name));
    };
    const RunResult run = check_with_link("libx.so");
    expect_exit(run, 0);
    CHECK(run.get_value("/warnings/0/code") == "binary.unreadable");
    expect_exit(check_with_link("libx.so.1"), 3);
}

TEST_CASE("a directory or file without read permission is unknown until it is excluded") {
    if (geteuid() == 0)
        SKIP("permissions do not apply to root");
    const std::string member = GENERATE("private", "private/program");
    const TemporaryDirectory directory;
    directory.write_file("libgood.so", make_library({{"sm_80"}}));
    directory.write_file("private/program", make_library({{"sm_90"}}));
    fs::permissions(directory.get_path(member), fs::perms::none);
    CHECK(check_binary_path(directory.get_path()).get_value("/reasons/0/code") == "binary.unreadable");
    expect_exit(check_binary_path(directory.get_path(), {"--exclude", member}), 0);
    fs::permissions(directory.get_path(member), fs::perms::owner_all);
}

TEST_CASE("static libraries with GNU, MSVC and BSD member names are read", "[portable]") {
    using namespace std::string_literals;
    const std::string object = make_elf({{".nv_fatbin", make_fatbin({{"sm_80"}})}}, 62, 1);
    const std::string import_member = make_ar_member("cudart64_13.dll/", "\0\0\xFF\xFF\0\0\x64\x86"s);
    const TemporaryDirectory directory;
    for (const std::string& members :
         {make_ar_member("//", "a-name-that-is-long.o/\n") + make_ar_member("/0", object),
          make_ar_member("//", "objects\\add_values.obj\0"s) + make_ar_member("/0", object) + import_member,
          make_ar_member("#1/8", "name.o\0\0"s + object)}) {
        const RunResult run = run_cli({"inspect", "--json", directory.write_file("x.lib", "!<arch>\n" + members)});
        CHECK(run.get_value("/files/0/images") == R"([{"arch":"sm_80","count":1,"kind":"cubin"}])");
        CHECK(run.get_value("/files/1") == "missing");
    }
}

TEST_CASE("members with the same failure share one reason, whose size does not depend on their number") {
    const TemporaryDirectory directory;
    write_libraries(directory, "app", 1000, make_library({{"sm_90"}}));
    directory.write_file("app/lib500x.so", make_library({{"sm_80"}}));
    directory.write_file("app/libempty.so", "");
    const RunResult run = check_binary_path(directory.get_path("app"));
    expect_exit(run, 1, {"lib0.so", "1000"});
    CHECK(run.get_value("/reasons/0/code") == "binary.no_code");
    CHECK(run.get_value("/reasons/1/code") == "binary.unreadable");
    CHECK(run.get_value("/reasons/2") == "missing");
    CHECK(run.out.size() < 2000);
}

TEST_CASE("a comparison of renamed members takes linear time", "[memory]") {
    const TemporaryDirectory directory;
    write_libraries(directory, "old", 1500, make_library({{"sm_80"}}));
    write_libraries(directory, "new/renamed", 1500, make_library({{"sm_80"}}));
    expect_exit(run_program({"sh", "-c", R"(ulimit -t 15; "$0" inspect --since "$1/old" "$1/new")", get_cli_path(),
                             directory.get_path()}),
                0);
}

TEST_CASE("adding a member never improves a verdict") {
    const Strings contents{make_library({{"sm_80"}}),
                           make_library({{"compute_80"}}),
                           make_library({{"sm_80"}}),
                           make_library({{"sm_90"}}),
                           make_library({{"lto_80"}}),
                           "",
                           lfs_pointer,
                           make_elf({})};
    const std::map<int, int> severity{{0, 0}, {3, 1}, {1, 2}};
    std::mt19937 random(9);
    for (int round = 0; round < 6; ++round) {
        const TemporaryDirectory directory;
        directory.write_file("libfirst.so", contents.front());
        for (int index = 0, previous = 0; index < 5; ++index) {
            directory.write_file(format_text("lib{}-{}.so", random() % 10, index),
                                 contents.at(random() % contents.size()));
            const int current = severity.at(check_binary_path(directory.get_path()).exit_code);
            CHECK(current >= std::exchange(previous, current));
        }
    }
}

TEST_CASE("a member's name cannot start an output line") {
    const TemporaryDirectory directory;
    directory.write_file("old/a\nINJECTED.so", make_library({{"sm_80"}}));
    directory.write_file("new/a\nINJECTED.so", make_library({{"sm_90"}}));
    directory.write_file("new/b\nINJECTED.so", "");
    directory.write_file("cut/c\nINJECTED.so", make_library({{"sm_90"}}).substr(0, 100));
    for (const Strings& arguments : {Strings{"inspect", directory.get_path("new")},
                                     {"inspect", directory.get_path("cut")},
                                     {"inspect", directory.get_path("new"), "--since", directory.get_path("old")},
                                     {"check", "--binary", directory.get_path("new"), "--on", "cc=8.6"}}) {
        const std::string output = run_cli(arguments).get_output();
        CAPTURE(output);
        CHECK(output.contains("INJECTED"));
        for (const std::string_view line : split(output, "\n"))
            CHECK(!line.starts_with("INJECTED"));
    }
}

} // namespace gpuprobe::test
