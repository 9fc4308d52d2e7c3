#pragma once

#include <string>
#include <string_view>

#include "cli/outline.h"

// A shell's script knows no command: at each Tab it asks `gpunode complete`, so it is never out of date.
namespace gpunode {

// `shell` is bash, zsh or fish.
std::string_view completion_script(std::string_view shell);

// `typed` is the words after the program's name; the last is being completed. The answer is the line "files",
// the line "directories", or the line "words" and then a line "WORD<tab>DESCRIPTION" for each that fits.
std::string complete_words(const CommandOutline& program, Views typed);

}  // namespace gpunode
