#include "base/documents.h"

#include <gtest/gtest.h>

#include <map>

#include "base/codec.h"
#include "base/format.h"
#include "base/id64.h"
#include "support/scratch_root.h"

namespace gpunode {
namespace {

using Parser = Result<Tree> (*)(std::string_view);
using Documents = std::vector<std::pair<Parser, std::string>>;

std::string as_json(const Result<Tree>& tree) {
  return tree ? to_json(*tree, JsonStyle::one_line) : tree.error().message;
}

std::string repeat(std::string_view text, size_t times) {
  std::string out;
  while (times-- > 0) out += text;
  return out;
}

std::string as_utf16(std::string_view ascii) {
  std::string out = "\xff\xfe";
  for (const char letter : ascii) out += {letter, '\0'};
  return out;
}

TEST(Documents, ReadTheSameHoweverTheyWereSaved) {
  for (const auto& [parse, text] : Documents{{parse_json, "{\"a\": [1, true],\n\"b\": {\"c\": \"1\"}}\n"},
                                             {parse_yaml, "a: [1, true]\nb:\n  c: '1'\n"},
                                             {parse_toml, "a = [1, true]\n[b]\nc = '1'\n"}}) {
    const std::string crlf = replace_all(text, "\n", "\r\n");
    for (const std::string& saved : {text, crlf, "\xef\xbb\xbf" + text, as_utf16(crlf)})
      EXPECT_EQ(as_json(parse(saved)), R"({"a":[1,true],"b":{"c":"1"}})") << text;
  }
}

TEST(Documents, AnErrorNamesItsPlaceAndQuotesNoSecret) {
  for (const auto& [parse, text] : Documents{{parse_json, "{\n\"password\": \"hunter2"},
                                             {parse_json, "{\n\"password\": hunter2}"},
                                             {parse_json, "{\n\"password\": \"a - hunter2\\q\"}"},
                                             {parse_json, "{\n\"pin\": 77777e999}"},
                                             {parse_yaml, "a: 1\npassword: hunter2: x"},
                                             {parse_yaml, "a: 1\npassword: *hunter2"},
                                             {parse_yaml, "a: 1\npassword: hunter2\xff"},
                                             {parse_toml, "a = 1\npassword = hunter2"},
                                             {parse_toml, "a = 1\npassword = \"hunter2"},
                                             {parse_toml, "a = 1\npin = 7777777777777777777777"},
                                             {parse_toml, "a = 1\npin = 77777e999"},
                                             {parse_toml, "a = 1\né = 2"},
                                             {parse_toml, "hunter2 = 1\nhunter2 = 2"}}) {
    const std::string message = message_of(parse(text));
    EXPECT_TRUE(message.starts_with("line 2, column ")) << text << " gave " << message;
    EXPECT_FALSE(contains(message, "hunter") || contains(message, "7777")) << message;
  }
}

TEST(Documents, DeepNestingIsRefused) {
  const std::string nested = repeat("[", 20000) + repeat("]", 20000);
  for (const auto& [parse, text] : Documents{{parse_json, nested},
                                             {parse_yaml, nested},
                                             {parse_yaml, repeat("- ", 20000)},
                                             {parse_toml, "a = " + nested},
                                             {parse_toml, repeat("a.", 500) + "a = 1"},
                                             {parse_toml, "[" + repeat("a.", 20000) + "a]"}})
    EXPECT_FALSE(parse(text)) << text.substr(0, 10);
}

TEST(Yaml, AliasesCannotMultiplyWithoutBound) {
  std::string wide = "a0: &a0 " + std::string(1000, 'x') + "\n";
  std::string deep = "a0: &a0 x\n";
  for (int level = 1; level < 200; ++level) {
    wide += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}]\n", level, level - 1);
    deep += fmt::format("a{0}: &a{0} [*a{1}]\n", level, level - 1);
  }
  EXPECT_TRUE(contains(message_of(parse_yaml(wide)), "expands"));
  EXPECT_TRUE(contains(message_of(parse_yaml(deep)), "nested"));
}

