#pragma once

#include <string>
#include <string_view>

namespace gpunode {

// Turns a log, however it was saved, into lines of printable ASCII. It undoes UTF-16, colour codes, the
// escapes of JSON, Go, /dev/kmsg and syslog, and the prefixes that split one kernel record into several
// lines. Anything else outside ASCII becomes a blank, and a run of blanks becomes one.
class LogCleaner {
 public:
  // Appends to `out`. The end of `bytes` may be held back until more comes, or until finish().
  void feed(std::string_view bytes, std::string& out);
  void finish(std::string& out);

 private:
  void clean(std::string_view lines, std::string& out);
  void join_kernel_records(std::string_view lines, std::string& out);

  std::string pending_;
  bool record_is_open_ = false;
};

std::string clean_log(std::string_view bytes);

}  // namespace gpunode
