#include "host/kmsg.h"

#include <gtest/gtest.h>

#include <cerrno>
#include <deque>
#include <utility>
#include <variant>

#include "base/format.h"
#include "support/scratch_root.h"

namespace gpunode {
namespace {

// What each read() gives: bytes or an errno. After the last, the device has nothing new.
using Reads = std::deque<std::variant<std::string, int>>;

Reads& scripted_reads() {
  static Reads reads;
  return reads;
}

ssize_t scripted_read(int /*file*/, void* buffer, size_t size) {
  if (scripted_reads().empty()) scripted_reads().emplace_back(EAGAIN);
  const auto next = std::move(scripted_reads().front());
  scripted_reads().pop_front();
  if (const auto* bytes = std::get_if<std::string>(&next))
    return static_cast<ssize_t>(bytes->copy(static_cast<char*>(buffer), size));
  errno = std::get<int>(next);
  return -1;
}

// "sequence seconds text" for each record, and then the error, if any.
Strings records_after(KmsgReader& reader, Reads reads, decltype(&KmsgReader::read_new) read) {
  scripted_reads() = std::move(reads);
  Strings records;
  const Result<void> result = (reader.*read)([&](const KernelRecord& record) {
    records.push_back(fmt::format("{} {} {}", record.sequence, record.seconds.value_or(-1), record.text));
  });
  if (!result) records.push_back(message_of(result));
  return records;
}

TEST(Kmsg, ContinuesAfterRecordsWereOverwritten) {
  KmsgReader reader(UniqueFd(), scripted_read);
  EXPECT_EQ(records_after(reader, {"6,1,1000000,-;a\n", EPIPE, EINTR, "4,900,7500000,-;b; c\n"},
                          &KmsgReader::read_new),
            (Strings{"1 1 a", "900 7 b; c"}));
}

TEST(Kmsg, StopsIfRecordsAreAlwaysOverwritten) {
  KmsgReader reader(UniqueFd(), [](int, void*, size_t) -> ssize_t {
    errno = EPIPE;
    return -1;
  });
  EXPECT_EQ(code_of(reader.read_new(nullptr)), EFBIG);
}

TEST(Kmsg, FollowsTheLogAndWaitsForTheEndOfARecord) {
  KmsgReader reader(UniqueFd(), scripted_read);
  const auto read = &KmsgReader::read_new;
  EXPECT_EQ(records_after(reader, {"6,0,0,-,caller=T1;a\n SUBSYSTEM=pci\n", "6,1,20"}, read),
            Strings{"0 0 a"});
  EXPECT_EQ(records_after(reader, {}, read), Strings{});
  EXPECT_EQ(records_after(reader, {"00000,-;b\n", EIO}, read),
            (Strings{"1 2 b", "/dev/kmsg: Input/output error"}));
  EXPECT_EQ(records_after(reader, {"[  3.5]c\n"}, read), Strings{"2 3 c"});
}

TEST(Kmsg, AWholeLogNeedsARecordButNoFinalLineBreak) {
  KmsgReader reader(UniqueFd(), scripted_read);
  EXPECT_EQ(records_after(reader, {}, &KmsgReader::read_all), Strings{"/dev/kmsg: holds no records"});
  EXPECT_EQ(records_after(reader, {"no prefix"}, &KmsgReader::read_all), Strings{"0 -1 no prefix"});
}

}  // namespace
}  // namespace gpunode
