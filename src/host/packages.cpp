#include "host/packages.h"

#include <algorithm>
#include <array>

#include "host/elf.h"

namespace gpunode {
namespace {

bool is_of_interest(std::string_view name) {
  constexpr std::array kParts = {"nvidia", "containerd", "docker", "moby-engine", "podman", "cri-o", "nvlsm"};
  return std::ranges::any_of(kParts, [&](const char* part) { return contains(name, part); });
}

// "5:27.3.1-1~debian.12" is 27.3.1.
std::string upstream_version(std::string_view version) {
  if (contains(version, ":")) version = cut(version, ":").second;
  return std::string(version.substr(0, version.find_first_not_of("0123456789.")));
}

void add_dpkg_stanza(std::string_view stanza, Packages& packages) {
  const std::string_view name = value_of(stanza, "Package").value_or("");
  if (is_of_interest(name) && value_of(stanza, "Status").value_or("").ends_with(" installed")) {
    packages[std::string(name)] = upstream_version(value_of(stanza, "Version").value_or(""));
  }
}

// Read in pieces, because the file has several megabytes.
void read_dpkg(const Host& host, Packages& packages) {
  const Result<UniqueFd> file = host.open_regular("/var/lib/dpkg/status");
  if (!file) return;
  constexpr size_t kPieceSize = 65536;
  std::string pending;
  for (uint64_t at = 0; at < 64 * kMebibyte && pending.size() < 4 * kMebibyte; at += kPieceSize) {
    const std::string piece = read_at(*file, at, kPieceSize);
    if (piece.empty()) break;
    pending += piece;
    size_t start = 0;
    for (size_t end = pending.find("\n\n"); end != std::string::npos; end = pending.find("\n\n", start)) {
      add_dpkg_stanza(std::string_view(pending).substr(start, end - start), packages);
      start = end + 2;
    }
    pending.erase(0, start);
  }
  add_dpkg_stanza(pending, packages);
}

// Directories are named NAME-VERSION-RELEASE.
void read_pacman(const Host& host, Packages& packages) {
  for (const std::string& entry : host.list("/var/lib/pacman/local").value_or(Strings())) {
    const std::string_view without_release = std::string_view(entry).substr(0, entry.rfind('-'));
    const size_t dash = without_release.rfind('-');
    if (dash != std::string_view::npos && is_of_interest(entry)) {
      packages[std::string(without_release.substr(0, dash))] =
          upstream_version(without_release.substr(dash + 1));
    }
  }
}

}  // namespace

Packages read_packages(const Host& host) {
  Packages packages;
  read_dpkg(host, packages);
  read_pacman(host, packages);
  return packages;
}

std::string package_version(const Packages& packages, const Strings& names) {
  for (const std::string& name : names) {
    if (const auto found = packages.find(name); found != packages.end()) return found->second;
  }
  return {};
}

std::string read_go_build_info(const Host& host, std::string_view program) {
  constexpr size_t kLimit = 65536;
  return read_elf_section(host, program, ".go.buildinfo", kLimit);
}

}  // namespace gpunode
