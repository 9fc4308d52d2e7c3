#include "base/log.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>

#include "base/format.h"
#include "base/text.h"
#include "base/unique_fd.h"

namespace gpunode {
namespace {

TEST(Log, CountsTheLinesThatAStalledReaderLoses) {
  constexpr size_t kLines = 2000;  // of 100 bytes: more than a pipe and the log hold together
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
  const UniqueFd reader(ends[0]);
  const UniqueFd writer(ends[1]);
  const UniqueFd own_stderr(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  ::fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  ::dup2(writer.get(), STDERR_FILENO);
  for (size_t line = 0; line < kLines; ++line) log_line(std::string(90, 'x'));
  std::string text;
  std::array<char, 4096> chunk{};
  for (ssize_t count = 0; (count = ::read(reader.get(), chunk.data(), chunk.size())) > 0; flush_log())
    text.append(chunk.data(), static_cast<size_t>(count));
  ::dup2(own_stderr.get(), STDERR_FILENO);

  const size_t kept = lines(text).size() - 1;
  EXPECT_THAT(text, testing::EndsWith(fmt::format("x\ngpunode: nothing read the log, so it lost {} lines\n",
                                                  kLines - kept)));
}

}  // namespace
}  // namespace gpunode
