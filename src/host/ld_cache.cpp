#include "host/ld_cache.h"

#include <climits>
#include <cstring>
#include <optional>

#include "base/format.h"

namespace gpunode {
namespace {

struct Format {
  std::string_view magic;
  size_t count_at, header_size, entry_size;
};
constexpr Format kOld{.magic = "ld.so-1.7.0", .count_at = 12, .header_size = 16, .entry_size = 12};
constexpr Format kNew{.magic = "glibc-ld.so.cache1.1", .count_at = 20, .header_size = 48, .entry_size = 24};
constexpr size_t kMaxDriverEntries = 4096;

uint32_t word_at(std::string_view bytes, size_t at) {
  uint32_t word = 0;
  std::memcpy(&word, bytes.substr(at, sizeof word).data(), sizeof word);
  return word;
}

// Where the table of entries ends, if the file holds all of it.
std::optional<size_t> table_end(std::string_view bytes, const Format& format) {
  if (bytes.size() < format.header_size) return std::nullopt;
  const size_t end = format.header_size + size_t{word_at(bytes, format.count_at)} * format.entry_size;
  return end <= bytes.size() ? std::optional(end) : std::nullopt;
}

std::optional<std::string_view> string_at(std::string_view strings, uint32_t at) {
  if (at >= strings.size()) return std::nullopt;
  const std::string_view text = strings.substr(at, PATH_MAX);
  const size_t end = text.find('\0');
  return end != std::string_view::npos ? std::optional(text.substr(0, end)) : std::nullopt;
}

Result<LdCache> read_entries(std::string_view table, size_t entry_size, std::string_view strings) {
  LdCache cache;
  for (size_t at = 0; at < table.size(); at += entry_size) {
    const auto soname = string_at(strings, word_at(table, at + 4));
    const auto path = string_at(strings, word_at(table, at + 8));
    if (!soname || !path) return fail(fmt::format("entry {} points outside the file", at / entry_size));
    if (!soname->starts_with("libcu") && !soname->starts_with("libnv") && !soname->starts_with("libnccl"))
      continue;
    if (cache.size() == kMaxDriverEntries)
      return fail(fmt::format("it lists more than {} of NVIDIA's libraries", kMaxDriverEntries));
    cache.push_back({.soname = std::string(*soname), .path = std::string(*path)});
  }
  return cache;
}

}  // namespace

Result<LdCache> parse_ld_cache(std::string_view bytes) {
  if (bytes.starts_with(kOld.magic)) {
    const auto end = table_end(bytes, kOld);
    if (!end) return fail("cut short");
    const size_t aligned = std::min((*end + 7) / 8 * 8, bytes.size());
    if (!bytes.substr(aligned).starts_with(kNew.magic)) {
      return read_entries(bytes.substr(kOld.header_size, *end - kOld.header_size), kOld.entry_size,
                          bytes.substr(*end));
    }
    bytes.remove_prefix(aligned);
  }
  if (!bytes.starts_with(kNew.magic)) return fail("not a glibc loader cache");
  const auto end = table_end(bytes, kNew);
  if (!end) return fail("cut short");
  return read_entries(bytes.substr(kNew.header_size, *end - kNew.header_size), kNew.entry_size, bytes);
}

Result<LdCache> read_ld_cache(const Host& host, std::string_view path) {
  const Result<std::string> bytes = host.read(path, 8 * kMebibyte);
  if (!bytes && bytes.error().is_absence()) return LdCache();
  if (!bytes) return fail(bytes.error());
  Result<LdCache> cache = parse_ld_cache(*bytes);
  if (!cache) return fail(fmt::format("{}: {}", path, cache.error().message));
  return cache;
}

}  // namespace gpunode
