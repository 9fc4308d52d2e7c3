#include <gtest/gtest.h>

#include "daemon/backoff.h"
#include "metrics/device_choice.h"
#include "metrics/exposition.h"
#include "metrics/xid_history.h"
#include "net/listener.h"

namespace gpunode {
namespace {

using namespace std::chrono_literals;

TEST(Exposition, EscapesLabelsAndHelp) {
  std::string out;
  Family(out, "unused", "gauge", "No series");
  Family(out, "m", "gauge", "a\\b\n").add({{"pod", "\"\\\n\xff"}, {"empty", ""}}, 1);
  EXPECT_EQ(out, "# HELP m a\\\\b\\n\n# TYPE m gauge\nm{pod=\"\\\"\\\\\\n\xef\xbf\xbd\"} 1\n");
}

TEST(ListenAddress, TakesEachUsualForm) {
  for (const auto& [text, wanted] : std::map<std::string, std::string>{{":9500", ":9500"},
                                                                       {"9500", ":9500"},
                                                                       {"localhost", "127.0.0.1:9400"},
                                                                       {"[::1]:80", "[::1]:80"},
                                                                       {"[::]", "[::]:9400"},
                                                                       {"::1", "[::1]:9400"},
                                                                       {"0.0.0.0:1", "0.0.0.0:1"}})
    EXPECT_EQ(ListenAddress::parse(text).value().text(), wanted) << text;
  for (const char* text : {"", ":", ":http", "65536", "node.example:9400"})
    EXPECT_FALSE(ListenAddress::parse(text)) << text;
}

TEST(DeviceChoice, PicksGpusAndInstances) {
  const DeviceChoice choice = DeviceChoice::parse("g:0,2-3+i:8").value();
  EXPECT_TRUE(choice.has_gpu(3, true));
  EXPECT_FALSE(choice.has_gpu(1, false));
  EXPECT_TRUE(choice.has_instance(1, 1));
  EXPECT_FALSE(choice.has_instance(0, 1));
  EXPECT_FALSE(DeviceChoice().has_gpu(0, true));
}

TEST(Backoff, DoublesUpToItsLimit) {
  Backoff backoff(1s, 3s);
  for (const auto pause : {1s, 2s, 3s, 3s}) EXPECT_EQ(backoff.next(), pause);
  backoff.reset();
  EXPECT_EQ(backoff.next(), 1s);
}

TEST(XidHistory, CountsEachXidOnceAndForgetsTheLatestOnAReload) {
  const Clock::time_point now(100h);
  XidHistory history;
  history.add_log({.xids = {{.gpu = "a", .code = 79, .age_seconds = 3600}}}, now, 5min);
  EXPECT_EQ(history.current("a", now - 5min, false), 0);
  EXPECT_EQ(history.current("a", now - 5min, true), 79);

  history.add_event("a", 79, now, 5min);
  history.add_log({.xids = {{.gpu = "a", .code = 79}, {.gpu = "a", .code = 13}}}, now + 1s, 5min);
  EXPECT_EQ(history.of("a").at(79).total(), 2);
  EXPECT_EQ(history.of("a").at(79).count_since(now - 5min), 1);
  EXPECT_EQ(history.current("a", now - 5min, false), 13);

  history.add_log({.driver_loaded = true}, now + 2s, 5min);
  EXPECT_EQ(history.current("a", now - 5min, true), 0);
  EXPECT_EQ(history.of("a").at(79).total(), 2);
}

}  // namespace
}  // namespace gpunode
