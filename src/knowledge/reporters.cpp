#include "knowledge/reporters.h"

#include "knowledge/signatures.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

struct ReporterWord {
  std::string phrase;
  ErrorReporter reporter;
};

std::vector<ReporterWord> read_reporter_words() {
  std::vector<ReporterWord> list;
  size_t number = 0;
  for (const Views& row : read_table("reporters.tsv")) {
    const ErrorReporter reporter{.program = row[0],
                                 .layer = from_name<Layer>(row[1]).value_or(Layer::workload),
                                 .next = row[3],
                                 .row = number++,
                                 .causes = causes_named(row[4])};
    for (const std::string_view phrase : words(row[2], "|")) list.push_back({std::string(phrase), reporter});
  }
  return list;
}

}  // namespace

void find_reporter(const FoldedText& log, std::optional<ErrorReporter>& found) {
  constexpr size_t kLongestShown = 300;
  static const PhraseFinder failures(wordings_of("<failure>"));
  static const std::vector<ReporterWord> list = read_reporter_words();
  static const PhraseFinder programs = PhraseFinder::of_rows(list);
  FoldedText folded_line;
  const char* read_until = log.text().data();
  for (const PhraseMatch& failure : failures.find(log)) {
    if (log.text().data() + failure.span.begin < read_until) continue;
    const std::string_view line = line_around(log.text(), failure.span);
    read_until = line.data() + line.size();
    if (contains(line, "NCCL INFO")) continue;  // each healthy job fails to find some plugin
    folded_line.assign(line);
    for (const PhraseMatch& match : programs.find(folded_line)) {
      const ErrorReporter& reporter = list[match.phrase].reporter;
      if (found && found->row <= reporter.row) continue;
      found = reporter;
      found->line = shorten(trim(line), kLongestShown);
    }
  }
}

}  // namespace gpunode
