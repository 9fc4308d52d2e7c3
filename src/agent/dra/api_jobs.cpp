#include "agent/dra/api_jobs.h"

#include <algorithm>

#include "base/format.h"
#include "kube/api_client.h"
#include "runtimes/prepared_claims.h"

namespace gpunode {
namespace {

constexpr std::string_view kSlicesPath = "/apis/resource.k8s.io/v1/resourceslices";
constexpr std::chrono::seconds kTimeToFetchClaim{10};

// The server sorts the keys, stamps each taint, and gives null for a list that was left out.
bool is_stored_form(const Tree& stored, const Tree& sent) {
  if (sent.is_list()) return std::ranges::equal(stored.items(), sent.items(), is_stored_form);
  if (!sent.is_map()) return stored.text() == sent.text() && stored.integer() == sent.integer();
  const auto is_kept = [&](const Tree::Member& one) { return is_stored_form(stored[one.first], one.second); };
  const auto was_sent = [&](const Tree::Member& one) {
    return one.second.is_null() || one.first == "timeAdded" || sent.find(one.first) != nullptr;
  };
  return std::ranges::all_of(sent.members(), is_kept) && std::ranges::all_of(stored.members(), was_sent);
}

class SliceWriter {
 public:
  SliceWriter(const ApiAccess& access, const SlicesRequest& request) : api_(access), request_(&request) {}

  Result<void> reconcile(SlicesOutcome& outcome) {
    const std::string own = fmt::format("spec.nodeName={},spec.driver={}", request_->node_name, kDraDriver);
    const Result<std::string> listed = api_.list(kSlicesPath, query_parameter("fieldSelector", own),
                                                 [&](const Tree& slice) { present_.push_back(slice); });
    if (!listed) return fail(listed.error());
    for (const Tree& slice : present_)
      generation_ = std::max(generation_, slice["spec"]["pool"]["generation"].integer().value_or(0));
    outcome.features = request_->features;
    Result<void> planned = plan(outcome);
    if (!planned || is_up_to_date()) return planned;
    // A field whose gate has been turned off would be dropped without an error.
    outcome.features = {};
    planned = plan(outcome);
    if (!planned || is_up_to_date()) return planned;
    outcome.has_written = true;
    return write();
  }

 private:
  [[nodiscard]] Tree whole_spec(Tree spec, size_t count) const {
    spec.append("driver", kDraDriver);
    spec.append("nodeName", request_->node_name);
    spec.append("pool", Tree::object({{"name", request_->node_name},
                                      {"generation", generation_},
                                      {"resourceSliceCount", count}}));
    return spec;
  }

  [[nodiscard]] Tree new_slice(const Tree& spec, size_t count) const {
    const std::string prefix = fmt::format("{}-{}-", request_->node_name.substr(0, 200), kDraDriver);
    return Tree::object({{"apiVersion", "resource.k8s.io/v1"},
                         {"kind", "ResourceSlice"},
                         {"metadata", Tree::object({{"generateName", replace_all(prefix, ".-", "-")}})},
                         {"spec", whole_spec(spec, count)}});
  }

  // Whether the server would store all of it.
  Result<bool> would_keep(const Tree& spec) {
    const Tree slice = new_slice(spec, 1);
    return api_.create(fmt::format("{}?dryRun=All", kSlicesPath), slice).map([&](const Tree& answer) {
      return is_stored_form(answer["spec"], slice["spec"]);
    });
  }

  Result<bool> probe_taints() {
    Tree spec;
    spec.at("devices").push(Tree::object({{"name", "probe"}, {"taints", taints_for("probe", false)}}));
    return would_keep(spec);
  }

  Result<CounterLayout> probe_counters() {
    const Tree counters = Tree::object({{"probe", Tree::object({{"value", "1"}})}});
    Tree spec;
    spec.at("sharedCounters").push(Tree::object({{"name", "probe"}, {"counters", counters}}));
    const Result<bool> has_counters = would_keep(spec);
    if (!has_counters) return fail(has_counters.error());
    if (!*has_counters) return CounterLayout::unsupported;
    spec.at("devices").push(Tree::object({{"name", "probe"}}));
    const Result<bool> takes_both = would_keep(spec);
    if (!takes_both && takes_both.error().code != EINVAL) return fail(takes_both.error());
    return takes_both ? CounterLayout::with_devices : CounterLayout::apart;
  }

  Result<void> probe(SliceFeatures& features) {
    const DraNode& node = request_->node;
    const auto is_unfit = [&](const DraDevice& device) { return !unfitness_of(node, device).id.empty(); };
    const auto can_be_split = [](const ScannedGpu& gpu) { return !gpu.mig_profiles.empty(); };
    if (!features.has_taints && std::ranges::any_of(possible_devices(node.gpus, {}), is_unfit)) {
      const Result<bool> found = probe_taints();
      if (!found) return fail(found.error());
      features.has_taints = *found;
    }
    if (features.counters || std::ranges::none_of(node.gpus, can_be_split)) return {};
    return probe_counters().map([&](CounterLayout found) { features.counters = found; });
  }

