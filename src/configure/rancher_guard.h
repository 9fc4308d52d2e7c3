#pragma once

#include <string>
#include <string_view>

// A template action that leaves a handler's tables out when k3s or RKE2 adds a handler of that name itself.
namespace gpunode {

std::string append_guarded(std::string text, std::string_view name, std::string_view tables);
bool has_guard(std::string_view text, std::string_view name);
std::string without_empty_guard(std::string_view text, std::string_view name);

}  // namespace gpunode
