#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "knowledge/phrase_finder.h"

namespace gpunode {

// A known error message, found in some text.
struct SignatureMatch {
  std::string text;       // the words that the signature matched, and nothing else from the line
  Strings causes;         // finding ids, the likeliest first
  bool decisive = false;  // the message alone proves causes[0]
  bool telling = false;   // decisive or likely, and more than a symptom that many causes share
};

// Each signature of all_signatures() that `log` holds, once, unless it is incidental.
std::vector<SignatureMatch> match_signatures(std::string_view log);

// How much a message says about its causes. The strongest first.
enum class Strength : uint8_t {
  decisive,    // it proves the first cause
  likely,      // one of the causes is probably right
  weak,        // it often only follows from some other fault
  victim,      // a rank of a job gave up because another one failed
  incidental,  // it is not a sign of a broken node
};

Strength strength_named(std::string_view name);
// The finding ids in a table's `causes` cell, where "@name" stands for a row of data/symptoms.tsv.
Strings causes_named(std::string_view cell);
// Each phrase that `phrase` stands for, where "<a|b>" is a choice, and "<name>" a row of data/wordings.tsv.
Strings wordings_of(std::string_view phrase);

// One wording of a row of data/signatures.tsv, or a row of data/kernel_messages.tsv that has causes.
struct Signature {
  std::string phrase;  // as PhraseFinder reads it
  Strength strength = Strength::weak;
  Strings causes;
  std::string_view source;
  bool is_symptom = false;  // its causes are those of a symptom
};

const std::vector<Signature>& all_signatures();
// Every match in text from a LogCleaner, except a general message that is part of a more specific one.
// PhraseMatch::phrase is an index into all_signatures().
std::vector<PhraseMatch> locate_signatures(const FoldedText& log);

}  // namespace gpunode
