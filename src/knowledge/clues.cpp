#include "knowledge/clues.h"

#include <algorithm>
#include <cstring>

#include "base/format.h"
#include "base/pattern.h"
#include "knowledge/catalog.h"
#include "knowledge/error_codes.h"
#include "knowledge/kernel_messages.h"
#include "knowledge/xids.h"

namespace gpunode {
namespace {

constexpr size_t kWindowSize = size_t{128} << 10U;
// Windows overlap by this much on each side, so that no match is lost or truncated at a boundary.
constexpr size_t kMargin = PhraseFinder::kLongestMatch;
// Bounds memory, since a log can hold any number of different undocumented Xids.
constexpr size_t kMostCodes = 512;

Strength strength_of(XidClass kind) {
  if (kind == XidClass::application) return Strength::incidental;
  return kind == XidClass::hardware ? Strength::decisive : Strength::weak;
}

Clue xid_clue(const Code& code) {
  const Xid unlisted{.meaning = "NVIDIA does not document this number",
                     .action = "Treat it as a warning, and see whether the GPU still works.",
                     .causes = {"gpu-xid-fault"}};
  const Xid* listed = find_xid(code.number);
  const Xid& xid = listed != nullptr ? *listed : unlisted;
  const bool has_recovered = code.is_benign && xid.kind == XidClass::verdict;
  return {.strength = code.is_benign ? Strength::incidental : strength_of(xid.kind),
          .causes = has_recovered ? Strings() : xid.causes,
          .note = CodeNote{
              .kind = "Xid", .number = code.number, .meaning = xid.meaning + ".", .action = xid.action}};
}

Clue sxid_clue(const Code& code) {
  return {.strength = code.is_benign ? Strength::incidental : Strength::decisive,
          .causes = {"nvlink-down"},
          .note = CodeNote{.kind = "SXid",
                           .number = code.number,
                           .meaning = "An NVSwitch reported an error.",
                           .action =
                               "If the line says Fatal, drain the node and reset all its GPUs and switches. "
                               "If it says Non-fatal, watch the link."}};
}

Clue error_clue(const ErrorCode& error) {
  return {.strength = error.strength,
          .causes = error.causes,
          .note = CodeNote{.kind = error.api == Api::cuda ? "CUDA error" : "NVML error",
                           .number = error.number,
                           .names = error.names,
                           .message = error.message,
                           .meaning = error.meaning}};
}

Clue clue_for(const Code& code) {
  if (code.kind == CodeKind::xid) return xid_clue(code);
  if (code.kind == CodeKind::sxid) return sxid_clue(code);
  return error_clue(*find_error_code(code.kind == CodeKind::cuda ? Api::cuda : Api::nvml, code.number));
}

// Empty unless every word is an id, or the "error[id]:" of a report.
std::vector<Clue> id_clues(std::string_view text) {
  if (contains(text, "gpunode["))
    text = cut(cut(text, "gpunode[").second, "]").first;  // a Slurm drain reason
  std::vector<Clue> clues;
  for (const std::string_view word : words(text, " \n,")) {
    const std::string_view bare = trim(contains(word, "[") ? cut(word, "[").second : word, "]:\"'`");
    const std::string id = replace_all(lower(bare), "_", "-");
    if (find_entry(id) == nullptr) return {};
    clues.push_back({.text = id, .strength = Strength::decisive, .causes = {id}});
  }
  return clues;
}

// `matches` are in the order of their starts.
bool lies_in_any(const Span& span, const std::vector<PhraseMatch>& matches) {
  auto match = std::ranges::lower_bound(matches, span.begin - std::min(span.begin, kMargin), {},
                                        [](const PhraseMatch& each) { return each.span.begin; });
  for (; match != matches.end() && match->span.begin < span.end; ++match) {
    if (match->span.overlaps(span) && all_signatures()[match->phrase].strength <= Strength::likely)
      return true;
  }
  return false;
}

// string_view::find stops at each copy of the first letter, and memmem skips ahead.
size_t find_far(std::string_view text, std::string_view part, size_t from) {
  const void* found = ::memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found == nullptr ? std::string_view::npos
                          : static_cast<size_t>(static_cast<const char*>(found) - text.data());
}

// The ids in gpunode's own "error[id]", as a report and the shim print it.
std::vector<std::pair<const CatalogEntry*, Span>> find_reported_ids(std::string_view text) {
  constexpr std::string_view kLabel = "error[";
  constexpr size_t kLongestId = 64;
  std::vector<std::pair<const CatalogEntry*, Span>> found;
  for (size_t at = find_far(text, kLabel, 0); at != std::string_view::npos;
       at = find_far(text, kLabel, at + 1)) {
    const std::string_view id = cut(text.substr(at + kLabel.size(), kLongestId), "]").first;
    if (const CatalogEntry* entry = find_entry(id))
      found.emplace_back(entry, Span{at, at + kLabel.size() + id.size()});
  }
  return found;
}

// The driver logs these refusals just before it logs that it has loaded, so that load does not make them old.
bool is_refusal(const Clue& clue) {
  return !clue.causes.empty() && has({"pci-bar-unassigned", "nouveau-loaded", "gpu-unsupported-by-driver",
                                      "open-module-required", "proprietary-module-required"},
                                     clue.causes.front());
}

// One clue for each finding, with all the ports that show it.
std::vector<Clue> port_clues(const std::vector<ListedPort>& ports) {
  constexpr size_t kMostNamed = 16;
  std::map<std::string_view, Strings> names;
  for (const ListedPort& port : ports) {
    if (port.finding.empty()) continue;
    const bool is_slow = port.finding == "rdma-link-slow";
    names[port.finding].push_back(name_of_port(port) +
                                  (is_slow ? fmt::format(" at {} Gb/s", port.rate) : ""));
  }
  std::vector<Clue> clues;
  for (const auto& [id, list] : names) {
    const ListedPort& first = *std::ranges::find(ports, id, &ListedPort::finding);
    clues.push_back({.text = join_some(list, kMostNamed),
                     .strength = Strength::likely,
                     .causes = {std::string(id)},
                     .origin = {.host = first.host, .adapter = first.adapter}});
  }
  return clues;
}

}  // namespace

void ClueCollector::feed(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size(); at += kWindowSize) {
    cleaner_.feed(bytes.substr(at, kWindowSize), window_);
    if (window_.size() < kWindowSize) continue;
    search(window_.size() - kMargin);
    dropped_ += window_.size() - 2 * kMargin;
    window_.erase(0, window_.size() - 2 * kMargin);
    searched_ = kMargin;
  }
}

