#include "cli/dialogue.h"

#include <unistd.h>

#include <iostream>
#include <tuple>

#include "base/file.h"
#include "base/format.h"
#include "base/text.h"
#include "knowledge/fix_route.h"

namespace gpunode {

void print_dialogue(std::string_view text) { std::ignore = write_all(STDERR_FILENO, "standard error", text); }

bool can_ask() {
  const std::optional<RemoteCaller> caller = remote_caller();
  return ::isatty(STDIN_FILENO) != 0 || (caller && caller->has_terminal);
}

bool confirm(std::string_view question, std::string_view command) {
  if (!can_ask()) {
    print_dialogue(
        fmt::format("Nothing was changed: without a terminal to ask on, {} needs --yes.\n", command));
    return false;
  }
  print_dialogue(fmt::format("{} [y/N] ", question));
  std::string answer;
  const bool agreed = std::getline(std::cin, answer) && has({"y", "yes"}, lower(trim(answer)));
  if (!agreed) print_dialogue("Nothing was changed.\n");
  return agreed;
}

}  // namespace gpunode
