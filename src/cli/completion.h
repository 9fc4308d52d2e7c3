#pragma once

#include <string>
#include <string_view>

#include "cli/outline.h"

// The shell scripts list no commands. At each Tab they run `gpunode complete`, so they are never out of date.
// `shell` is bash, zsh or fish.
namespace gpunode {

// `shell` is bash, zsh or fish.
std::string_view completion_script(std::string_view shell);

// `typed` holds the words after the program's name, and the last is the one to complete. Returns the line
// "files", the line "directories", or the line "words" and then "WORD<tab>DESCRIPTION" for each match.
std::string complete_words(const CommandOutline& program, Views typed);

}  // namespace gpunode
