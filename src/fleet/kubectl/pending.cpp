#include "fleet/kubectl/pending.h"

#include <algorithm>

#include "base/documents.h"
#include "base/format.h"
#include "fleet/kubectl/dra_offers.h"

namespace gpunode {
namespace {

// Null if there is no such object.
Result<Tree> get_object(const Kubectl& kubectl, std::string_view kind, const std::string& name,
                        const std::string& in_namespace = "") {
  Strings arguments = {fmt::format("{}/{}", kind, name), "--ignore-not-found", "--output=json"};
  if (!in_namespace.empty()) arguments.push_back("--namespace=" + in_namespace);
  return kubectl.get(arguments).and_then(
      [](const std::string& text) { return trim(text).empty() ? Result<Tree>(Tree()) : parse_json(text); });
}

// What a pod's DRA claims ask for.
struct ClaimNeeds {
  Strings unallocated;
  std::map<std::string, int64_t> devices;  // by class
  DraDemand demand;
  std::optional<PendingPod> missing;  // an object that they name does not exist
  Strings unchecked;
};

PendingPod missing_object(std::string cause, std::string_view kind, const std::string& name,
                          std::string command) {
  return {.cause = std::move(cause),
          .summary = fmt::format("it needs the {} {}, which does not exist", kind, name),
          .fix = {.text = fmt::format("Create the {}, or name one that exists.", kind),
                  .command = std::move(command)}};
}

void add_requests_of_claim(const Kubectl& kubectl, const Tree& claim, ClaimNeeds& needs) {
  for (const Tree& entry : claim["spec"]["devices"]["requests"].items()) {
    const Tree& request = entry["exactly"].is_map() ? entry["exactly"] : entry;  // v1beta1 has no `exactly`
    const std::string& name = request["deviceClassName"].text();
    if (name.empty()) continue;  // it lists alternatives
    const Result<Tree> device_class = get_object(kubectl, "deviceclass", name);
    if (!device_class) {
      needs.unchecked.push_back(device_class.error().message);
    } else if (device_class->is_null()) {
      needs.missing =
          missing_object("device-class-missing", "DeviceClass", name, "kubectl get deviceclasses");
    } else if (request["adminAccess"].boolean() != true) {
      if (!needs.devices.contains(name)) needs.demand.classes.push_back(read_device_class(*device_class));
      needs.devices[name] += request["count"].integer().value_or(1);
      for (const Tree& toleration : request["tolerations"].items())
        needs.demand.tolerations[name].push_back(toleration);
    }
  }
}

std::string name_of_claim(const Tree& pod, const Tree& reference) {
  for (const Tree& status : pod["status"]["resourceClaimStatuses"].items()) {
    if (status["name"].text() == reference["name"].text()) return status["resourceClaimName"].text();
  }
  return reference["resourceClaimName"].text();
}

ClaimNeeds read_claims(const Kubectl& kubectl, const Tree& pod) {
  const std::string& in_namespace = pod["metadata"]["namespace"].text();
  ClaimNeeds needs;
  for (const Tree& reference : pod["spec"]["resourceClaims"].items()) {
    const std::string made = name_of_claim(pod, reference);
    const std::string& name = made.empty() ? reference["resourceClaimTemplateName"].text() : made;
    const std::string_view kind = made.empty() ? "ResourceClaimTemplate" : "ResourceClaim";
    const Result<Tree> object = get_object(kubectl, lower(kind), name, in_namespace);
    if (!object) {
      needs.unchecked.push_back(object.error().message);
    } else if (object->is_null()) {
      needs.missing =
          missing_object("claim-missing", kind, name,
                         fmt::format("kubectl -n {} get {}s", shell_word(in_namespace), lower(kind)));
    } else if ((*object)["status"]["allocation"].is_null()) {
      needs.unallocated.push_back(name);
      add_requests_of_claim(kubectl, made.empty() ? (*object)["spec"] : *object, needs);
    }
  }
  return needs;
}

void add_claimed_devices(const Kubectl& kubectl, ClaimNeeds& needs, ClusterOffer& offer, Amounts& wanted) {
  const Result<Strings> shared_drivers = add_dra_devices(kubectl, needs.demand, offer);
  if (!shared_drivers) {
    // A cluster without DRA has no such API, which matters only to a pod with a claim.
    if (!needs.unallocated.empty()) needs.unchecked.push_back(shared_drivers.error().message);
    return;
  }
  for (const DeviceClass& kind : needs.demand.classes) {
    if (!kind.driver.empty() && !has(*shared_drivers, kind.driver))
      wanted[dra_resource(kind.name)] = needs.devices[kind.name];
  }
}

PendingPod judge_claims_and_fit(const Tree& pod, const ClaimNeeds& needs, const Amounts& wanted,
                                const ClusterOffer& offer) {
  if (needs.missing) return *needs.missing;
  PendingPod pending = wanted.empty() ? PendingPod{.summary = "its claims show no cause"}
                                      : judge_fit(pod["spec"], wanted, offer);
  if (needs.unallocated.empty()) return pending;
  pending.summary = fmt::format("its claim {} is not allocated{}", join(needs.unallocated),
                                wanted.empty() ? "" : ": " + pending.summary);
  if (!pending.cause.empty()) return pending;
  pending.cause = "claim-unallocated";
  pending.fix = {
      .text =
          "Compare the selectors and constraints of the claim and its class, which gpunode does not "
          "evaluate, with the devices. A claim also stays unallocated while the pod fits no node "
          "for another reason.",
      .command = "kubectl get resourceslices -o yaml"};
  return pending;
}

}  // namespace

std::optional<PendingPod> find_missing_runtime_class(const Kubectl& kubectl, const Tree& pod) {
  const std::string& name = pod["spec"]["runtimeClassName"].text();
  if (name.empty()) return std::nullopt;
  const Result<Tree> found = get_object(kubectl, "runtimeclass", name);
  if (!found || !found->is_null()) return std::nullopt;
  return missing_object("runtime-class-missing", "RuntimeClass", name, "kubectl get runtimeclasses");
}

std::optional<PendingPod> find_unprepared_claim(const Kubectl& kubectl, const Tree& pod) {
  const Tree& status = pod["status"];
  const auto has_sandbox = [](const Tree& condition) {
    return condition["type"].text() == "PodReadyToStartContainers" && condition["status"].text() == "True";
  };
  const bool has_claims =
      !pod["spec"]["resourceClaims"].items().empty() || status["extendedResourceClaimStatus"].is_map();
  const std::string& node = pod["spec"]["nodeName"].text();
  if (node.empty() || !has_claims || std::ranges::any_of(status["conditions"].items(), has_sandbox))
    return std::nullopt;
  const Tree events =
      kubectl
          .get({"events", "--namespace=" + pod["metadata"]["namespace"].text(), "--output=json",
                "--field-selector=reason=FailedPrepareDynamicResources,involvedObject.uid=" +
                    pod["metadata"]["uid"].text()})
          .and_then(parse_json)
          .value_or(Tree());
  const Tree::List& items = events["items"].items();
  const auto latest =
      std::ranges::max_element(items, {}, [](const Tree& event) { return event["lastTimestamp"].text(); });
  if (latest == items.end()) return std::nullopt;
  return PendingPod{
      .cause = "claim-not-prepared",
      .summary = "its node has not prepared its claim",
      .fix = {.text = "Correct the claim if the kubelet's message blames it. Otherwise examine the node.",
              .command = "kubectl gpunode doctor node/" + shell_word(node)},
      .groups = {{.nodes = {node}, .obstacle = (*latest)["message"].text()}}};
}

PendingPod explain_unscheduled(const Kubectl& kubectl, const Tree& pod) {
  Strings gates;
  for (const Tree& gate : pod["spec"]["schedulingGates"].items()) gates.push_back(gate["name"].text());
  if (!gates.empty()) {
    return {.cause = "scheduling-gated",
            .summary = "it is held back from the scheduler by the gate " + join(gates),
            .fix = {.text = "Look at the queue or the controller that owns the gate."}};
  }
  Amounts wanted = resources_of_pod(pod["spec"]);
  if (wanted.empty() && pod["spec"]["resourceClaims"].items().empty())
    return {.summary = "it asks for no GPU"};
  Result<ClusterOffer> offer = read_cluster_offer(kubectl);
  ClaimNeeds needs = read_claims(kubectl, pod);
  if (!offer) {
    // A tenant can still read its own claims.
    PendingPod pending = needs.missing.value_or(PendingPod{.summary = "the nodes could not be listed"});
    pending.unchecked = {offer.error().message};
    return pending;
  }
  add_claimed_devices(kubectl, needs, *offer, wanted);
  PendingPod pending = judge_claims_and_fit(pod, needs, wanted, *offer);
  pending.offers = sum_up_offers(wanted, *offer);
  pending.unchecked = offer->unchecked;
  pending.unchecked.insert(pending.unchecked.end(), needs.unchecked.begin(), needs.unchecked.end());
  return pending;
}

}  // namespace gpunode
