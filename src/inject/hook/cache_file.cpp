#include "inject/hook/cache_file.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstring>
#include <iterator>
#include <optional>
#include <set>

namespace gpunode {
namespace {

constexpr std::string_view kOldMagic = "ld.so-1.7.0";
constexpr std::string_view kMagic = "glibc-ld.so.cache1.1";
constexpr size_t kOldHeaderSize = 16;
constexpr size_t kOldEntrySize = 12;
constexpr uint32_t kExtensionMagic = 0xeaa42174;
constexpr uint32_t kHwcapsTag = 1;
// Entries can share one string, so a small file could otherwise expand to gigabytes.
constexpr size_t kMaxTextBytes = size_t{32} << 20U;
constexpr size_t kMaxHwcapsDirectories = 256;

// These follow the magic. Offsets of strings count from the magic's start.
struct Header {
  uint32_t count, strings_size;
  uint8_t byte_order, padding1, padding2, padding3;
  uint32_t extension_at, unused1, unused2, unused3;
};
struct Row {
  uint32_t flags, name_at, path_at, os_version;
  uint64_t hwcap;
};
struct Extension {
  uint32_t magic, count;
};
struct Section {
  uint32_t tag, flags, at, size;
};
constexpr size_t kHeaderSize = kMagic.size() + sizeof(Header);

template <class Record>
std::optional<Record> record_at(std::string_view bytes, size_t at) {
  if (at > bytes.size() || bytes.size() - at < sizeof(Record)) return std::nullopt;
  Record record{};
  std::memcpy(&record, &bytes[at], sizeof record);
  return record;
}

template <class Record>
void append(std::string& bytes, const Record& record) {
  const size_t at = bytes.size();
  bytes.resize(at + sizeof record);
  std::memcpy(&bytes[at], &record, sizeof record);
}

std::optional<std::string> text_at(std::string_view bytes, size_t at) {
  const std::string_view text = at < bytes.size() ? bytes.substr(at, PATH_MAX) : "";
  const size_t end = text.find('\0');
  return end != std::string_view::npos ? std::optional(std::string(text.substr(0, end))) : std::nullopt;
}

// glibc before 2.32 puts a table in an older format in front.
std::string_view without_old_table(std::string_view bytes) {
  if (!bytes.starts_with(kOldMagic)) return bytes;
  const size_t count = record_at<uint32_t>(bytes, kOldHeaderSize - sizeof(uint32_t)).value_or(0);
  const size_t aligned_end = (kOldHeaderSize + count * kOldEntrySize + 7) / 8 * 8;
  return bytes.substr(std::min(aligned_end, bytes.size()));
}

// Unlike those of strings, the offsets of sections count from the start of the file.
Strings read_hwcaps_directories(std::string_view file, std::string_view table, size_t extension_at) {
  const auto extension = record_at<Extension>(file, extension_at);
  if (!extension || extension->magic != kExtensionMagic) return {};
  Strings directories;
  for (size_t index = 0; index < extension->count; ++index) {
    const auto section = record_at<Section>(file, extension_at + sizeof(Extension) + index * sizeof(Section));
    if (!section) break;
    if (section->tag != kHwcapsTag) continue;
    for (size_t at = 0; at < section->size && directories.size() < kMaxHwcapsDirectories;
         at += sizeof(uint32_t)) {
      const uint32_t name_at = record_at<uint32_t>(file, section->at + at).value_or(UINT32_MAX);
      directories.push_back(text_at(table, name_at).value_or(""));
    }
  }
  return directories;
}

bool starts_with_digit(std::string_view text) { return !text.empty() && text[0] >= '0' && text[0] <= '9'; }

// Wraps around at 32 bits, as the loader's own arithmetic does.
uint32_t take_number(std::string_view& text) {
  uint32_t number = 0;
  for (; starts_with_digit(text); text.remove_prefix(1))
    number = number * 10 + static_cast<uint32_t>(text[0] - '0');
  return number;
}

bool comes_before(const CacheEntry& left, const CacheEntry& right) {
  return compare_library_names(left.name, right.name) > 0;
}

std::vector<CacheEntry> merged(std::vector<CacheEntry> preferred, std::vector<CacheEntry> others) {
  std::vector<CacheEntry> all;
  all.reserve(preferred.size() + others.size());
  std::merge(std::move_iterator(preferred.begin()), std::move_iterator(preferred.end()),
             std::move_iterator(others.begin()), std::move_iterator(others.end()), std::back_inserter(all),
             comes_before);
  return all;
}

}  // namespace

int compare_library_names(std::string_view left, std::string_view right) {
  while (!left.empty()) {
    if (starts_with_digit(left) != starts_with_digit(right)) return starts_with_digit(left) ? 1 : -1;
    if (starts_with_digit(left)) {
      const uint32_t difference = take_number(left) - take_number(right);
      if (difference != 0) return static_cast<int>(difference);
    } else if (right.empty() || left[0] != right[0]) {
      return left[0] - (right.empty() ? 0 : right[0]);
    } else {
      left.remove_prefix(1);
      right.remove_prefix(1);
    }
  }
  return right.empty() ? 0 : -right[0];
}

Result<CacheFile> parse_cache_file(std::string_view bytes) {
  const std::string_view table = without_old_table(bytes);
  const auto header = record_at<Header>(table, kMagic.size());
  if (!table.starts_with(kMagic) || !header) return fail("not a glibc loader cache");
  CacheFile cache{.hwcaps_directories = read_hwcaps_directories(bytes, table, header->extension_at)};
  size_t text_bytes = 0;
  for (size_t index = 0; index < header->count; ++index) {
    const auto row = record_at<Row>(table, kHeaderSize + index * sizeof(Row));
    if (!row) return fail("cut short");
    auto name = text_at(table, row->name_at);
    auto path = text_at(table, row->path_at);
    if (!name || !path) return fail("an entry points outside the file");
    text_bytes += name->size() + path->size();
    if (text_bytes > kMaxTextBytes) return fail("its entries are too large");
    cache.entries.push_back({.name = std::move(*name),
                             .path = std::move(*path),
                             .flags = row->flags,
                             .os_version = row->os_version,
                             .hwcap = row->hwcap});
  }
  return cache;
}

std::string serialize(const CacheFile& cache) {
  const size_t strings_at = kHeaderSize + cache.entries.size() * sizeof(Row);
  std::string strings;
  const auto store = [&](const std::string& text) {
    const auto at = static_cast<uint32_t>(strings_at + strings.size());
    strings.append(text).push_back('\0');
    return at;
  };
  std::string rows;
  for (const CacheEntry& entry : cache.entries) {
    append(rows, Row{.flags = entry.flags,
                     .name_at = store(entry.name),
                     .path_at = store(entry.path),
                     .os_version = entry.os_version,
                     .hwcap = entry.hwcap});
  }
  std::string hwcaps;
  for (const std::string& directory : cache.hwcaps_directories) append(hwcaps, store(directory));
  strings.resize((strings.size() + 3) / 4 * 4);

  const auto extension_at = static_cast<uint32_t>(strings_at + strings.size());
  std::string bytes(kMagic);
  append(bytes, Header{.count = static_cast<uint32_t>(cache.entries.size()),
                       .strings_size = static_cast<uint32_t>(strings.size()),
                       .byte_order = std::endian::native == std::endian::little ? 2 : 3,
                       .extension_at = hwcaps.empty() ? 0 : extension_at});
  bytes.append(rows).append(strings);
  if (hwcaps.empty()) return bytes;
  append(bytes, Extension{.magic = kExtensionMagic, .count = 1});
  append(bytes, Section{.tag = kHwcapsTag,
                        .at = static_cast<uint32_t>(bytes.size() + sizeof(Section)),
                        .size = static_cast<uint32_t>(hwcaps.size())});
  return bytes + hwcaps;
}

void add_overriding(CacheFile& cache, std::vector<CacheEntry> entries) {
  std::ranges::stable_sort(entries, comes_before);
  std::set<std::string_view> names;
  for (const CacheEntry& entry : entries) names.insert(entry.name);
  std::erase_if(cache.entries, [&](const CacheEntry& old) {
    return old.flags == kNativeLibrary && names.contains(old.name);
  });
  cache.entries = merged(std::move(entries), std::move(cache.entries));
}

void add_as_last_resort(CacheFile& cache, std::vector<CacheEntry> entries) {
  std::ranges::stable_sort(entries, comes_before);
  cache.entries = merged(std::move(cache.entries), std::move(entries));
}

}  // namespace gpunode