  Result<void> plan(SlicesOutcome& outcome) {
    return probe(outcome.features).map([&] {
      SliceContents contents = slice_contents(request_->node, request_->made_on_demand, outcome.features);
      wanted_ = std::move(contents.specs);
      outcome.fit_uuids = std::move(contents.fit_uuids);
      outcome.device_count = 0;
      for (const Tree& spec : wanted_) outcome.device_count += spec["devices"].items().size();
    });
  }

  [[nodiscard]] bool is_up_to_date() const {
    return present_.size() == wanted_.size() && std::ranges::all_of(wanted_, [&](const Tree& part) {
             const Tree spec = whole_spec(part, wanted_.size());
             return std::ranges::any_of(
                 present_, [&](const Tree& slice) { return is_stored_form(slice["spec"], spec); });
           });
  }

  [[nodiscard]] static std::string path_of(const Tree& slice) {
    return fmt::format("{}/{}", kSlicesPath, slice["metadata"]["name"].text());
  }

  // The Node owns it, so that it goes with the Node.
  Result<Tree> create(Tree slice) {
    if (node_uid_.empty()) {
      const Result<Tree> node = api_.get("/api/v1/nodes/" + request_->node_name);
      if (!node) return fail(node.error());
      node_uid_ = (*node)["metadata"]["uid"].text();
    }
    slice.at("metadata")
        .at("ownerReferences")
        .push(Tree::object({{"apiVersion", "v1"},
                            {"kind", "Node"},
                            {"name", request_->node_name},
                            {"uid", node_uid_},
                            {"controller", true}}));
    return api_.create(kSlicesPath, slice);
  }

  // The scheduler heeds only the newest generation, so it never sees old slices mixed with new ones.
  Result<void> write() {
    ++generation_;
    for (size_t at = 0; at < wanted_.size(); ++at) {
      Tree slice = new_slice(wanted_[at], wanted_.size());
      if (at < present_.size()) slice.at("metadata") = present_[at]["metadata"];
      const Result<Tree> written = at < present_.size() ? api_.replace(path_of(slice), slice) : create(slice);
      if (!written) return fail(written.error());
    }
    for (size_t at = wanted_.size(); at < present_.size(); ++at) {
      const Result<Tree> removed = api_.remove(path_of(present_[at]));
      if (!removed && !removed.error().is_absence()) return fail(removed.error());
    }
    return {};
  }

  ApiClient api_;
  const SlicesRequest* request_;
  Tree::List present_, wanted_;
  int64_t generation_ = 0;
  std::string node_uid_;
};

}  // namespace

void serve_slices_job(const SlicesRequest& request) {
  SlicesOutcome outcome;
  const Result<void> done = read_api_access(request.kubeconfig).and_then([&](const ApiAccess& access) {
    return SliceWriter(access, request).reconcile(outcome);
  });
  if (!done) outcome.problem = done.error().message;
  send_reply(outcome);
}

Result<Tree> fetch_claim(const PartContext& context, const std::string& claim_namespace,
                         const std::string& name) {
  if (!is_object_name(claim_namespace) || !is_object_name(name)) return fail("that is not a claim's name");
  const ClaimRequest request{
      .kubeconfig = context.kubeconfig.value_or(""), .claim_namespace = claim_namespace, .name = name};
  Tree reply;
  const Ending ending =
      run_worker(context.lifecycle->worker_call(kClaimJob, "/", Clock::now() + kTimeToFetchClaim),
                 encode(request), [&](const Tree& message) -> Result<void> {
                   reply = message;
                   return {};
                 });
  if (!ending.is_finished()) return fail("the API server was not heard: " + describe(ending), EIO);
  const std::optional<int64_t> code = reply["code"].integer();
  if (code) return fail(reply["problem"].text(), static_cast<int>(*code));
  return reply;
}

void serve_claim_job(const ClaimRequest& request) {
  const Result<ApiAccess> access = read_api_access(request.kubeconfig);
  // A missing token must not pass for a missing claim.
  const Result<Tree> claim =
      access ? ApiClient(*access).get(fmt::format("/apis/resource.k8s.io/v1/namespaces/{}/resourceclaims/{}",
                                                  request.claim_namespace, request.name))
             : fail(access.error().message, EIO);
  send_message(claim ? Tree::object({{"uid", (*claim)["metadata"]["uid"]}, {"status", (*claim)["status"]}})
                     : Tree::object({{"problem", claim.error().message}, {"code", claim.error().code}}));
}

}  // namespace gpunode
