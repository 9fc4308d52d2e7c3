#pragma once

#include <map>
#include <string>

#include "agent/offer.h"

namespace gpunode {

using NodeLabels = std::map<std::string, std::string>;

constexpr std::string_view kCountLabel = "nvidia.com/gpu.count";
constexpr std::string_view kTimestampLabel = "nvidia.com/gfd.timestamp";

// With GPU Feature Discovery's names and values, but for its timestamp.
NodeLabels labels_of(const Survey& survey, const PluginOffer& offer);
// Whether it is one that labels_of() gives only at times, and so must go when it does not. The others under
// nvidia.com/ are always given, or are the operator's or the user's.
bool is_passing_label(std::string_view key);

}  // namespace gpunode
