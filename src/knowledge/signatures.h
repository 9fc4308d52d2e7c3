#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace gpunode {

// A known error message, found in some text.
struct SignatureMatch {
  std::string text;       // the words that the signature matched, and nothing else from the line
  Strings causes;         // finding ids, the likeliest first
  bool decisive = false;  // the message alone settles causes[0]
};

// Each signature of data/signatures.tsv that `log` holds, once.
std::vector<SignatureMatch> match_signatures(std::string_view log);

}  // namespace gpunode
