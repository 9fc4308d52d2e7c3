#include "knowledge/kernel_messages.h"

#include <algorithm>

#include "base/fields.h"
#include "base/text.h"
#include "knowledge/phrase_finder.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

std::vector<KernelMessage> read_kernel_message_table() {
  std::vector<KernelMessage> messages;
  for (const Views& row : read_table("kernel_messages.tsv")) {
    // The part in braces may end within a word.
    const std::string_view marked = cut(cut(row[0], "{").second, "}").first;
    messages.push_back({.kind = from_name<EventKind>(row[4]).value_or(EventKind::xid),
                        .phrase = marked.empty() ? std::string(row[0]) : std::string(marked) + "*",
                        .context = row[5]});
  }
  return messages;
}

}  // namespace

const std::vector<KernelMessage>& all_kernel_messages() {
  static const std::vector<KernelMessage> messages = read_kernel_message_table();
  return messages;
}

const KernelMessage* match_kernel_message(std::string_view line) {
  static const PhraseFinder finder = PhraseFinder::of_rows(all_kernel_messages());
  const std::vector<KernelMessage>& messages = all_kernel_messages();
  size_t first = messages.size();
  for (const PhraseMatch& match : finder.find(line)) {
    // Spelling matters here: the driver follows "RmInitAdapter failed" with "rm_init_adapter failed".
    if (match.is_verbatim && contains(line, messages[match.phrase].context))
      first = std::min(first, match.phrase);
  }
  return first < messages.size() ? &messages[first] : nullptr;
}

}  // namespace gpunode
