#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>
#include <set>

#include "network_check/like_nodes.h"
#include "network_check/pairing.h"
#include "network_check/standings.h"
#include "network_check/verdicts.h"

namespace gpunode {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Ends = std::set<size_t>;
// Given the trial, and the round that it is in. `slow` stands for a low speed.
using Fabric = std::function<TrialResult(const Trial&, const NetworkRun&)>;

NetworkRun cluster(size_t nodes, unsigned rails, size_t per_leaf = 0) {
  NetworkRun run;
  for (size_t node = 0; node < nodes; ++node) {
    run.nodes.push_back(
        {"n" + std::to_string(node), per_leaf > 0 ? "leaf" + std::to_string(node / per_leaf) : ""});
    for (unsigned rail = 0; rail < rails; ++rail)
      run.endpoints.push_back(
          {node, {rail, rail, "mlx5_" + std::to_string(rail), FabricKind::infiniband, 400}});
  }
  return run;
}

Judgement play(NetworkRun& run, const Fabric& fabric) {
  for (TrialRound round = plan_round(run); !round.trials.empty(); round = plan_round(run)) {
    Ends busy;
    for (Trial& trial : run.rounds.emplace_back(round).trials) {
      for (const size_t end : trial.ends) EXPECT_TRUE(busy.insert(end).second && run.is_available(end));
      trial.result = fabric(trial, run);
      if (trial.result <= TrialResult::slow)
        trial.speed = run.endpoints[trial.ends[0]].offer.rate / (trial.result == TrialResult::slow ? 30 : 9);
      if (trial.result == TrialResult::slow) trial.result = TrialResult::passed;
    }
    if (round.has_pairs()) judge_last_round(run, 0.6);
  }
  EXPECT_LE(std::ranges::count_if(run.rounds, &TrialRound::has_pairs), 4);
  return judge_network(run);
}

bool touches(const Trial& trial, const Ends& ends) {
  return std::ranges::any_of(trial.ends, [&](size_t end) { return ends.contains(end); });
}

Fabric broken(const Ends& bad, TrialResult symptom = TrialResult::error) {
  return [=](const Trial& trial, const NetworkRun&) {
    return touches(trial, bad) ? symptom : TrialResult::passed;
  };
}

Ends in_state(const Judgement& judgement, NetworkState state) {
  Ends ends;
  for (size_t end = 0; end < judgement.endpoints.size(); ++end) {
    if (judgement.endpoints[end] == state) ends.insert(end);
  }
  return ends;
}

Strings kinds(const Judgement& judgement) {
  Strings names;
  for (const NetworkVerdict& verdict : judgement.verdicts)
    add_once(names, std::string(name_of(verdict.kind)));
  return names;
}

Ends some_of(std::mt19937& random, size_t count, size_t among) {
  Ends ends;
  while (ends.size() < count) ends.insert(random() % among);
  return ends;
}

// NOLINTBEGIN(cert-msc32-c, cert-msc51-cpp, bugprone-random-generator-seed): a failure must repeat
TEST(NetworkRounds, HealthyClustersOfAnySizePassInTwoRoundsAndAClosingRun) {
  for (size_t nodes = 2; nodes < 20; ++nodes) {
    NetworkRun run = cluster(nodes, 2, nodes % 4);
    EXPECT_EQ(play(run, broken({})).status, CheckStatus::passed) << nodes;
    ASSERT_EQ(run.rounds.size(), 3U) << nodes;
    EXPECT_EQ(run.rounds.back().trials.at(0).ends.size(), 2 * nodes);
  }
}

TEST(NetworkRounds, FewSteadyFaultsAreNamedExactlyAndAllOthersCleared) {
  std::mt19937 random(1);
  for (int sample = 0; sample < 400; ++sample) {
    const size_t nodes = 3 + random() % 40;
    NetworkRun run = cluster(nodes, 2, std::array<size_t, 4>{0, 3, 4, 8}.at(random() % 4));
    const Ends bad = some_of(random, 1 + random() % (1 + nodes / 8), 2 * nodes);
    const Judgement judgement =
        play(run, broken(bad, sample % 2 == 0 ? TrialResult::slow : TrialResult::hang));
    ASSERT_EQ(in_state(judgement, NetworkState::failed), bad) << sample;
    ASSERT_EQ(in_state(judgement, NetworkState::passed).size(), 2 * nodes - bad.size()) << sample;
  }
}

TEST(NetworkRounds, HoweverManyAreBadNoGoodOneIsBlamedAndNoBadOnePasses) {
  std::mt19937 random(2);
  for (int sample = 0; sample < 600; ++sample) {
    const size_t nodes = 2 + random() % 20;
    NetworkRun run = cluster(nodes, 1, random() % 5);
    const Ends bad = some_of(random, 1 + random() % nodes, nodes);
    const Judgement judgement = play(run, broken(bad));
    ASSERT_TRUE(std::ranges::includes(bad, in_state(judgement, NetworkState::failed))) << sample;
    for (const size_t end : bad) ASSERT_NE(judgement.endpoints[end], NetworkState::passed) << sample;
    ASSERT_NE(judgement.status, CheckStatus::passed) << sample;
  }
}

TEST(NetworkRounds, AnIntermittentFaultThatShowedNeverPassesAndNeverFallsOnAPartner) {
  std::mt19937 random(3);
  size_t named = 0;
  for (int sample = 0; sample < 600; ++sample) {
    const size_t nodes = 3 + random() % 20;
    NetworkRun run = cluster(nodes, 1, random() % 5);
    const size_t bad = random() % nodes;
    bool showed = false;
    const Judgement judgement = play(run, [&](const Trial& trial, const NetworkRun&) {
      const bool fails = touches(trial, {bad}) && random() % 2 == 0;
      showed |= fails;
      return fails ? TrialResult::wrong : TrialResult::passed;
    });
    const Ends blamed = in_state(judgement, NetworkState::failed);
    ASSERT_TRUE(blamed.empty() || blamed == Ends{bad}) << sample;
    ASSERT_EQ(judgement.endpoints[bad] == NetworkState::passed, !showed) << sample;
    named += blamed.size();
  }
  EXPECT_GT(named, 200U);
}
// NOLINTEND(cert-msc32-c, cert-msc51-cpp, bugprone-random-generator-seed)

TEST(NetworkRounds, TheTwoGoodNodesOfFourAreFoundWhereverTheyAre) {
  for (size_t one = 0; one < 4; ++one) {
    for (size_t other = 0; other < one; ++other) {
      NetworkRun run = cluster(4, 1);
      EXPECT_EQ(in_state(play(run, broken({one, other})), NetworkState::failed), (Ends{one, other}));
    }
  }
}

TEST(NetworkRounds, PatternsGetTheirOwnVerdicts) {
  const auto crosses = [](const Trial& trial, const NetworkRun& run) {
    return run.node_of(trial.ends.front()).leaf != run.node_of(trial.ends.back()).leaf;
  };
  const auto when = [](TrialResult symptom, auto test) -> Fabric {
    return [=](const Trial& trial, const NetworkRun& run) {
      return test(trial, run) ? symptom : TrialResult::passed;
    };
  };
  struct Pattern {
    const char* kind;
    CheckStatus status;
    size_t blamed;
    Fabric fabric;
  };
  const std::vector<Pattern> cases = {
      {"adapter", CheckStatus::failed, 1, broken({5})},
      {"node", CheckStatus::failed, 2, broken({4, 5})},
      {"switch", CheckStatus::failed, 5, broken({1, 3, 5, 7, 9})},
      {"setup", CheckStatus::failed, 0, when(TrialResult::tcp, [](auto&, auto&) { return true; })},
      {"setup", CheckStatus::failed, 0, when(TrialResult::slow, [](auto&, auto&) { return true; })},
      {"path", CheckStatus::failed, 0,
       when(TrialResult::error,
            [](auto& trial, auto&) {
              return trial.ends == std::vector<size_t>{0, 2};
            })},
      {"congestion", CheckStatus::passed, 0,
       when(TrialResult::slow,
            [&](auto& trial, auto& run) { return crosses(trial, run) && run.rounds.size() == 2; })},
      {"unsettled", CheckStatus::unknown, 0,
       when(TrialResult::wrong,
            [](auto& trial, auto& run) { return touches(trial, {0}) && run.rounds.size() == 1; })},
      {"group", CheckStatus::failed, 0,
       when(TrialResult::hang,
            [](auto& trial, auto&) { return trial.ends.size() > 2 && touches(trial, {0}); })},
  };
  for (const auto& [kind, status, blamed, fabric] : cases) {
    NetworkRun run = cluster(20, 2, 5);
    const Judgement judgement = play(run, fabric);
    EXPECT_THAT(kinds(judgement), ElementsAre(kind));
    EXPECT_EQ(judgement.verdicts.size(), kind == std::string("congestion") ? 2U : 1U) << kind;
    EXPECT_EQ(judgement.status, status) << kind;
    EXPECT_EQ(in_state(judgement, NetworkState::failed).size(), blamed) << kind;
  }
}

TEST(NetworkRounds, ALeafWithoutUplinksBlamesNoEndpoint) {
  for (size_t per_leaf = 2; per_leaf < 8; ++per_leaf) {
    for (size_t leaves = 2; leaves < 6; ++leaves) {
      NetworkRun run = cluster(leaves * per_leaf, 1, per_leaf);
      const Judgement judgement = play(run, [&](const Trial& trial, const NetworkRun&) {
        return (trial.ends.front() < per_leaf) != (trial.ends.back() < per_leaf) ? TrialResult::error
                                                                                 : TrialResult::passed;
      });
      EXPECT_THAT(in_state(judgement, NetworkState::failed), IsEmpty()) << per_leaf << " " << leaves;
      EXPECT_THAT(kinds(judgement), testing::Contains("path")) << per_leaf << " " << leaves;
    }
  }
}

TEST(NetworkRounds, HalvingNarrowsAFaultOfTheWholeToAFewNodes) {
  NetworkRun run = cluster(64, 1);
  const Judgement judgement = play(run, [](const Trial& trial, const NetworkRun& now) {
    return !now.rounds.back().has_pairs() && touches(trial, {37}) ? TrialResult::hang : TrialResult::passed;
  });
  EXPECT_EQ(in_state(judgement, NetworkState::suspect), (Ends{36, 37}));
}

TEST(NetworkRounds, TwoNodesFailAsAPairAndOneNeverPasses) {
  NetworkRun two = cluster(2, 2);
  const Judgement judgement = play(two, broken({0}));
  EXPECT_THAT(kinds(judgement), ElementsAre("pair"));
  EXPECT_EQ(in_state(judgement, NetworkState::suspect), (Ends{0, 2}));
  NetworkRun one = cluster(1, 2);
  EXPECT_EQ(play(one, broken({})).status, CheckStatus::unknown);
}

TEST(LikeNodes, AFewThatDifferAreHeldToTheRestAndManyWereBuiltSo) {
  const RankOffer whole{.endpoints = {{.rail = 0, .rate = 400}, {.rail = 1, .rate = 400}}, .kind = "a"};
  RankOffer slow = whole;
  RankOffer idle = whole;
  RankOffer lacking = whole;
  slow.endpoints[0].rate = 200;
  idle.endpoints[1].is_unused = true;
  lacking.endpoints.pop_back();
  std::vector few = {slow, idle, lacking, whole, lacking};
  few[4].kind = "b";
  EXPECT_THAT(compare_like_nodes(few), ElementsAre(0));
  EXPECT_EQ(few[0].endpoints[0].rate, 400);
  EXPECT_EQ(few[1].endpoints.size(), 2U);
  EXPECT_THAT(few[2].set_aside, testing::HasSubstr("1 of the 2"));
  EXPECT_EQ(few[4].set_aside, "");
  std::vector many = {slow, slow, slow, lacking, lacking, lacking, whole, whole};
  EXPECT_THAT(compare_like_nodes(many), ElementsAre(0, 1, 2));
  EXPECT_EQ(many[0].endpoints[0].rate, 200);
  EXPECT_EQ(many[3].set_aside, "");
  std::vector uncabled = {idle, idle};
  EXPECT_THAT(compare_like_nodes(uncabled), IsEmpty());
  EXPECT_EQ(uncabled[0].endpoints.size(), 1U);
}

TEST(NetworkRounds, UnlikeNodesAreJudgedAmongTheirLike) {
  NetworkRun run = cluster(9, 1);
  for (size_t end = 0; end < 3; ++end) run.endpoints[end].offer.rate = 200;
  run.endpoints[8].offer.fabric = FabricKind::roce;
  const Judgement judgement = play(run, broken({}));
  EXPECT_THAT(judgement.verdicts, IsEmpty());
  EXPECT_EQ(in_state(judgement, NetworkState::untested), Ends{8});
  EXPECT_EQ(judgement.status, CheckStatus::unknown);
}

}  // namespace
}  // namespace gpunode
