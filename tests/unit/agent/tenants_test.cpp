#include <gtest/gtest.h>

#include "agent/tenants/pod_diagnosis.h"
#include "agent/tenants/question_queue.h"
#include "base/documents.h"
#include "kube/api_client.h"
#include "support/snapshots.h"

namespace gpunode {
namespace {

constexpr const char* kOwnPod = "ml/train";

TenantQuestion question_of(const std::string& tenant, const std::string& pod,
                           const std::string& token = "1") {
  return {.pod = {tenant, pod, tenant + pod}, .token = token};
}

TEST(QuestionQueue, ANamespaceThatKeepsAskingGetsOneTurnInEachInterval) {
  const std::chrono::seconds interval(10);
  const Clock::time_point start = Clock::now();
  QuestionQueue queue(interval);
  for (const char* pod : {"a", "b", "c"}) queue.put(question_of("greedy", pod));
  queue.put(question_of("ml", "train"));
  EXPECT_EQ(queue.take(start), question_of("greedy", "a"));
  queue.put(question_of("greedy", "a", "2"));
  EXPECT_EQ(queue.take(start), question_of("ml", "train"));
  EXPECT_EQ(queue.take(start + interval / 2), std::nullopt);
  EXPECT_EQ(queue.next_turn(), start + interval);
  EXPECT_EQ(queue.take(start + interval), question_of("greedy", "b"));
}

TEST(QuestionQueue, OnlyANewValueIsANewQuestion) {
  QuestionQueue queue({});
  queue.put(question_of("ml", "train"));
  EXPECT_TRUE(queue.take(Clock::now()));
  queue.put(question_of("ml", "train"));
  EXPECT_EQ(queue.next_turn(), Clock::time_point::max());
  queue.put(question_of("ml", "train", "2"));
  queue.put(question_of("ml", "train", "3"));
  EXPECT_EQ(queue.take(Clock::now()), question_of("ml", "train", "3"));
  EXPECT_EQ(queue.take(Clock::now()), std::nullopt);
}

TEST(TenantProtocol, AnyLabelValueGivesAValidName) {
  for (const std::string& token : Strings{"", "Now", "a_-._b", "a.-b", std::string(63, 'Z')})
    EXPECT_TRUE(
        is_object_name(name_of_answer({.pod = {"ml", std::string(253, 'p'), "0a1b2c3d-4e"}, .token = token})))
        << token;
}

Finding finding_naming(const std::string& id, const Strings& subjects, const std::string& word) {
  return {.id = id,
          .subjects = subjects,
          .summary = word,
          .evidence = {{word, word}},
          .notes = {word},
          .fix = {{.text = word, .command = word}},
          .effect = find_entry(id)->effect};
}

Tree diagnosis_with(std::vector<Finding> findings, Snapshot node = working_node(2)) {
  const Report report{.verdict = Verdict::broken,
                      .findings = std::move(findings),
                      .unchecked = {{.area = "containers", .reason = "secret"}},
                      .target = TargetAnswer{.name = kOwnPod, .gpus = {gpu_address(0)}}};
  node.target.pod = kOwnPod;
  return diagnosis_for_tenant(kOwnPod, node, report);
}

TEST(PodDiagnosis, NoFindingTellsOfAnotherTenant) {
  for (const CatalogEntry& entry : catalog()) {
    for (const Strings& subjects :
         {Strings(), Strings{"secret/pod"}, Strings{kOwnPod, "secret/pod"}, Strings{gpu_address(0)}}) {
      const std::string text = to_json(diagnosis_with({finding_naming(entry.id, subjects, "secret")}));
      EXPECT_FALSE(contains(text, "secret")) << text;
    }
  }
}

TEST(PodDiagnosis, ItsOwnFindingIsWholeAndTheNodesHasItsTitle) {
  const Tree diagnosis = diagnosis_with({finding_naming("gpu-fell-off-bus", {gpu_address(0)}, "secret"),
                                         finding_naming("stub-library-shadows-driver", {kOwnPod}, "own")});
  EXPECT_EQ(diagnosis["cause"].text(), "gpu-fell-off-bus");
  const Tree::List& findings = diagnosis["findings"].items();
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_EQ(findings[0]["summary"].text(), find_entry("gpu-fell-off-bus")->title);
  EXPECT_EQ(findings[1]["evidence"].items().at(0)["observed"].text(), "own");
}

TEST(PodDiagnosis, OnlyAPodThatWasExaminedIsHealthy) {
  Finding elsewhere = finding_naming("gpu-fell-off-bus", {gpu_address(1)}, "");
  elsewhere.is_elsewhere = true;
  EXPECT_EQ(diagnosis_with({elsewhere})["verdict"].text(), "healthy");
  Snapshot cut_short = working_node(2);
  cut_short.lost_workers = {{.area = "runtime", .reason = "late"}};
  EXPECT_EQ(diagnosis_with({elsewhere}, cut_short)["verdict"].text(), "unknown");
  Snapshot without_it = working_node(2);
  without_it.target.problem = "those with GPUs are secret/pod";
  const Tree diagnosis = diagnosis_with({}, without_it);
  EXPECT_EQ(diagnosis["verdict"].text(), "unknown");
  EXPECT_FALSE(contains(to_json(diagnosis), "secret"));
}

}  // namespace
}  // namespace gpunode
