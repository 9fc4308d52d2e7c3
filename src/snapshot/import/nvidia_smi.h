#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "snapshot/snapshot.h"

namespace gpunode {

// Whether a line begins the output of `nvidia-smi -q`, or is an error message of nvidia-smi.
bool is_smi_banner(std::string_view line);
bool is_smi_failure(std::string_view line);

// Reads `nvidia-smi -q`, with the `nvidia-smi nvlink --status` that may follow it, or `nvidia-smi -q -x`.
class SmiReader {
 public:
  void add_line(std::string_view line);
  [[nodiscard]] Result<void> add_xml(std::string_view text);
  // Fills `snapshot.driver`, and notes what is missing from it.
  void finish(Snapshot& snapshot);

 private:
  void add_key(std::string_view path, std::string_view value);
  void add_gpu(std::string_view address);
  bool add_failure(std::string_view line);
  bool add_nvlink(std::string_view line);
  [[nodiscard]] bool has_all_nvlinks() const;

  struct Record {
    Gpu gpu;
    Strings keys;  // the top-level ones
    bool lists_nvlinks = false;
  };
  DriverState driver_{.not_asked = ""};
  std::vector<Record> records_;
  std::optional<unsigned> attached_;
  std::optional<size_t> nvlinks_of_;
  std::vector<std::pair<size_t, std::string>> parents_;  // the indentation and the path of each open key
  size_t lines_ = 0;
  bool ends_in_nvlinks_ = false, repeats_ = false;
};

}  // namespace gpunode
