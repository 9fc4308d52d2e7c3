#include "driver/mig_record.h"

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr std::string_view kMigRecordSchema = "gpunode.mig-record/1";

}  // namespace

Result<MigRecord> read_mig_record(const Host& host) {
  const Result<std::string> bytes = host.read(kMigRecordPath);
  if (!bytes) return fail(bytes.error());
  MigRecord record;
  const Result<void> decoded = parse_json(*bytes).and_then([&](const Tree& document) -> Result<void> {
    if (document["schema"].text() != kMigRecordSchema)
      return fail(fmt::format("its schema is not {}", kMigRecordSchema));
    return decode(document, record);
  });
  if (!decoded) return fail(fmt::format("{}: {}", kMigRecordPath, decoded.error().message));
  return record;
}

Result<void> write_mig_record(const Host& host, const MigRecord& record) {
  const Tree document =
      Tree::object({{"schema", kMigRecordSchema}, {"name", record.name}, {"gpus", encode(record.gpus)}});
  return replace_file(host, kMigRecordPath, to_json(document) + "\n", Flush::to_disk);
}

bool has_layout(const Gpu& gpu, const GpuLayout& layout) {
  if (gpu.mig_enabled.value_or(false) != layout.enabled) return false;
  if (layout.mode_only) return true;
  MigCounts present;
  MigCounts wanted;
  for (const MigInstance& instance : *gpu.mig_instances)
    ++present[std::string(cut(instance.profile(), "gb").first)];
  for (const auto& [profile, count] : layout.devices) wanted[std::string(cut(profile, "gb").first)] += count;
  return present == wanted;
}

}  // namespace gpunode
