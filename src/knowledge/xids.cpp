#include "knowledge/xids.h"

#include <algorithm>

#include "knowledge/table.h"

namespace gpunode {
namespace {

XidClass class_named(std::string_view name) {
  if (name == "application") return XidClass::application;
  if (name == "hardware") return XidClass::hardware;
  return name == "verdict" ? XidClass::verdict : XidClass::notice;
}

std::vector<Xid> read_xids() {
  std::vector<Xid> xids;
  for (const Views& row : read_table("xids.tsv")) {
    xids.push_back({.number = static_cast<int>(to_integer(row[0]).value_or(0)),
                    .kind = class_named(row[1]),
                    .meaning = std::string(row[3]),
                    .action = std::string(row[4]),
                    .causes = owned(words(row[2], ","))});
  }
  return xids;
}

}  // namespace

const std::vector<Xid>& all_xids() {
  static const std::vector<Xid> xids = read_xids();
  return xids;
}

const Xid* find_xid(int number) {
  const auto found = std::ranges::find(all_xids(), number, &Xid::number);
  return found == all_xids().end() ? nullptr : &*found;
}

}  // namespace gpunode
