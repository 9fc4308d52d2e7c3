#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "knowledge/phrase_finder.h"

namespace gpunode {

enum class ListedState : uint8_t { down, initializing, active };

constexpr auto names_of(ListedState /*tag*/) {
  return std::to_array<std::string_view>({"down", "initializing", "active"});
}

// A port in the output of ibstat, ibstatus or ibv_devinfo. What the text does not give is empty, or zero.
struct ListedPort {
  std::string host, adapter;
  int number = 1;
  ListedState state = ListedState::down;
  int rate = 0;            // in Gb/s
  std::string link_layer;  // "InfiniBand" or "Ethernet"
  std::string model;
  std::string card;          // the GUID that a card's functions share
  size_t listing = 0;        // the same for the ports of one run of the program
  std::string_view finding;  // an id, set by judge_ports()
};

struct PortListing {
  std::vector<ListedPort> ports;
  size_t unread = 0;  // the ports past the limit
};

// Collects the ports of any number of hosts, whose lines may be interleaved, in bounded memory.
class PortReader {
 public:
  // Reads the lines that start in `part` of a text from a LogCleaner.
  void read(std::string_view text, const Span& part);
  [[nodiscard]] PortListing finish() { return std::move(result_); }

 private:
  struct Host {
    ListedPort next;             // what the headings above say of the next port
    std::optional<size_t> last;  // the port that further fields describe
    int lanes = 0;
    std::set<std::string> seen;
  };
  void read_line(std::string_view line);
  void read_field(Host& host, std::string_view key, std::string_view value);
  void add_port(Host& host, ListedState state);

  PortListing result_;
  std::map<std::string, Host> hosts_;
  std::string heading_;  // the hosts that dshbak or `clush -b` names between two rules
  bool follows_rule_ = false;
  size_t listings_ = 0;
};

// Sets the finding of each port that stands out among its siblings, or among its namesakes on other hosts.
void judge_ports(std::vector<ListedPort>& ports);

// "mlx5_3:1 on gpu017"
std::string name_of_port(const ListedPort& port);

}  // namespace gpunode
