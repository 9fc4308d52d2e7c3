#include "knowledge/port_listing.h"

#include <algorithm>

#include "base/format.h"
#include "base/pattern.h"

namespace gpunode {
namespace {

// Bounds memory: 2,048 hosts with 16 ports each.
constexpr size_t kMostListedPorts = 32768;

// The first number in the text, without its fraction.
int first_number_in(std::string_view text) {
  static const Pattern number(R"(\d{1,6})");
  const std::optional<Views> found = number.find(text);
  return found ? static_cast<int>(to_integer(found->front()).value_or(0)) : 0;
}

// "Active", "4: ACTIVE" or "PORT_ACTIVE (4)"
std::optional<ListedState> listed_state(std::string_view value) {
  const std::string state = lower(value);
  if (contains(state, "down")) return ListedState::down;
  if (contains(state, "init") || contains(state, "armed")) return ListedState::initializing;
  return contains(state, "active") ? std::optional(ListedState::active) : std::nullopt;
}

std::string listed_link_layer(std::string_view value) {
  if (value.starts_with("Ethernet")) return "Ethernet";
  return value.starts_with("InfiniBand") || value == "IB" ? "InfiniBand" : "";
}

}  // namespace

void PortReader::read(std::string_view text, const Span& part) {
  size_t start = part.begin;
  if (start > 0) start += cut(text.substr(start - 1), "\n").first.size();
  while (start < part.end) {
    const std::string_view line = cut(text.substr(start), "\n").first;
    read_line(trim(line));
    start += line.size() + 1;
  }
}

void PortReader::read_line(std::string_view line) {
  // "Physical state" and its like are keys only so that they are not read as "state".
  static const Pattern field(
      R"(^(?:([\w.-]{1,253}): )?(?:.{0,100}? )??)"
      R"((CA type:|CA:? '|Infiniband device '|hca_id:|board_id:|System image GUID:|sys_image_guid:|Port \d+:|port:)"
      R"(|Physical state:|phys state:|[Ss]tate:|[Rr]ate:|active_width:|active_speed:|Link layer:|link_layer:))"
      R"( ?(.{0,100})$)");
  static const Pattern hosts(R"(^([a-z][\w.,\[\]-]{0,252})(?: \(\d+\))?$)");
  if (const std::optional<Views> heading = follows_rule_ ? hosts.find(line) : std::nullopt)
    heading_ = (*heading)[1];
  follows_rule_ = line.starts_with("----------");
  const std::optional<Views> groups = field.find(line);
  if (!groups) return;
  const std::string_view prefix = (*groups)[1];
  std::string name = prefix.empty() ? heading_ : std::string(prefix);
  if (to_unsigned(name)) name.insert(0, "task ");  // srun --label
  if (hosts_.size() >= kMostListedPorts && !hosts_.contains(name)) name.clear();
  Host& host = hosts_[name];
  host.next.host = name;
  read_field(host, lower((*groups)[2]), (*groups)[3]);
}

void PortReader::read_field(Host& host, std::string_view key, std::string_view value) {
  ListedPort& next = host.next;
  if (key.ends_with('\'') || key == "hca_id:") {
    const auto [adapter, rest] = cut(value, "'");
    next.adapter = adapter;
    next.number = std::max(first_number_in(rest), 1);
    next.model = next.card = "";
    host.last.reset();
  } else if (key == "ca type:" || key == "board_id:") {
    next.model = value;
  } else if (key.ends_with("guid:")) {
    next.card = contains(value, "00000000000") || value == "0000:0000:0000:0000" ? "" : value;
  } else if (key.starts_with("port")) {
    next.number = first_number_in(key == "port:" ? value : key);
    host.last.reset();
  } else if (key == "state:" && !host.last && !next.adapter.empty()) {
    if (const std::optional<ListedState> state = listed_state(value)) add_port(host, *state);
  } else if (host.last) {
    ListedPort& port = result_.ports[*host.last];
    if (key == "rate:" && port.rate == 0) port.rate = first_number_in(value);
    if (key == "active_width:") host.lanes = first_number_in(value) % 100;
    if (key == "active_speed:") port.rate = host.lanes * first_number_in(value);
    if (key.ends_with("layer:")) port.link_layer = listed_link_layer(value);
  }
}

void PortReader::add_port(Host& host, ListedState state) {
  if (result_.ports.size() >= kMostListedPorts) {
    ++result_.unread;
    return;
  }
  // A port that comes again belongs to another run, or to another host without a prefix.
  const std::string name = name_of_port(host.next);
  if (host.seen.contains(name)) host.seen.clear();
  if (host.seen.empty()) host.next.listing = listings_++;
  host.seen.insert(name);
  host.next.state = state;
  host.last = result_.ports.size();
  result_.ports.push_back(host.next);
}

std::string name_of_port(const ListedPort& port) {
  return fmt::format("{}:{}{}{}", port.adapter, port.number, port.host.empty() ? "" : " on ", port.host);
}

}  // namespace gpunode
