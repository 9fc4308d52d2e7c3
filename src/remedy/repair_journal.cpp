#include "remedy/repair_journal.h"

#include <algorithm>

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr std::string_view kJournalSchema = "gpunode.repairs/1";
constexpr size_t kLargestJournal = 4 * kMebibyte;

struct JournalFile {
  std::string schema;
  RepairRecords entries;
  GPUNODE_FIELDS(schema, entries)
};

Result<RepairRecords> parse_repair_journal(std::string_view bytes) {
  const Result<Tree> document = parse_json(bytes);
  if (!document) return fail(document.error());
  if ((*document)["schema"].text() != kJournalSchema)
    return fail(fmt::format("its schema is not {}", kJournalSchema));
  JournalFile file;
  return decode(*document, file).map([&] { return file.entries; });
}

}  // namespace

Result<RepairRecords> read_repair_journal(const Host& host) {
  const Result<std::string> bytes = host.read(kRepairJournalPath, kLargestJournal);
  if (!bytes) return bytes.error().is_absence() ? Result<RepairRecords>() : fail(bytes.error());
  return parse_repair_journal(*bytes).map_error([](const Error& error) {
    return Error{.message = fmt::format("{}: {}; remove it to start a new journal", kRepairJournalPath,
                                        error.message)};
  });
}

Result<void> write_repair_journal(const Host& host, const RepairRecords& records) {
  const JournalFile file{.schema = std::string(kJournalSchema), .entries = records};
  return replace_file(host, kRepairJournalPath, to_json(encode(file)) + "\n", WriteOptions{.flush = true});
}

void make_room_for_record(RepairRecords& records, const std::function<bool(const RepairRecord&)>& is_needed) {
  while (records.size() >= kMostJournalEntries) {
    const auto spare = std::ranges::find_if_not(records, is_needed);
    records.erase(spare != records.end() ? spare : records.begin());
  }
}

}  // namespace gpunode
