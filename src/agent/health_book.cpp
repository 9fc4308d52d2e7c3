#include "agent/health_book.h"

#include <algorithm>

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr std::string_view kBookSchema = "gpunode.agent-state/1";
constexpr int64_t kSurveysToReturn = 2;

Result<HealthBook> book_in(const Tree& document) {
  if (document["schema"].text() != kBookSchema) return fail(fmt::format("its schema is not {}", kBookSchema));
  HealthBook book;
  return decode(document, book).map([&] { return book; });
}

}  // namespace

void HealthBook::withdraw(const Notices& notices) {
  Strings done;  // the root cause comes first, and is the one that stays
  for (const Notice& notice : notices) {
    for (const std::string& address : notice.withdraws) {
      if (!has(done, address)) withdrawn[address] = {.cause = notice};
      done.push_back(address);
    }
  }
}

Strings HealthBook::take(const Survey& survey) {
  if (!survey.cards.empty() || survey.has_no_gpu) {
    std::erase_if(withdrawn, [&](const auto& entry) {
      return std::ranges::count(survey.cards, entry.first, &NodeGpu::address) == 0;
    });
  }
  Strings returned;
  for (const NodeGpu& card : survey.cards) {
    const auto entry = withdrawn.find(card.address);
    if (entry != withdrawn.end())
      entry->second.clean_surveys = card.answered ? entry->second.clean_surveys + 1 : 0;
  }
  withdraw(survey.notices);
  std::erase_if(withdrawn, [&](const auto& entry) {
    if (entry.second.clean_surveys >= kSurveysToReturn && entry.second.cause.id != kNotPrepared)
      returned.push_back(entry.first);
    return entry.second.clean_surveys >= kSurveysToReturn;
  });
  faults = survey.standing;
  std::erase_if(faults, [&](const KernelEvent& one) {
    return one.kind != EventKind::switch_xid && !withdrawn.contains(one.gpu);
  });
  delivery = survey.delivery;
  return returned;
}

bool HealthBook::awaits_confirmation() const {
  return std::ranges::any_of(withdrawn, [](const auto& entry) { return entry.second.clean_surveys > 0; });
}

bool HealthBook::has_withdrawn(const Strings& addresses) const {
  return std::ranges::all_of(addresses, [&](const std::string& address) {
    return withdrawn.contains(address) && withdrawn.at(address).clean_surveys == 0;
  });
}

HealthBook empty_health_book(const Host& host) {
  return {.boot = host.value("/proc/sys/kernel/random/boot_id")};
}

Result<HealthBook> load_health_book(const Host& host) {
  const HealthBook empty = empty_health_book(host);
  const Result<std::string> text = host.read(kHealthBookPath, 4 * kMebibyte);
  if (!text) return text.error().is_absence() ? Result<HealthBook>(empty) : fail(text.error());
  Result<HealthBook> book = parse_json(*text).and_then(book_in);
  if (!book) return fail(fmt::format("{}: {}", kHealthBookPath, book.error().message));
  return book->boot == empty.boot ? book : empty;
}

Result<void> save_health_book(const Host& host, const HealthBook& book) {
  Tree document = encode(book);
  document.append("schema", kBookSchema);
  const std::string text = to_json(document) + "\n";
  if (host.read(kHealthBookPath, text.size()).value_or("") == text) return {};
  return replace_file(host, std::string(kHealthBookPath), text);
}

}  // namespace gpunode
