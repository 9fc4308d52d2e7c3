#include "knowledge/table.h"

namespace gpunode {

std::vector<Views> read_table(std::string_view name) {
  std::vector<Views> rows;
  size_t columns = 0;
  for (const std::string_view line : lines(embedded_file(name))) {
    if (line.starts_with('#')) continue;
    Views cells = split(line, '\t');
    if (columns == 0) {
      columns = cells.size();
      continue;
    }
    cells.resize(columns);
    rows.push_back(std::move(cells));
  }
  return rows;
}

}  // namespace gpunode