TextEvidence ClueCollector::finish() {
  cleaner_.finish(window_);
  if (searched_ == 0 && window_.size() < kMargin) {
    if (std::vector<Clue> ids = id_clues(window_); !ids.empty()) return {.clues = std::move(ids)};
    if (const std::optional<Code> code = parse_code_query(window_)) add_code(*code, {}, false);
  }
  search(window_.size());
  withdraw_recovered();
  messages_.insert(messages_.end(), codes_.begin(), codes_.end());
  PortListing listing = ports_.finish();
  judge_ports(listing.ports);
  std::vector<Clue> clues = port_clues(listing.ports);
  for (auto& [clue, offset] : messages_) {
    clue.is_old = offset < last_boot_ || (offset < last_load_ && !is_refusal(clue));
    if (clue.note) clue.note->is_old = clue.is_old;
    clue.origin = job_.with_host(clue.origin);
    clues.push_back(std::move(clue));
  }
  return {.clues = std::move(clues),
          .contexts = contexts_,
          .reporter = reporter_,
          .job = job_.failure(),
          .listing = std::move(listing)};
}

void ClueCollector::withdraw_recovered() {
  const bool others_failed = std::ranges::any_of(seen_signatures_, [&](const auto& seen) {
    return !recoveries_.follows(seen.first) && messages_[seen.second].clue.strength != Strength::incidental;
  });
  for (const auto& [signature, at] : seen_signatures_) {
    if (recoveries_.follows(signature)) recoveries_.revise(signature, others_failed, messages_[at].clue);
  }
}

size_t ClueCollector::kernel_offset_of(const Span& span) const {
  constexpr size_t kLongestPrefix = 200;
  static const Pattern kernel_prefix(R"((?:kernel: |(?:^|\n)\[ ?\d+\.\d+\] |(?:^|\n)\d+,\d+,\d+,)[^\n]*$)");
  const size_t from = span.begin - std::min(span.begin, kLongestPrefix);
  return kernel_prefix.find(std::string_view(window_).substr(from, span.begin - from)) ? dropped_ + span.begin
                                                                                       : kNotFromKernel;
}

