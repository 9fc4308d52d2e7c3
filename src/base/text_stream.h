#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/unique_fd.h"

struct gzFile_s;

namespace gpunode {

// A gzip file is refused once it has expanded to more than this.
constexpr size_t kMaxExpandedSize = size_t{512} << 20U;

// Text of any length from a file or a pipe, gzipped or not, read in bounded memory and passed through
// normalize_text(). Errors do not name the file.
class TextStream {
 public:
  // Fails if the start of the input does not look like text. "-" is standard input.
  [[nodiscard]] static Result<TextStream> open(const std::string& path);
  [[nodiscard]] static Result<TextStream> open(UniqueFd file);

  // The first piece, for detecting the format. The first read() returns it too.
  [[nodiscard]] std::string_view start() const { return start_; }
  // The next piece, valid until the next call; empty at the end. A gzip file that is cut short ends with
  // ENODATA.
  [[nodiscard]] Result<std::string_view> read();
  // Stops at the first error, including one that `take` returns. Each line keeps its "\n", which the last
  // one may lack. A line is truncated to `longest` bytes.
  [[nodiscard]] Result<void> for_each_line(const std::function<Result<void>(std::string_view)>& take,
                                           size_t longest = 16384);
  [[nodiscard]] Result<std::string> read_rest(size_t limit);
  // Passes each piece that is read to `reader` too.
  void copy_to(std::function<void(std::string_view)> reader) { copy_ = std::move(reader); }

 private:
  [[nodiscard]] Result<std::string> decode_more();

  std::shared_ptr<gzFile_s> file_;
  std::string start_, piece_, byte_order_mark_;
  std::function<void(std::string_view)> copy_;
  size_t expanded_ = 0;
  bool start_is_read_ = false;
};

// How an error names a file that the user gave.
inline std::string input_name(const std::string& path) { return path == "-" ? "standard input" : path; }

}  // namespace gpunode
