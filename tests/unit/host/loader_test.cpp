#include "host/loader.h"

#include <gtest/gtest.h>

#include "base/format.h"
#include "support/binary_files.h"
#include "support/scratch_root.h"

namespace gpunode {
namespace {

constexpr const char* kCuda = "libcuda.so.1";

Result<Elf> parse(std::string_view file) {
  return parse_elf(
      [&](uint64_t at, size_t size) { return std::string(file.substr(std::min(at, file.size()), size)); });
}

TEST(ElfFile, ARealProgramNamesItsLoaderAndLibraries) {
  const Elf shell = read_elf(Host::open("/").value(), "/bin/sh").value();
  EXPECT_TRUE(contains(shell.interpreter, "/ld-linux"));
  EXPECT_TRUE(has(shell.needed, "libc.so.6"));
}

TEST(ElfFile, EveryTruncationIsAnError) {
  const std::string file = make_library(kCuda);
  EXPECT_EQ(parse(file).value().soname, kCuda);
  for (size_t size = 0; size < file.size(); ++size) EXPECT_FALSE(parse(file.substr(0, size))) << size;
}

TEST(LoaderCache, EveryTruncationIsAnError) {
  const std::string file = make_ld_cache({{kCuda, "/a/libcuda.so.1"}});
  EXPECT_EQ(parse_ld_cache(file).value().at(0).path, "/a/libcuda.so.1");
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_FALSE(parse_ld_cache(file.substr(0, size))) << size;
}

TEST(LoaderCache, ReadsEachFormatThatLdconfigWrites) {
  for (const char* format : {"old", "compat", "new"}) {
    const ScratchRoot root;
    root.write("/etc/ld.so.conf", "/first\n/second\n");
    for (const char* path : {"/first/libcuda.so.1", "/second/libcuda.so.1"})
      root.write(path, make_library(kCuda));
    root.write("/first/libother.so.1", make_library("libother.so.1"));
    const std::string command = fmt::format("/sbin/ldconfig -i -r {} -c {}", shell_word(root.real()), format);
    // NOLINTNEXTLINE(cert-env33-c, concurrency-mt-unsafe, bugprone-command-processor): a fixed command
    ASSERT_EQ(std::system(command.c_str()), 0);
    const LdCache cache = read_ld_cache(Host::open(root.real()).value()).value();
    Strings paths;
    for (const CachedLibrary& library : cache) paths.push_back(library.path);
    EXPECT_EQ(paths, (Strings{"/first/libcuda.so.1", "/second/libcuda.so.1"})) << format;
  }
}

struct LoaderTest : testing::Test {
  LoaderTest() {
    for (const std::string directory : {"/preload", "/app/lib", "/env", "/cached", "/usr/lib"})
      root.write(directory + "/" + kCuda, make_library(kCuda));
    root.write("/etc/ld.so.cache", make_ld_cache({{kCuda, "/cached/libcuda.so.1"}}));
  }

  // What found each library, as the winner is deleted again and again.
  [[nodiscard]] Strings search_order(const ElfPlan& program) const {
    root.write("/app/run", make_elf(program));
    const Loader loader(host, {{"LD_PRELOAD", "/preload/libcuda.so.1"}, {"LD_LIBRARY_PATH", "/none:/env"}},
                        "/app/run");
    Strings order;
    while (const Result<LoadedLibrary> library = loader.find(kCuda)) {
      order.push_back(library->found_by);
      if (!std::filesystem::remove(root.real(library->path))) break;
    }
    return order;
  }
  [[nodiscard]] Result<LoadedLibrary> find() const {
    return Loader(host, {{"LD_LIBRARY_PATH", "/env"}}).find(kCuda);
  }

  ScratchRoot root;
  Host host = Host::open(root.real()).value();
};

TEST_F(LoaderTest, RpathComesBeforeTheEnvironment) {
  EXPECT_EQ(search_order({.dynamic = {{DT_RPATH, "$ORIGIN/lib"}}}),
            (Strings{"LD_PRELOAD", "RPATH", "LD_LIBRARY_PATH", "ld.so.cache", "default directories"}));
}

TEST_F(LoaderTest, RunpathComesAfterTheEnvironmentAndCancelsRpath) {
  EXPECT_EQ(search_order({.dynamic = {{DT_RPATH, "/cached"}, {DT_RUNPATH, "${ORIGIN}/lib"}}}),
            (Strings{"LD_PRELOAD", "LD_LIBRARY_PATH", "RUNPATH", "ld.so.cache", "default directories"}));
}

TEST_F(LoaderTest, MuslHasNoCache) {
  EXPECT_EQ(search_order({.interpreter = "/lib/ld-musl-x86_64.so.1"}),
            (Strings{"LD_PRELOAD", "LD_LIBRARY_PATH", "default directories"}));
}

TEST_F(LoaderTest, PassesOverAnotherProcessorAndStopsAtDamage) {
  root.write("/env/libcuda.so.1", make_elf({.machine = EM_386}));
  EXPECT_EQ(find().value().path, "/cached/libcuda.so.1");
  root.write("/env/libcuda.so.1", "");
  EXPECT_EQ(find().value().damage, "not an ELF file");
}

TEST_F(LoaderTest, ADamagedCacheMattersOnlyWhenTheSearchReachesIt) {
  root.write("/etc/ld.so.cache", "damaged");
  EXPECT_EQ(find().value().path, "/env/libcuda.so.1");
  std::filesystem::remove(root.real("/env/libcuda.so.1"));
  EXPECT_EQ(message_of(find()), "/etc/ld.so.cache: not a glibc loader cache");
}

TEST(LdSoConf, FollowsIncludesInOrderAndOnlyOnce) {
  const ScratchRoot root;
  root.write("/etc/ld.so.conf", "/first # a comment\ninclude more/*.conf\n/last/\nrelative\n");
  root.write("/etc/more/a.conf", "/included\r\ninclude /etc/ld.so.conf\n/first\n");
  root.write("/etc/ld.so.conf.d/unused.conf", "/never-included\n");
  EXPECT_EQ(read_ld_so_conf(Host::open(root.real()).value()).directories,
            (Strings{"/first", "/included", "/last"}));
}

}  // namespace
}  // namespace gpunode