void ClueCollector::search(size_t limit) {
  const auto is_new = [&](const Span& span) { return span.begin >= searched_ && span.begin < limit; };
  const size_t known = messages_.size() + codes_.size();
  folded_.assign(window_);
  const std::vector<PhraseMatch> matches = locate_signatures(folded_);
  for (const PhraseMatch& match : matches) {
    if (is_new(match.span)) add_message(match);
  }
  recoveries_.read(folded_, matches, {searched_, limit}, dropped_);
  for (const auto& [entry, span] : find_reported_ids(window_)) {
    // They count as signatures beyond those of the table.
    const size_t number = all_signatures().size() + static_cast<size_t>(entry - catalog().data());
    if (!is_new(span) || !seen_signatures_.emplace(number, messages_.size()).second) continue;
    messages_.push_back(
        {{.text = entry->id, .strength = Strength::decisive, .causes = {entry->id}}, kNotFromKernel});
  }
  for (const auto& [code, span] : find_code_mentions(folded_)) {
    if (!is_new(span)) continue;
    const bool is_error_code = code.kind == CodeKind::cuda || code.kind == CodeKind::nvml;
    if (!seen_codes_.contains(code)) add_code(code, span, is_error_code && lies_in_any(span, matches));
    if (const auto seen = seen_codes_.find(code); seen != seen_codes_.end() && !is_error_code)
      codes_[seen->second].offset = dropped_ + span.begin;
  }
  // A message's own words say nothing about where it was printed.
  if (messages_.size() + codes_.size() > known) add_contexts(folded_, matches, contexts_);
  if (messages_.empty()) find_reporter(folded_, reporter_);
  if (job_.read(folded_, {searched_, limit})) ports_.read(window_, {searched_, limit});
  find_restarts(limit);
}

void ClueCollector::add_message(const PhraseMatch& match) {
  const Signature& signature = all_signatures()[match.phrase];
  const auto [seen, is_first] = seen_signatures_.emplace(match.phrase, messages_.size());
  if (signature.strength == Strength::victim) job_.add_victim(line_around(window_, match.span));
  if (is_first) {
    messages_.push_back({{.text = match.text,
                          .strength = signature.strength,
                          .causes = signature.causes,
                          .origin = read_origin(line_around(window_, match.span)),
                          .position = dropped_ + match.span.begin}});
  }
  size_t& offset = messages_[seen->second].offset;
  if (offset != kNotFromKernel) offset = kernel_offset_of(match.span);
}

void ClueCollector::find_restarts(size_t limit) {
  // These need their exact spelling: nvidia-modeset logs the second with a capital L, which is no reload.
  const std::string_view driver_loaded =
      std::ranges::find(all_kernel_messages(), EventKind::driver_loaded, &KernelMessage::kind)->phrase;
  for (const auto& [words, last] :
       {std::pair(kFirstKernelMessage, &last_boot_), std::pair(driver_loaded, &last_load_)}) {
    for (size_t at = find_far(window_, words, searched_); at < limit; at = find_far(window_, words, at + 1)) {
      // /proc/version also starts with "Linux version", so only a line from the kernel counts as a boot.
      if (last == &last_load_ || kernel_offset_of({at, at}) != kNotFromKernel) *last = dropped_ + at;
    }
  }
}

void ClueCollector::add_code(const Code& code, const Span& span, bool is_in_message) {
  const bool is_undocumented =
      code.kind == CodeKind::sxid || (code.kind == CodeKind::xid && find_xid(code.number) == nullptr);
  if (is_undocumented && seen_codes_.size() >= kMostCodes) return;
  seen_codes_.emplace(code, codes_.size());
  Clue& clue = codes_.emplace_back(Occurrence{clue_for(code), kNotFromKernel}).clue;
  if (clue.note) clue.text = fmt::format("{} {}", clue.note->kind, code.number);
  clue.origin = read_origin(line_around(window_, span));
  clue.position = dropped_ + span.begin;
  // The known message around the code has more precise causes.
  if (is_in_message) clue.causes.clear();
}

}  // namespace gpunode
