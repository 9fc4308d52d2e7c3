#include "checks/records/record_job.h"

#include <array>

#include "base/worker.h"
#include "driver/gpu_reader.h"
#include "host/kernel_log.h"

namespace gpunode {
namespace {

using Count = std::optional<uint64_t>;

Count sum_of(Count first, Count second) {
  return first || second ? Count(first.value_or(0) + second.value_or(0)) : std::nullopt;
}

Count field_count(GpuReader& reader, unsigned id, unsigned link = 0) {
  nvml::FieldValue field{.id = id, .scope = link};
  if (reader.call(reader.library().nvmlDeviceGetFieldValues, reader.device(), 1, &field) != nvml::kSuccess ||
      field.status != nvml::kSuccess)
    return std::nullopt;
  return field.type == nvml::kTypeUnsigned ? static_cast<unsigned>(field.value) : field.value;
}

// Which of the three ways a GPU answers depends on its generation.
Count link_count(GpuReader& reader, unsigned kind, unsigned field,
                 std::optional<unsigned> newest_field = {}) {
  const GpuLinks& links = reader.gpu().links;
  Count total;
  for (const std::vector<unsigned>* list : {&links.nvlinks_up, &links.nvlinks_down}) {
    for (const unsigned link : *list) {
      Count count = reader.get<nvml::Wide>(reader.library().nvmlDeviceGetNvLinkErrorCounter, reader.device(),
                                           link, kind);
      if (!count) count = field_count(reader, field, link);
      if (!count && newest_field) count = field_count(reader, *newest_field, link);
      total = sum_of(total, count);
    }
  }
  return total;
}

Count remapped_rows(GpuReader& reader) {
  unsigned corrected = 0;
  unsigned uncorrected = 0;
  unsigned flag = 0;
  if (reader.call(reader.library().nvmlDeviceGetRemappedRows, reader.device(), &corrected, &uncorrected,
                  &flag, &flag) == nvml::kSuccess)
    return uint64_t{corrected} + uncorrected;
  return sum_of(field_count(reader, nvml::kFieldRemappedCorrected),  // in MIG mode
                field_count(reader, nvml::kFieldRemappedUncorrected));
}

ErrorCounts read_error_counts(GpuReader& reader) {
  const nvml::Library& api = reader.library();
  const GpuMemoryHealth& memory = reader.gpu().memory;
  const auto lifetime = [&](unsigned kind) {
    return reader.get<nvml::Wide>(api.nvmlDeviceGetTotalEccErrors, reader.device(), kind, nvml::kAggregate);
  };
  ErrorCounts counts;
  const auto add = [&](const char* name, Count count) {
    if (count) counts[name] = *count;
  };
  add("corrected", memory.corrected);
  add("uncorrected", memory.uncorrected);
  add("lifetime_corrected", lifetime(nvml::kCorrected));
  add("lifetime_uncorrected", lifetime(nvml::kUncorrected));
  add("remapped_rows", remapped_rows(reader));
  add("retired_pages", sum_of(field_count(reader, nvml::kFieldRetiredCorrected),
                              field_count(reader, nvml::kFieldRetiredUncorrected)));
  add("remap_pending", memory.remap_pending);
  add("remap_failed", memory.remap_failed);
  add("pcie_replays", reader.get<unsigned>(api.nvmlDeviceGetPcieReplayCounter, reader.device()));
  add("nvlink_replays", link_count(reader, nvml::kLinkReplays, nvml::kFieldLinkReplays));
  add("nvlink_recoveries",
      link_count(reader, nvml::kLinkRecoveries, nvml::kFieldLinkRecoveries, nvml::kFieldLinkRecoveryEvents));
  add("nvlink_crc_errors",
      link_count(reader, nvml::kLinkFlitErrors, nvml::kFieldLinkCrcErrors, nvml::kFieldLinkReceiveErrors));
  return counts;
}

BoardReading read_board(const nvml::Library& api, unsigned index) {
  GpuReader reader(api, index);
  reader.read_identity();
  reader.read_mig();
  reader.read_health();
  std::array<char, nvml::kTextSize> firmware{};
  reader.call(api.nvmlDeviceGetGspFirmwareVersion, reader.device(), firmware.data());
  BoardReading reading{
      .index = index,
      .uuid = reader.gpu().uuid,
      .board = {.serial = reader.gpu().serial,
                .part_number = reader.get_text(api.nvmlDeviceGetBoardPartNumber, reader.device()),
                .vbios = reader.get_text(api.nvmlDeviceGetVbiosVersion, reader.device()),
                .inforom = reader.get_text(api.nvmlDeviceGetInforomImageVersion, reader.device()),
                .gsp_firmware = firmware.data()},
      .counts = read_error_counts(reader)};
  if (const std::optional<DriverFault>& fault = reader.gpu().fault) reading.lost = describe(*fault);
  return reading;
}

LogReading read_new_faults(const Host& host, std::optional<int64_t> after) {
  LogReading reading;
  KernelLogParser parser;
  const Result<void> read = for_each_kernel_record(host, [&](const KernelRecord& record) {
    if (after && !reading.position && record.sequence > *after + 1)
      reading.gap = "some of the kernel log was overwritten before it was read";
    reading.position = record.sequence;
    if (after && record.sequence > *after) parser.add_record(record);
  });
  if (!read) reading.gap = read.error().message;
  for (const KernelEvent& event : parser.events()) {
    if (event.is_fault())
      reading.faults.push_back({event.gpu, event.code, event.kind == EventKind::switch_xid, event.text});
  }
  return reading;
}

}  // namespace

void serve_check_record(const Host& host, const RecordRequest& request) {
  if (request.reads_log) send_reply(RecordReply{.log = read_new_faults(host, request.log_position)});
  if (request.gpus.empty()) return;
  const NvmlSession session(host, request.session);
  if (!session.state().answered()) return;
  NvmlSession::for_each_gpu(request.gpus, [&](unsigned index) {
    send_reply(RecordReply{.gpu = read_board(session.nvml(), index)});
  });
  session.shut_down();
}

}  // namespace gpunode
