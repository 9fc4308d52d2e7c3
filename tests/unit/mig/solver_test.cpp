#include "mig/solver.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "mig/layout.h"
#include "mig/profile_names.h"

namespace gpunode {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Places = std::vector<MigPlace>;

MigProfile profile_with(const char* name, unsigned id, unsigned most, unsigned size,
                        std::vector<unsigned> starts) {
  const unsigned slices = MigDeviceName::parse(name).value_or(MigDeviceName()).slices;
  return {name, id, slices, most, size, std::move(starts), {{"slices.gi", slices}}};
}

MigGpu a100(const Places& places = {}) {
  MigGpu gpu{
      .enabled = true,
      .profiles = {profile_with("1g.5gb", 19, 7, 1, {0, 1, 2, 3, 4, 5, 6}),
                   profile_with("1g.5gb+me", 20, 1, 1, {0, 1, 2, 3, 4, 5, 6}),
                   profile_with("1g.10gb", 15, 4, 2, {0, 2, 4, 6}),
                   profile_with("2g.10gb", 14, 3, 2, {0, 2, 4}), profile_with("3g.20gb", 9, 2, 4, {0, 4}),
                   profile_with("4g.20gb", 5, 1, 4, {0}), profile_with("7g.40gb", 0, 1, 8, {0})}};
  for (const MigPlace& place : places)
    gpu.instances.push_back(
        {.place = place, .devices = {{.slices = gpu.find_profile(place.profile_id)->slices}}});
  return gpu;
}

// Walks the memory slices from the first, and so shares no method with the solver.
void add_partitions(const MigGpu& gpu, unsigned slice, unsigned compute, Places& chosen,
                    std::vector<Places>& all) {
  if (slice == 8) return all.push_back(chosen);
  add_partitions(gpu, slice + 1, compute, chosen, all);
  for (const MigProfile& profile : gpu.profiles) {
    if (std::ranges::count(profile.starts, slice) == 0 || compute + profile.slices > 7 ||
        std::ranges::count(chosen, profile.id, &MigPlace::profile_id) == profile.most)
      continue;
    chosen.push_back({profile.id, slice});
    add_partitions(gpu, slice + profile.size, compute + profile.slices, chosen, all);
    chosen.pop_back();
  }
}

std::ptrdiff_t count_common(const Places& some, const Places& others) {
  return std::ranges::count_if(some,
                               [&](const MigPlace& one) { return std::ranges::count(others, one) > 0; });
}

Places places_after(Places places, const MigEdit& edit) {
  for (const MigPlace& place : edit.destroy) std::erase(places, place);
  for (const NewInstance& instance : edit.create) places.push_back(instance.place);
  std::ranges::sort(places, {}, &MigPlace::start);
  return places;
}

TEST(MigSolver, AgreesWithBruteForceOnRandomLayouts) {
  const MigGpu empty = a100();
  std::vector<Places> partitions;
  Places chosen;
  add_partitions(empty, 0, 0, chosen, partitions);
  std::map<MigCounts, std::vector<Places>> by_counts;
  for (const Places& places : partitions) by_counts[count_mig_devices(a100(places))].push_back(places);

  std::mt19937 random(19);  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed): repeatable
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    const Places& before = partitions[random() % partitions.size()];
    Places busy;
    std::ranges::copy_if(before, std::back_inserter(busy),
                         [&](const MigPlace& /*place*/) { return random() % 3 == 0; });
    MigCounts wanted = count_mig_devices(a100(partitions[random() % partitions.size()]));
    if (round % 2 == 0) ++wanted[empty.profiles[random() % empty.profiles.size()].name];
    SCOPED_TRACE(testing::Message() << "round " << round << ": " << describe(wanted));

    const Result<MigEdit> edit = solve_placements(a100(before), wanted, busy);
    ASSERT_EQ(edit.has_value(), by_counts.contains(wanted));
    refused += edit ? 0 : 1;
    if (!edit) continue;
    const auto kept = [&](const Places& after) {
      return std::pair(count_common(busy, after), count_common(before, after));
    };
    const Places after = places_after(before, *edit);
    ASSERT_EQ(std::ranges::count(by_counts[wanted], after), 1);
    ASSERT_EQ(kept(after), kept(std::ranges::max(by_counts[wanted], {}, kept)));
    ASSERT_EQ(std::ssize(edit->destroy), std::ssize(before) - kept(after).second);
  }
  EXPECT_THAT(refused, testing::AllOf(testing::Gt(100), testing::Lt(500)));
}

TEST(MigSolver, CompletesAnInstanceThatLacksDevices) {
  MigGpu gpu = a100({{9, 0}});
  gpu.instances[0].devices = {{.slices = 1}};
  const MigEdit edit = solve_placements(gpu, {{"1c.3g.20gb", 1}, {"2c.3g.20gb", 1}}, {}).value();
  EXPECT_THAT(edit.destroy, IsEmpty());
  ASSERT_EQ(edit.create.size(), 1U);
  EXPECT_EQ(edit.create[0].place, (MigPlace{9, 0}));
  EXPECT_THAT(edit.create[0].devices, ElementsAre(2, 1));
  EXPECT_THAT(solve_placements(gpu, {{"3g.20gb", 1}}, {}).value().destroy, ElementsAre(MigPlace{9, 0}));
}

TEST(MigSolver, RefusesTwoProfilesThatNeedTheSameEngine) {
  MigGpu gpu = a100();
  gpu.profiles.push_back(profile_with("2g.10gb+me", 21, 1, 2, {0, 2, 4}));
  for (const size_t at : {1U, 6U, 7U}) gpu.profiles[at].shares["engines.ofa"] = 1;
  EXPECT_TRUE(solve_placements(gpu, {{"1g.5gb", 1}, {"2g.10gb+me", 1}}, {}));
  EXPECT_THAT(solve_placements(gpu, {{"1g.5gb+me", 1}, {"2g.10gb+me", 1}}, {}).error().message,
              HasSubstr("do not fit"));
}

TEST(BuiltInLayouts, FollowTheProfilesOfTheGpu) {
  const MigGpu a30{.profiles = {profile_with("1g.6gb", 14, 4, 1, {0, 1, 2, 3}),
                                profile_with("1g.6gb-me", 22, 4, 1, {0, 1, 2, 3}),
                                profile_with("2g.12gb", 5, 2, 2, {0, 2}),
                                profile_with("4g.24gb", 0, 1, 4, {0})}};
  const auto devices = [](const char* name, const MigGpu& gpu) {
    const Result<MigCounts> counts =
        built_in_layout(name).value_or(MigLayout()).entries.at(0).devices_on(gpu);
    return counts ? describe(*counts) : counts.error().message;
  };
  EXPECT_EQ(devices("all-balanced", a100()), "2 x 1g.5gb, 1 x 2g.10gb, 1 x 3g.20gb");
  EXPECT_EQ(devices("all-balanced", a30), "2 x 1g.6gb, 1 x 2g.12gb");
  EXPECT_EQ(devices("all-1g.5gb.me", a100()), "1 x 1g.5gb+me");
  EXPECT_EQ(devices("all-1g.6gb-me", a30), "4 x 1g.6gb-me");
  EXPECT_THAT(devices("all-1g.6gb", a100()), HasSubstr("only for all-1g.5gb, all-1g.5gb.me"));
  EXPECT_FALSE(built_in_layout("all-of-them"));
}

}  // namespace
}  // namespace gpunode
