#include <gtest/gtest.h>

#include <filesystem>

#include "base/documents.h"
#include "host/write.h"
#include "inject/hook/cache_file.h"
#include "inject/hook/cuda_compat.h"
#include "inject/shim/requirements.h"

namespace gpunode {
namespace {

namespace fs = std::filesystem;

TEST(CacheFile, ComparesDigitsAsNumbers) {
  EXPECT_GT(compare_library_names("libcudart.so.12", "libcudart.so.9"), 0);
  EXPECT_GT(compare_library_names("libcuda.so.1", "libcuda.so"), 0);
  EXPECT_LT(compare_library_names("libcudart.so", "libcuda2.so"), 0);
  EXPECT_EQ(compare_library_names("liba.so.01", "liba.so.1"), 0);
}

TEST(CacheFile, OverridingSparesOtherProcessorsAndSurvivesWriting) {
  const CacheEntry for_32_bits{.name = "libcuda.so.1", .path = "/lib32/libcuda.so.1", .flags = 3};
  const CacheEntry driver{.name = "libcuda.so.1", .path = "/driver/libcuda.so.1"};
  CacheFile cache{.entries = {{.name = "libcuda.so.1", .path = "/stubs/libcuda.so.1"}, for_32_bits},
                  .hwcaps_directories = {"x86-64-v3"}};
  add_overriding(cache, {driver});
  const CacheFile again = parse_cache_file(serialize(cache)).value();
  EXPECT_EQ(again.entries, (std::vector{driver, for_32_bits}));
  EXPECT_EQ(again.hwcaps_directories, cache.hwcaps_directories);
}

TEST(CacheFile, RefusesEveryTruncation) {
  const std::string bytes = serialize({.entries = {{.name = "a.1", .path = "/b/a.11"}}});
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(parse_cache_file(bytes.substr(0, size))) << size;
}

TEST(CudaCompat, NoteListsTheBranchesThatItRunsOn) {
  const std::string note = std::string(12, '\1') + "NVIDIA Corporation" + std::string(2, '\0') +
                           R"({"Format": 1, "Driver": [535, 570, 590]})" + std::string(3, '\0');
  EXPECT_TRUE(compat_serves("590.44.01", note, "535.54.03"));
  EXPECT_TRUE(compat_serves("590.44.01", note, "590.9.01"));
  EXPECT_FALSE(compat_serves("590.44.01", note, "560.35.03"));
  EXPECT_FALSE(compat_serves("590.44.01", note, "590.48.01"));
  EXPECT_FALSE(compat_serves("590.44.01", "", ""));
}

TEST(Requirements, SpaceIsOrAndCommaIsAnd) {
  const GpuPlatform platform{.cuda = "12.2", .driver = "535.54.03", .arch = "8.6", .brand = "tesla"};
  for (const char* met : {"", "cuda>=12.2", "cuda>=12.10 brand=tesla,driver>=535,driver<536", "arch!=7.5"})
    EXPECT_EQ(meets(platform, met).value(), true) << met;
  for (const char* unmet : {"cuda>=12.10", "cuda>12.2", "cuda>=13 brand=tesla,driver>=550", "brand!=tesla"})
    EXPECT_EQ(meets(platform, unmet).value(), false) << unmet;
  for (const char* unreadable : {"cuda", "cuda>=", "cuda=>12", "cuda>=x", "colour=red"})
    EXPECT_FALSE(meets(platform, unreadable).has_value()) << unreadable;
}

TEST(Yaml, TextStaysText) {
  const Tree tree = Tree::object({{"name", "0"}, {"no", Strings{"true", "a: b\n- \"c\" é"}}, {"count", 3}});
  EXPECT_EQ(to_json(parse_yaml(to_yaml(tree)).value()), to_json(tree));
}

TEST(JsonEdits, NameAPlaceOfTheWrongType) {
  const std::vector<ListEdit> edits = {{.keys = {"a", "b"}, .appended = {Tree(1)}}};
  EXPECT_EQ(edit_json_lists(R"({"a": null})", edits).value(), R"({"a":{"b":[1]}})");
  EXPECT_EQ(edit_json_lists(R"({"a": {"b": 1}})", edits).error().message, "a.b is not a list");
  EXPECT_FALSE(edit_json_lists(R"({"a": []})", edits));
}

class RootedWrite : public testing::TestWithParam<Host::Resolver> {};

TEST_P(RootedWrite, OutwardLinksLeadInside) {
  const fs::path top = fs::path(testing::TempDir()) / ("gpunode-rooted-" + std::to_string(::getpid()));
  fs::create_directories(top / "root");
  fs::create_directories(top / "outside");
  fs::create_symlink(top / "outside", top / "root/etc");
  fs::create_symlink("../outside", top / "root/usr");
  fs::create_symlink("loop", top / "root/loop");
  const Host root = Host::open(top / "root", GetParam()).value();

  EXPECT_TRUE(replace_file(root, "/etc/a/file", "text"));
  EXPECT_TRUE(replace_link(root, "/usr/link", "first"));
  EXPECT_TRUE(replace_link(root, "/usr/link", "second"));
  EXPECT_EQ(replace_file(root, "/loop/file", "").error().code, ELOOP);

  EXPECT_TRUE(fs::is_empty(top / "outside"));
  EXPECT_EQ(root.read("/etc/a/file").value(), "text");
  EXPECT_EQ(fs::read_symlink(top / "root/outside/link"), "second");
  fs::remove_all(top);
}

INSTANTIATE_TEST_SUITE_P(BothResolvers, RootedWrite,
                         testing::Values(Host::Resolver::openat2, Host::Resolver::walk));

}  // namespace
}  // namespace gpunode
