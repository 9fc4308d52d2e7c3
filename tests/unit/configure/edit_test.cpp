#include <gtest/gtest.h>

#include "configure/diff.h"
#include "configure/settings.h"

namespace gpunode {
namespace {

struct Case {
  const char* before;
  Change change;
  const char* after;
};

void expect_edits(Syntax syntax, const std::vector<Case>& cases) {
  for (const auto& [before, change, after] : cases)
    EXPECT_EQ(edit_text(before, syntax, {change}).value_or("refused"), after) << before;
}

TEST(EditText, FollowsTheStyleOfToml) {
  expect_edits(
      Syntax::toml,
      {
          {"a = \"\xc3\xa9\" # c\n", {{"a"}, "2"}, "a = 2 # c\n"},
          {"[t]\n\ta = [\n1, # ]\n]\n", {{"t", "b"}, "2"}, "[t]\n\ta = [\n1, # ]\n]\n\tb = 2\n"},
          {"t = {}\n", {{"t", "u", "b"}, "2"}, "t = { u = { b = 2 } }\n"},
          {"t = { u.a = 1 }\n", {{"t", "u", "b"}, "2"}, "t = { u.a = 1, u.b = 2 }\n"},
          {"t.u.a = 1\n[z]\n", {{"t", "b"}, "2"}, "t.u.a = 1\nt.b = 2\n[z]\n"},
          {"['x.y'.a]\nk = 1\n", {{"x.y", "b", "k"}, R"("v")"}, "['x.y'.a]\nk = 1\n['x.y'.b]\nk = 'v'\n"},
          {"t = { a = 1, b = 2 }\n", {{"t", "a"}, std::nullopt}, "t = { b = 2 }\n"},
          {"a = 1 # mine\n", {{"a"}, std::nullopt}, " # mine\n"},
          {"[t]\na = 1\n", {{"t"}, std::nullopt}, "refused"},
          {"[[t]]\na = 1\n", {{"t", "a"}, "2"}, "refused"},
      });
}

TEST(EditText, StaysOutOfATemplatesConditions) {
  expect_edits(Syntax::toml_template, {
                                          {"[t]\na = {{ .A }}\n{{ if .B }}\nb = 1\n{{ end }}\n",
                                           {{"t", "c"}, "2"},
                                           "[t]\na = {{ .A }}\nc = 2\n{{ if .B }}\nb = 1\n{{ end }}\n"},
                                          {"{{ if .B }}\n[t.a]\nb = 1\n{{ end }}\n",
                                           {{"t", "c", "d"}, "2"},
                                           "{{ if .B }}\n[t.a]\nb = 1\n{{ end }}\n\n[t.c]\nd = 2\n"},
                                      });
}

TEST(EditText, FollowsTheStyleOfJson) {
  expect_edits(
      Syntax::json,
      {
          {"", {{"a"}, "1"}, "{\n  \"a\": 1\n}\n"},
          {R"({"n": 1e400})", {{"a"}, "1"}, "refused"},
          {R"({"n": 1.50, "s": "\"}"})", {{"a", "b"}, "1"}, R"({"n": 1.50, "s": "\"}", "a": {"b": 1}})"},
          {R"({"a": null})", {{"a", "b"}, "1"}, R"({"a": {"b": 1}})"},
          {R"({"a": 1, "a": 2})", {{"a"}, "3"}, R"({"a": 1, "a": 3})"},
          {R"({"a": 1, "b": 2})", {{"a"}, std::nullopt}, R"({"b": 2})"},
      });
}

TEST(UnifiedDiff, HasAHunkForEachChange) {
  EXPECT_EQ(unified_diff({"/f", "[t]\na\nb\nc", "[t]\nx\nb\nc\nd\n"}),
            "--- /f\n+++ /f\n@@ -2,1 +2,1 @@ [t]\n-a\n+x\n@@ -4,1 +4,2 @@ [t]\n-c\n"
            "\\ No newline at end of file\n+c\n+d\n");
  EXPECT_EQ(unified_diff({"/f", "a\n", std::nullopt}), "--- /f\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-a\n");
}

}  // namespace
}  // namespace gpunode
