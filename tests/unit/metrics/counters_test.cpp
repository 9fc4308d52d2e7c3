#include "metrics/counters.h"

#include <gmock/gmock.h>

#include "metrics/nvml_sources.h"

namespace gpunode {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Strings rows_of(std::string_view text) {
  const Result<Counters> counters = parse_counters(text, "f.csv");
  if (!counters) return {counters.error().message};
  Strings rows = counters->warnings;
  for (const Counter& counter : counters->rows)
    rows.push_back(counter.name + "|" + counter.type + "|" + counter.help);
  return rows;
}

TEST(Counters, ReadsAFileAsPeopleSaveIt) {
  for (const char* text : {
           "DCGM_FI_DEV_GPU_TEMP, gauge, Heat, in C",
           "\xef\xbb\xbf# note\r\n,,\r\n  \r\nDCGM_FI_DEV_GPU_TEMP ,\tGauge,\"Heat, in C\"\r\n",
           "Field;Type;Help\r\"# a, b\";;\r\"DCGM_FI_DEV_GPU_TEMP\";\"gauge\";\"Heat, in C\";;\r",
           "  # indented\nDCGM_FI_DEV_GPU_TEMP\tgauge\tHeat, in C\n",
           "DCGM_FI_DEV_GPU_TEMP\t, gauge, \"Heat,\nin C\"\n",
       })
    EXPECT_THAT(rows_of(text), ElementsAre("DCGM_FI_DEV_GPU_TEMP|gauge|Heat, in C")) << text;
}

TEST(Counters, NamesTheLineAndTheCause) {
  EXPECT_THAT(rows_of("\n\nDCGM_FI_DEV_GPU_TEMP"),
              ElementsAre(HasSubstr("f.csv: line 3: 'DCGM_FI_DEV_GPU_TEMP' has no type")));
  EXPECT_THAT(rows_of("DCGM_FI_DEV_GPU_TEMP, guage, x"),
              ElementsAre(HasSubstr("line 1: 'guage' is not a type")));
  EXPECT_THAT(rows_of("DCGM_FI_DEV_HEAT, gauge, x"), ElementsAre(HasSubstr("is not a DCGM field")));
  EXPECT_THAT(rows_of("dcgm_gpu_temp, gauge, \"x\ndcgm_fb_used, gauge, \"y"),
              ElementsAre(HasSubstr("line 1: the quote")));
  EXPECT_THAT(rows_of("# nothing\n"), ElementsAre(HasSubstr("names no field")));
}

TEST(Counters, LeavesOutWhatWouldBreakTheFormat) {
  EXPECT_THAT(rows_of("dcgm_fb_used, summary, a\ndcgm_fb_used, gauge, b\nDCGM_FI_DEV_NAME, gauge, c"),
              ElementsAre(HasSubstr("line 2: dcgm_fb_used is left out"), HasSubstr("it is text"),
                          "dcgm_fb_used|untyped|a"));
}

TEST(Fields, EveryRowHasASourceAndNamesOfItsOwn) {
  for (const Field& field : all_fields()) {
    EXPECT_EQ(field.kind == FieldKind::direct, is_nvml_source(field.source)) << field.name;
    EXPECT_TRUE(field.source != "field" || field.nvml_field) << field.name;
    EXPECT_EQ(field.default_type.empty(), field.help.empty()) << field.name;
    EXPECT_EQ(find_field(field.name), &field) << field.name;
    for (const std::string_view alias : words(field.aliases, ","))
      EXPECT_EQ(find_field(alias), &field) << alias;
  }
}

TEST(Fields, ConvertToDcgmsUnits) {
  EXPECT_EQ(convert(*find_field("DCGM_FI_DEV_BOARD_POWER_WATTS"), uint64_t{30'982}), "30.982000");
  EXPECT_EQ(convert(*find_field("DCGM_FI_DEV_FB_USED"), uint64_t{3'145'727}), "2");
  EXPECT_EQ(convert(*find_field("DCGM_FI_DEV_POWER_VIOLATION"), uint64_t{9'007'199'254'740'993}),
            "9007199254740993");
  EXPECT_EQ(convert(*find_field("DCGM_FI_DEV_GPU_TEMP"), uint64_t{201}), "");
  EXPECT_EQ(convert(*find_field("DCGM_FI_PROF_SM_ACTIVE"), std::numeric_limits<double>::quiet_NaN()), "");
}

}  // namespace
}  // namespace gpunode
