#include "base/text.h"

#include <gtest/gtest.h>

#include "base/base64.h"
#include "base/path.h"
#include "base/unicode.h"
#include "base/version.h"

namespace gpunode {
namespace {

using namespace std::string_view_literals;
using Rows = std::vector<std::pair<std::string_view, std::string_view>>;

void expect_rows(std::string (*function)(std::string_view), const Rows& rows) {
  for (const auto& [input, wanted] : rows) EXPECT_EQ(function(input), wanted);
}

TEST(Text, SplitKeepsEmptyPartsAndWordsDropsThem) {
  EXPECT_EQ(split(",a,,b", ','), (Views{"", "a", "", "b"}));
  EXPECT_EQ(words(",a,,b", ","), (Views{"a", "b"}));
  EXPECT_EQ(value_of("PPid:\t1\nPid:\t7\n", "Pid"), "7");
}

TEST(Text, ANumberIsTheWholeTextAndInRange) {
  EXPECT_EQ(to_integer(" -12\n"), -12);
  EXPECT_EQ(to_unsigned("0x10de", 16), 0x10deU);
  for (const char* text : {"", "12a", "1.5", "9223372036854775808"}) EXPECT_FALSE(to_integer(text)) << text;
  EXPECT_FALSE(to_unsigned("-1"));
}

TEST(Text, FilesFromWindowsAreNormalized) {
  expect_rows(normalize_text, {{"\xef\xbb\xbfx\r\ny", "x\ny"},
                               {"\xff\xfex\0\r\0\n\0\xe9\0"sv, "x\né"},
                               {"\xfe\xff\0x\xd8\x3d\xde\x00"sv, "x😀"},
                               {"\xff\xfex\0y"sv, "x"}});
}

TEST(Text, DamagedUtf16KeepsTheTextAroundTheDamage) {
  expect_rows(normalize_text, {{"\xff\xfe", ""}, {"\xff\xfex\0\x3d\xd8\x3d\xd8"sv, "x"}});
  EXPECT_EQ(valid_utf8(normalize_text("\xff\xfex\0\0\xdey\0"sv)), "x\ufffdy");
}

TEST(Text, InvalidUtf8IsReplaced) {
  expect_rows(valid_utf8, {{"größe", "größe"}, {"x\xffy", "x\ufffdy"}, {"x\xe6\x97", "x\ufffd"}});
}

TEST(Text, ShorteningCutsBetweenCharacters) {
  const Views wanted = {"…", "x…", "x…", "x…", "x…", "x😀…", "x😀…", "x😀é…", "x😀éy"};
  for (size_t limit = 0; limit < wanted.size(); ++limit) EXPECT_EQ(shorten("x😀éy", limit), wanted[limit]);
  EXPECT_EQ(shorten("\x80\x80\x80", 2), "\x80\x80…");
}

TEST(Text, WideCharactersTakeTwoColumns) {
  EXPECT_EQ(column_count("größe…"), 6);
  EXPECT_EQ(column_count("日本！😀"), 8);
  EXPECT_EQ(column_count("x\xff\xe6"), 3);
}

TEST(Text, Base64IsDecodedOrRefused) {
  EXPECT_EQ(decode_base64("AP9n\ncHU="), "\0\xffgpu"sv);
  EXPECT_EQ(decode_base64(""), "");
  EXPECT_FALSE(decode_base64("Z3B!"));
}

TEST(Text, PrintableLeavesNothingThatControlsATerminal) {
  expect_rows(printable, {{"größe 日本", "größe 日本"},
                          {"\x1b[2J\n", R"(\x1b[2J\x0a)"},
                          {"\xc2\x9b", R"(\xc2\x9b)"},
                          {"\xe2\x80\xae\xe2\x80\xac", R"(\xe2\x80\xae\xe2\x80\xac)"},
                          {"\xc0\xaf", R"(\xc0\xaf)"},
                          {"\xed\xa0\x80", R"(\xed\xa0\x80)"},
                          {"x\xe6\x97", R"(x\xe6\x97)"}});
  EXPECT_EQ(shorten("日本語", 4), "日…");
}

TEST(Text, AShellWordStaysOneWord) {
  expect_rows(shell_word,
              {{"ml/train-0", "ml/train-0"}, {"", "''"}, {"$(id) x", "'$(id) x'"}, {"it's", R"('it'\''s')"}});
}

TEST(Text, QuantitiesGetAReadableUnit) {
  EXPECT_EQ(format_bytes(512U << 20U), "512 MiB");
  EXPECT_EQ(format_bytes(uint64_t{47000} << 20U), "45.9 GiB");
  EXPECT_EQ(format_duration(-5), "0 s");
  EXPECT_EQ(format_duration(5400), "90 min");
  EXPECT_EQ(format_time(86400), "1970-01-02 00:00:00 UTC");
  EXPECT_EQ(format_time(INT64_MAX), "an unknown time");
}

TEST(Versions, CompareAsNumbers) {
  for (const auto& [older, newer] :
       Rows{{"570.86.15", "570.124.06"}, {"570.124.06", "570.144"}, {"v1.7.9-k3s1", "1.7.16"}})
    EXPECT_LT(Version(older), Version(newer)) << older;
  EXPECT_EQ(Version("2"), Version("2.0.0"));
  EXPECT_FALSE(Version("latest").known());
  EXPECT_EQ(find_driver_version("CUDA 12.4 on x86_64 (550.54.15)."), "550.54.15");
  EXPECT_EQ(cuda_version_text(12040), "12.4");
}

TEST(Paths, CleaningNeverClimbsAboveTheRoot) {
  expect_rows(clean_path, {{"", "/"}, {"//a/./b/", "/a/b"}, {"/a/../../../b", "/b"}});
  EXPECT_EQ(absolute_from("/etc/containerd", "../x.toml"), "/etc/x.toml");
  EXPECT_EQ(join_path("/host/", "/dev"), "/host/dev");
}

TEST(Paths, MatchByWholeComponents) {
  EXPECT_TRUE(is_under("/run/cdi", "/run/"));
  EXPECT_FALSE(is_under("/runtime", "/run"));
  EXPECT_TRUE(matches_glob("/etc/*.toml", "/etc/a.toml"));
  EXPECT_FALSE(matches_glob("/etc/*.toml", "/etc/d/a.toml"));
}

}  // namespace
}  // namespace gpunode