TEST(Yaml, MergesAnchoredMaps) {
  EXPECT_EQ(as_json(parse_yaml("a: &x {b: ~}\nc: {<<: *x, d: 0.5.0}")),
            R"({"a":{"b":null},"c":{"b":null,"d":"0.5.0"}})");
}

TEST(Yaml, OwnKeysAndEarlierSourcesWinAMerge) {
  const auto merged = [](const std::string& map) {
    return as_json(parse_yaml("a: &a {x: 1}\nb: &b {x: 2, y: 2}\nc: " + map).value()["c"]);
  };
  EXPECT_EQ(merged("{x: 0, <<: *b}"), R"({"y":2,"x":0})");
  EXPECT_EQ(merged("{<<: *b, x: 0}"), R"({"y":2,"x":0})");
  EXPECT_EQ(merged("{<<: [*a, *b]}"), R"({"x":1,"y":2})");
  EXPECT_EQ(merged("{'<<': *a}"), R"({"<<":{"x":1}})");
}

TEST(Documents, TheLastOfARepeatedKeyCountsEverywhere) {
  Tree tree = parse_json(R"({"a": 1, "a": 2})").value();
  EXPECT_EQ(tree["a"].integer(), 2);
  EXPECT_EQ(tree.at("a").integer(), 2);
  EXPECT_EQ(as_json(tree), R"({"a":2})");
}

TEST(Json, IndentedOutputIsAscii) { EXPECT_EQ(to_json("\x1b é\xff"), R"("\u001b \u00e9\ufffd")"); }

struct Sample {
  uint8_t small = 7;
  std::optional<int64_t> maybe;
  std::map<std::string, Strings> lists;
  Fact<int> fact;
  GPUNODE_FIELDS(small, maybe, lists, fact)
};

std::string recode(std::string_view json) {
  Sample sample;
  const Result<void> decoded = decode(parse_json(json).value(), sample);
  return decoded ? as_json(encode(sample)) : decoded.error().message;
}

TEST(Codec, KeepsAllThreeStatesOfAFact) {
  for (const std::string fact : {"0", "null", R"({"unreadable":"denied"})"}) {
    const std::string json = R"({"small":255,"maybe":-1,"lists":{"a":["b"]},"fact":)" + fact + "}";
    EXPECT_EQ(recode(json), json);
  }
}

TEST(Codec, AFormatCanGainFields) {
  EXPECT_EQ(recode(R"({"newer":1})"),
            R"({"small":7,"maybe":null,"lists":{},"fact":{"unreadable":"not collected"}})");
}

enum class Colour : uint8_t { red, dark_green };
constexpr auto names_of(Colour /*colour*/) { return std::to_array<std::string_view>({"red", "dark-green"}); }

struct Scalars {
  Colour colour = Colour::red;
  double ratio = 0;
  Id64 guid;
  GPUNODE_FIELDS(colour, ratio, guid)
};

TEST(Codec, KeepsEnumsFractionsAndAllBitsOfAnId) {
  const std::string json = R"({"colour":"dark-green","ratio":0.25,"guid":"0xfedcba9876543211"})";
  Scalars scalars;
  ASSERT_TRUE(decode(parse_json(json).value(), scalars));
  EXPECT_EQ(scalars.colour, Colour::dark_green);
  EXPECT_EQ(scalars.guid.bits, 0xfedcba9876543211U);
  EXPECT_EQ(as_json(encode(scalars)), json);
  EXPECT_FALSE(decode(parse_json(R"({"colour":"blue"})").value(), scalars));
}

template <class T>
concept Dereferences = requires(const Fact<T>& fact) {
  *fact;
};
static_assert(Dereferences<Strings> && !Dereferences<unsigned> && !Dereferences<bool>);

TEST(Codec, AMismatchNamesItsPlace) {
  EXPECT_EQ(recode("[]"), "at /: expected an object");
  EXPECT_EQ(recode(R"({"small":256})"), "at /small: expected a whole number in range");
  EXPECT_EQ(recode(R"({"lists":{"a":["b",1]}})"), "at /lists/a/1: expected text");
}

}  // namespace
}  // namespace gpunode
