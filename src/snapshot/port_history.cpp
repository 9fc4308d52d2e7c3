#include "snapshot/port_history.h"

#include <algorithm>

#include "base/codec.h"
#include "base/documents.h"
#include "host/write.h"

namespace gpunode {
namespace {

struct PortHistoryFile {
  std::string schema = "gpunode.ports/1";
  std::string boot;
  std::vector<PortHistory> ports;
  GPUNODE_FIELDS(schema, boot, ports)
};

bool was_reset(const PortCounters& before, const PortCounters& now) {
  return std::ranges::any_of(now, [&](const auto& counter) {
    const auto old = before.find(counter.first);
    return old != before.end() && old->second > counter.second;
  });
}

}  // namespace

std::vector<PortHistory> recall_ports(const Host& host, const std::string& boot) {
  PortHistoryFile stored;
  const Result<void> read =
      host.read(kPortHistoryPath).and_then(parse_json).and_then([&](const Tree& document) {
        return decode(document, stored);
      });
  if (!read || stored.schema != PortHistoryFile().schema || stored.boot != boot) return {};
  return std::move(stored.ports);
}

Result<void> remember_ports(const Host& host, const std::string& boot,
                            const std::vector<PortHistory>& ports) {
  return replace_file(host, std::string(kPortHistoryPath),
                      to_json(encode(PortHistoryFile{.boot = boot, .ports = ports})) + "\n");
}

void add_reading(PortHistory& history, CounterReading reading) {
  constexpr int64_t kLeastSpacing = 300;
  std::vector<CounterReading>& readings = history.readings;
  std::erase_if(readings, [&](const CounterReading& old) {
    return old.since_boot < reading.since_boot - kPortWindowSeconds ||
           was_reset(old.counters, reading.counters);
  });
  // A quiet port keeps one reading, and a noisy one about a dozen.
  const size_t count = readings.size();
  if ((count > 0 && readings.back().counters == reading.counters) ||
      (count > 1 && readings[count - 1].since_boot - readings[count - 2].since_boot < kLeastSpacing))
    readings.pop_back();
  readings.push_back(std::move(reading));
}

}  // namespace gpunode
