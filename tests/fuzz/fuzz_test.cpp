#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "base/documents.h"
#include "base/file.h"
#include "mutator.h"
#include "targets.h"

namespace gpunode {
namespace {

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread
  return value != nullptr ? value : "";
}

using Fuzz = testing::TestWithParam<FuzzTarget>;

TEST_P(Fuzz, DamagedInputIsReadOrRefused) {
  const FuzzTarget& target = GetParam();
  ASSERT_FALSE(target.seeds.empty());
  for (const std::string& seed : target.seeds)
    ASSERT_EQ(target.run(seed), Outcome::accepted) << printable(seed);

  Mutator mutator(to_unsigned(setting("FUZZ_SEED")).value_or(1));
  const size_t runs = target.runs * to_unsigned(setting("FUZZ_SCALE")).value_or(1);
  const std::string keep(setting("FUZZ_KEEP"));
  size_t accepted = 0;
  for (size_t run = 0; run < runs; ++run) {
    const std::string& seed = target.seeds[mutator.below(target.seeds.size())];
    const std::string input =
        target.mutate_values ? to_json(mutator.mutate_values(parse_json(seed).value()), JsonStyle::one_line)
                             : mutator.mutate_bytes(seed);
    ASSERT_TRUE(keep.empty() || write_atomically(keep, input));
    const Outcome outcome = target.run(input);
    ASSERT_NE(outcome, Outcome::broke_its_promise) << printable(shorten(input, 2000));
    accepted += outcome == Outcome::accepted ? 1 : 0;
  }
  EXPECT_GT(accepted, 0U) << "no input got past the first check";
  std::cout << target.name << ": " << runs << " inputs, " << accepted << " accepted\n";
}

INSTANTIATE_TEST_SUITE_P(Parsers, Fuzz, testing::ValuesIn(fuzz_targets()),
                         [](const auto& row) { return row.param.name; });
INSTANTIATE_TEST_SUITE_P(Network, Fuzz, testing::ValuesIn(network_fuzz_targets()),
                         [](const auto& row) { return row.param.name; });
INSTANTIATE_TEST_SUITE_P(Captures, Fuzz, testing::ValuesIn(capture_fuzz_targets()),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace gpunode
