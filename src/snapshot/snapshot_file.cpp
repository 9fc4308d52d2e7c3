#include "snapshot/snapshot_file.h"

#include "base/build_version.h"
#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"

namespace gpunode {

Tree snapshot_to_tree(const Snapshot& snapshot) {
  Tree document = Tree::object({{"schema", kSnapshotSchema}, {"gpunode", build_version()}});
  const Tree sections = encode(snapshot);
  for (const auto& [name, section] : sections.members()) document.append(name, section);
  return document;
}

Result<void> merge_sections(const Tree& sections, Snapshot& snapshot) { return decode(sections, snapshot); }

Result<Snapshot> parse_snapshot(std::string_view text) {
  if (trim(text).empty()) return fail("the file is empty");
  const Result<Tree> document = parse_json(text);
  if (!document) return fail(document.error());
  const std::string& schema = (*document)["schema"].text();
  if (schema.empty()) return fail("not a gpunode snapshot: it has no \"schema\"");
  if (schema != kSnapshotSchema) {
    const bool newer = schema.starts_with("gpunode.snapshot/");
    return fail(fmt::format("its schema is \"{}\", and this gpunode reads \"{}\"; {}", shorten(schema, 60),
                            kSnapshotSchema,
                            newer ? "a newer gpunode may read it" : "`gpunode snapshot` writes one"));
  }
  if (document->find("system") == nullptr) return fail("at /system: the section is missing");
  Snapshot snapshot;
  if (const Result<void> merged = merge_sections(*document, snapshot); !merged) return fail(merged.error());
  return snapshot;
}

}  // namespace gpunode
