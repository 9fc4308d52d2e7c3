#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/format.h"
#include "knowledge/port_listing.h"

// A listing does not say which ports a job uses, so a port is judged only against others that are like it.
namespace gpunode {
namespace {

// How often each value occurs in each group.
class Tally {
 public:
  void add(const std::string& group, int value) { ++counts_[group][value]; }

  [[nodiscard]] int count(const std::string& group, int value) const {
    const auto values = counts_.find(group);
    return values != counts_.end() && values->second.contains(value) ? values->second.at(value) : 0;
  }

  // The value of more than half of the group, and of at least two.
  [[nodiscard]] std::optional<int> usual(const std::string& group) const {
    const auto values = counts_.find(group);
    if (values == counts_.end()) return std::nullopt;
    int total = 0;
    for (const auto& [value, times] : values->second) total += times;
    for (const auto& [value, times] : values->second) {
      if (times > 1 && times * 2 > total) return value;
    }
    return std::nullopt;
  }

 private:
  std::map<std::string, std::map<int, int>> counts_;
};

int activity_of(const ListedPort& port) { return port.state == ListedState::down ? 0 : 1; }
int layer_number_of(const ListedPort& port) { return port.link_layer == "Ethernet" ? 0 : 1; }

std::string listing_group(const ListedPort& port) { return std::to_string(port.listing); }
std::string namesake_group(const ListedPort& port) {
  return fmt::format("{}:{} {}", port.adapter, port.number, port.model);
}
std::string sibling_group(const ListedPort& port) {
  return fmt::format("{} {} {}", port.listing, port.model, port.link_layer);
}
std::string card_group(const ListedPort& port) {
  return fmt::format("{} {}", sibling_group(port), port.card.empty() ? port.adapter : port.card);
}
std::string rate_group(const ListedPort& port) {
  return fmt::format("{} {} at {}", port.listing, port.model, port.rate);
}

class PortJudge {
 public:
  explicit PortJudge(const std::vector<ListedPort>& ports) {
    for (const ListedPort& port : ports) {
      for (const auto group : {listing_group, namesake_group, card_group})
        links_.add(group(port), activity_of(port));
      if (port.state != ListedState::active) continue;
      for (const auto group : {namesake_group, sibling_group}) rates_.add(group(port), port.rate);
      if (port.link_layer.empty()) continue;
      for (const auto group : {namesake_group, rate_group}) layers_.add(group(port), layer_number_of(port));
    }
    std::set<std::string> cards;
    for (const ListedPort& port : ports) {
      if (cards.insert(card_group(port)).second)
        links_per_card_.add(sibling_group(port), links_.count(card_group(port), 1));
    }
  }

  [[nodiscard]] std::string_view finding_of(const ListedPort& port) const {
    if (port.state == ListedState::down) return is_missed(port) ? "rdma-port-down" : "";
    if (port.state == ListedState::initializing) return "rdma-no-subnet-manager";
    if (is_slow(port)) return "rdma-link-slow";
    return is_mixed(port) ? "rdma-link-layer-mixed" : "";
  }

 private:
  // Uncabled second ports are down on every card, and on every host.
  [[nodiscard]] bool is_missed(const ListedPort& port) const {
    if (links_.count(listing_group(port), 1) == 0) return true;
    const std::optional<int> elsewhere = links_.usual(namesake_group(port));
    const int on_card = links_.count(card_group(port), 1);
    if (elsewhere == 1) return true;
    return on_card < links_per_card_.usual(sibling_group(port)).value_or(0) && (!elsewhere || on_card == 0);
  }

  // Storage and management ports are slower by design, and come in pairs or are alike on every host.
  [[nodiscard]] bool is_slow(const ListedPort& port) const {
    if (port.rate == 0) return false;
    if (const std::optional<int> elsewhere = rates_.usual(namesake_group(port)))
      return port.rate < *elsewhere;
    return port.rate < rates_.usual(sibling_group(port)).value_or(0) &&
           rates_.count(sibling_group(port), port.rate) == 1;
  }

  // A few Ethernet ports beside many InfiniBand ones are the front end.
  [[nodiscard]] bool is_mixed(const ListedPort& port) const {
    if (port.link_layer.empty()) return false;
    const int layer = layer_number_of(port);
    if (layers_.usual(namesake_group(port)).value_or(layer) != layer) return true;
    const int alike = layers_.count(rate_group(port), layer);
    const int others = layers_.count(rate_group(port), 1 - layer);
    return port.rate > 0 && alike * 2 > others && (alike < others || (alike == others && layer == 0));
  }

  Tally links_, links_per_card_, rates_, layers_;
};

}  // namespace

void judge_ports(std::vector<ListedPort>& ports) {
  const PortJudge judge(ports);
  for (ListedPort& port : ports) port.finding = judge.finding_of(port);
}

}  // namespace gpunode
