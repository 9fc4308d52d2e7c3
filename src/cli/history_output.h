#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "cli/arguments.h"
#include "cli/terminal.h"
#include "history/history.h"

// What `history`, `fleet` and the kubectl plugin share.
namespace gpunode {

// "2026-03-04 10:01:02", under a heading that says UTC.
std::string terse_time(int64_t unix_seconds);
Tone tone_of_event(HistoryKind kind, std::string_view id);
// --since. `take` gets a valid value, as it was typed and parsed.
void declare_since(Arguments command,
                   const std::function<void(const std::string&, const HistoryQuestion&)>& take);

}  // namespace gpunode
