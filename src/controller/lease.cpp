#include "controller/lease.h"

#include <algorithm>
#include <ctime>

#include "base/format.h"

namespace gpunode {
namespace {

// "open", or the time from which faults count towards the breaker.
constexpr const char* kCountsFromAnnotation = "gpunode/breaker-counts-from";
constexpr std::chrono::seconds kTimeForLeaseCall{10};

// The API server takes exactly six decimals.
std::string lease_time() {
  constexpr int64_t kMillion = 1'000'000;
  const int64_t now =
      std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch())
          .count();
  return replace_all(format_rfc3339(now / kMillion), "Z", fmt::format(".{:06}Z", now % kMillion));
}

}  // namespace

std::string Lease::collection() const {
  return fmt::format("/apis/coordination.k8s.io/v1/namespaces/{}/leases", settings_.lease_namespace);
}

void Lease::adopt(Tree object) {
  if (object["metadata"]["resourceVersion"].text() != object_["metadata"]["resourceVersion"].text())
    changed_ = Clock::now();
  object_ = std::move(object);
  if (holder() != settings_.identity) renewed_.reset();
}

Result<void> Lease::read() {
  Result<Tree> found =
      api_->call("GET", collection() + "/" + settings_.name, {}, Clock::now() + kTimeForLeaseCall);
  if (!found && found.error().code != ENOENT) return fail(found.error());
  adopt(found ? std::move(*found) : Tree());
  return {};
}

Result<void> Lease::write(const Tree& spec, const Tree& annotations) {
  const bool is_new = object_.is_null();
  Tree metadata = Tree::object({{"name", settings_.name},
                                {"labels", Tree::object({{kLeaseLabel, kLeaseLabelValue}})},
                                {"annotations", annotations}});
  if (!is_new) metadata.append("resourceVersion", object_["metadata"]["resourceVersion"]);
  const Tree body = Tree::object(
      {{"apiVersion", "coordination.k8s.io/v1"}, {"kind", "Lease"}, {"metadata", metadata}, {"spec", spec}});
  return api_
      ->call(is_new ? "POST" : "PATCH", is_new ? collection() : collection() + "/" + settings_.name, body,
             Clock::now() + kTimeForLeaseCall)
      .map([&](const Tree& stored) { adopt(stored); });
}

Result<bool> Lease::hold() {
  if (renewed_ && Clock::now() < *renewed_ + to_duration(std::chrono::seconds(settings_.duration)) / 5)
    return true;
  if (const Result<void> found = read(); !found) return fail(found.error());
  const bool is_ours = holder() == settings_.identity;
  const std::chrono::seconds duration(
      std::clamp<int64_t>(object_["spec"]["leaseDurationSeconds"].integer().value_or(0), 0, INT32_MAX));
  if (!is_ours && !holder().empty() && Clock::now() < changed_ + duration) return false;
  Tree spec = Tree::object({{"holderIdentity", settings_.identity},
                            {"leaseDurationSeconds", settings_.duration},
                            {"renewTime", lease_time()}});
  if (!is_ours) spec.append("acquireTime", lease_time());
  if (!is_ours) ++term_;
  const Clock::time_point start = Clock::now();
  const Result<void> written = write(spec);
  if (!written) return written.error().code == EEXIST ? Result<bool>(false) : fail(written.error());
  renewed_ = start;
  return true;
}

Result<void> Lease::release() {
  renewed_.reset();
  return holder() == settings_.identity ? write(Tree::object({{"holderIdentity", ""}})) : Result<void>();
}

Clock::time_point Lease::held_until() const {
  return renewed_ ? *renewed_ + to_duration(std::chrono::seconds(settings_.duration)) * 4 / 5
                  : Clock::time_point();
}

Breaker Lease::breaker() const {
  const Tree& annotations = object_["metadata"]["annotations"];
  const Tree& counts_from = annotations[kCountsFromAnnotation];
  return {.reason = printable(annotations[kBreakerAnnotation].text()),
          .closed_at = counts_from.is_null() ? 0 : to_integer(counts_from.text())};
}

Result<void> Lease::set_breaker(const std::string& reason) {
  return write(
      Tree::object(),
      Tree::object({{kBreakerAnnotation, Tree::text_or_null(reason)},
                    {kCountsFromAnnotation, reason.empty() ? std::to_string(std::time(nullptr)) : "open"}}));
}

std::string command_to_close_breaker(std::string_view lease_namespace, std::string_view name) {
  return fmt::format("kubectl -n {} annotate lease {} {}-", shell_word(lease_namespace), shell_word(name),
                     kBreakerAnnotation);
}

}  // namespace gpunode
