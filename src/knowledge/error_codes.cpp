#include "knowledge/error_codes.h"

#include <algorithm>

#include "knowledge/table.h"

namespace gpunode {
namespace {

void append_codes(Api api, std::string_view table, std::vector<ErrorCode>& codes) {
  for (const Views& row : read_table(table)) {
    codes.push_back({.api = api,
                     .number = static_cast<int>(to_integer(row[0]).value_or(0)),
                     .names = owned(words(row[1], ",")),
                     .message = std::string(row[2]),
                     .meaning = std::string(row[5]),
                     .strength = strength_named(row[3]),
                     .causes = causes_named(row[4])});
  }
}

std::vector<ErrorCode> read_codes() {
  std::vector<ErrorCode> codes;
  append_codes(Api::cuda, "cuda_errors.tsv", codes);
  append_codes(Api::nvml, "nvml_errors.tsv", codes);
  return codes;
}

}  // namespace

const std::vector<ErrorCode>& all_error_codes() {
  static const std::vector<ErrorCode> codes = read_codes();
  return codes;
}

const ErrorCode* find_error_code(Api api, int number) {
  const auto found = std::ranges::find_if(
      all_error_codes(), [&](const ErrorCode& code) { return code.api == api && code.number == number; });
  return found == all_error_codes().end() ? nullptr : &*found;
}

}  // namespace gpunode
