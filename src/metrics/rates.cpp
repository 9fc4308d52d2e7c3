#include "metrics/rates.h"

#include <algorithm>
#include <climits>

#include "metrics/nvml_sources.h"

namespace gpunode {
namespace {

using nvml::kSuccess;

// A newer driver may assume that the query's array is longer than ours, so leave spare room after it.
struct PaddedQuery {
  nvml::GpmQuery query;
  std::array<nvml::GpmMetric, 2 * nvml::kMaxGpmMetrics> spare;
};

void compare(GpuReader& reader, nvml::GpmSample earlier, nvml::GpmSample later, const Fields& fields,
             FieldValues& values) {
  const auto padded = std::make_unique<PaddedQuery>();
  nvml::GpmQuery& query = padded->query;
  query.version = nvml::kGpmQueryVersion;
  query.earlier = earlier;
  query.later = later;
  for (const Field* field : fields) query.metrics.at(query.count++).id = field->argument.value_or(0);
  if (reader.call(reader.library().nvmlGpmMetricsGet, &query) != kSuccess) return;
  for (size_t at = 0; at < fields.size(); ++at) {
    const nvml::GpmMetric& metric = query.metrics.at(at);
    std::string text = metric.status == kSuccess ? convert(*fields[at], metric.value) : "";
    if (!text.empty()) values[std::string(fields[at]->name)] = std::move(text);
  }
}

std::optional<uint64_t> read_kibibytes(GpuReader& reader, const Field& field) {
  const unsigned link = field.argument.value_or(UINT_MAX);  // UINT_MAX means all links
  std::vector<nvml::FieldValue> counters;
  if (field.source != "nvlink_received") counters.push_back({.id = nvml::kFieldNvLinkSent, .scope = link});
  if (field.source != "nvlink_sent") counters.push_back({.id = nvml::kFieldNvLinkReceived, .scope = link});
  read_field_values(reader, counters);
  uint64_t sum = 0;
  for (const nvml::FieldValue& counter : counters) {
    if (counter.status != kSuccess) return std::nullopt;
    sum += counter.value;
  }
  return sum;
}

}  // namespace

Profiler::Sample Profiler::take_sample(GpuReader& reader) const {
  const nvml::Library& nvml = reader.library();
  nvml::GpmSupport support{.version = nvml::kGpmSupportVersion};
  if (nvml.nvmlGpmSampleFree.pointer == nullptr ||
      reader.call(nvml.nvmlGpmQueryDeviceSupport, reader.device(), &support) != kSuccess ||
      support.supported == 0)
    return nullptr;
  const auto allocated = reader.get<nvml::GpmSample>(nvml.nvmlGpmSampleAlloc);
  if (!allocated) return nullptr;
  Sample sample(*allocated, nvml.nvmlGpmSampleFree.pointer);
  const nvml::Status status =
      instance_ ? reader.call(nvml.nvmlGpmMigSampleGet, reader.device(), *instance_, sample.get())
                : reader.call(nvml.nvmlGpmSampleGet, reader.device(), sample.get());
  if (status != kSuccess) sample.reset();
  return sample;
}

bool Profiler::read(GpuReader& reader, const Fields& fields, FieldValues& values) {
  if (fields.empty()) return false;
  const Sample earlier = std::exchange(earlier_, take_sample(reader));
  if (earlier && earlier_) compare(reader, earlier.get(), earlier_.get(), fields, values);
  return !earlier && earlier_;
}

bool NvLinkRates::read(GpuReader& reader, const Fields& fields, FieldValues& values) {
  bool began = false;
  for (const Field* field : fields) {
    const std::optional<uint64_t> kibibytes = read_kibibytes(reader, *field);
    if (!kibibytes) continue;
    const Total now{.kibibytes = *kibibytes, .at = Clock::now()};
    const auto [entry, is_first] = earlier_.try_emplace(field, now);
    const Total earlier = std::exchange(entry->second, now);
    if (is_first || now.kibibytes < earlier.kibibytes) {
      began = true;
      continue;
    }
    const double milliseconds = std::chrono::duration<double, std::milli>(now.at - earlier.at).count();
    const double rate = static_cast<double>(now.kibibytes - earlier.kibibytes) / milliseconds;
    values[std::string(field->name)] = convert(*field, static_cast<uint64_t>(rate));
  }
  return began;
}

}  // namespace gpunode
