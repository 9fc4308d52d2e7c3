#include "base/text_stream.h"

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/text.h"
#include "base/unicode.h"

namespace gpunode {
namespace {

constexpr size_t kPieceSize = size_t{64} << 10U;

Failure system_failure() { return fail(std::generic_category().message(errno), errno); }

// A tenth of random bytes are control characters, while a log has few. NULs do not count, since a crash can
// leave runs of them in a log.
bool looks_like_text(std::string_view bytes) {
  bytes = bytes.substr(0, 4096);
  const auto controls = std::ranges::count_if(bytes, [](unsigned char byte) {
    return byte != 0 && byte < ' ' && (byte < '\a' || byte > '\r') && byte != 0x1b;
  });
  return static_cast<size_t>(controls) * 32 <= bytes.size();
}

}  // namespace

Result<TextStream> TextStream::open(const std::string& path) {
  // A FIFO without a writer would block the open; opened this way, it reads as empty.
  UniqueFd file(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                            : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  if (!file || (path != "-" && ::fcntl(file.get(), F_SETFL, 0) != 0)) return system_failure();
  return open(std::move(file));
}

Result<TextStream> TextStream::open(UniqueFd file) {
  gzFile opened = ::gzdopen(file.get(), "rb");
  if (opened == nullptr) return system_failure();
  std::ignore = file.release();
  TextStream stream;
  stream.file_.reset(opened, ::gzclose_r);
  Result<std::string> start = stream.decode_more();
  if (!start) return fail(start.error());
  if (!looks_like_text(*start)) return fail("it is not text");
  stream.start_ = std::move(*start);
  return stream;
}

Result<std::string> TextStream::decode_more() {
  std::array<char, kPieceSize> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init): gzread() fills it
  const int count = ::gzread(file_.get(), buffer.data(), buffer.size());
  int status = Z_OK;
  if (count <= 0) ::gzerror(file_.get(), &status);
  if (status == Z_ERRNO) return system_failure();
  if (status == Z_BUF_ERROR)
    return fail(fmt::format("the gzip data is cut short after {} bytes", ::gzoffset(file_.get())), ENODATA);
  if (status != Z_OK)
    return fail(fmt::format("the gzip data is damaged, {} into the text", format_bytes(expanded_)));
  const std::string_view bytes(buffer.data(), static_cast<size_t>(count));
  const bool is_first = expanded_ == 0;
  expanded_ += bytes.size();
  if (expanded_ > kMaxExpandedSize && ::gzdirect(file_.get()) == 0)
    return fail(fmt::format("it expands to more than the limit of {}", format_bytes(kMaxExpandedSize)),
                EFBIG);
  // Only the first piece of UTF-16 has a byte order mark, but normalize_text() needs it on every piece.
  if (is_first) byte_order_mark_ = utf16_byte_order_mark(bytes);
  return is_first || byte_order_mark_.empty() ? normalize_text(bytes)
                                              : normalize_text(byte_order_mark_ + std::string(bytes));
}

Result<std::string_view> TextStream::read() {
  Result<std::string> next = std::exchange(start_is_read_, true) ? decode_more() : start_;
  if (!next) return fail(next.error());
  piece_ = std::move(*next);
  if (copy_) copy_(piece_);
  return piece_;
}

Result<void> TextStream::for_each_line(const std::function<Result<void>(std::string_view)>& take,
                                       size_t longest) {
  std::string held;  // the start of a line that began in an earlier piece
  Result<std::string_view> piece = read();
  for (; piece && !piece->empty(); piece = read()) {
    std::string_view rest = *piece;
    for (size_t end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
      std::string_view line = rest.substr(0, end + 1);
      if (!held.empty() || end > longest)
        line = held.append(rest.substr(0, std::min(end, longest - held.size()))) += '\n';
      if (Result<void> taken = take(line); !taken) return taken;
      held.clear();
      rest.remove_prefix(end + 1);
    }
    held.append(rest.substr(0, longest - held.size()));
  }
  if (!piece) return fail(piece.error());
  return held.empty() ? Result<void>() : take(held);
}

Result<std::string> TextStream::read_rest(size_t limit) {
  std::string text;
  while (text.size() <= limit) {
    const Result<std::string_view> piece = read();
    if (!piece) return fail(piece.error());
    if (piece->empty()) return text;
    text += *piece;
  }
  return fail(fmt::format("larger than the limit of {}", format_bytes(limit)), EFBIG);
}

}  // namespace gpunode
