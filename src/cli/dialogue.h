#pragma once

#include <string_view>

// Talks to the user on standard error, so that standard output holds only the result.
namespace gpunode {

void print_dialogue(std::string_view text);
// Whether standard input is a terminal.
bool can_ask();
// Asks for yes or no. Without a terminal the answer is no, and it says that `command` needs --yes.
bool confirm(std::string_view question, std::string_view command);

}  // namespace gpunode
