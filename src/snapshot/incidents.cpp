#include "snapshot/incidents.h"

#include <algorithm>

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr std::string_view kIncidentsSchema = "gpunode.incidents/1";
constexpr size_t kMostIncidents = 128;

struct IncidentsFile {
  std::string schema;
  Incidents incidents;
  GPUNODE_FIELDS(schema, incidents)
};

Result<Incidents> parse_incidents(const Tree& document) {
  if (document["schema"].text() != kIncidentsSchema)
    return fail(fmt::format("its schema is not {}", kIncidentsSchema));
  IncidentsFile file;
  return decode(document, file).map([&] { return file.incidents; });
}

}  // namespace

Result<Incidents> read_incidents(const Host& host) {
  const Result<std::string> bytes = host.read(kIncidentsPath);
  if (!bytes) return fail(bytes.error());
  return parse_json(*bytes).and_then(parse_incidents).map_error([](const Error& error) {
    return Error{.message = fmt::format("{}: {}; test the GPUs with `gpunode check`, then remove it",
                                        kIncidentsPath, error.message)};
  });
}

Result<void> write_incidents(const Host& host, Incidents incidents) {
  while (incidents.size() > kMostIncidents) {
    const auto closed = std::ranges::find_if_not(incidents, &Incident::is_open);
    incidents.erase(closed != incidents.end() ? closed : incidents.begin());
  }
  const IncidentsFile file{.schema = std::string(kIncidentsSchema), .incidents = std::move(incidents)};
  return replace_file(host, kIncidentsPath, to_json(encode(file)) + "\n", Flush::to_disk);
}

}  // namespace gpunode
