#include "base/process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "base/file.h"
#include "support/scratch_root.h"

namespace gpunode {
namespace {

constexpr Seconds kAmpleTime{60};

Command script(const std::string& text) { return {.program = "sh", .arguments = {"sh", "-c", text}}; }

TEST(RunCommand, KeepsTheStreamsApartUnlessToldToMergeThem) {
  const Command command = script("cat; echo out; echo error >&2; exit 4");
  const CommandResult apart = run_command(command, {.timeout = kAmpleTime}).value();
  EXPECT_EQ(apart.exit_code, 4);
  EXPECT_EQ(apart.output, "out\n");
  EXPECT_EQ(apart.errors, "error\n");
  EXPECT_EQ(run_command(command, {.timeout = kAmpleTime, .merge_errors = true}).value().output,
            "out\nerror\n");
}

TEST(RunCommand, PassesArgumentsAndTheEnvironmentAsTheyAre) {
  const Command command{.program = "env", .arguments = {"env", "B=$A; *"}, .environment = Strings{"A=1"}};
  EXPECT_EQ(run_command(command, {.timeout = kAmpleTime}).value().output, "A=1\nB=$A; *\n");
}

TEST(RunCommand, NamesAProgramThatCannotBeRun) {
  EXPECT_EQ(message_of(run_command({.program = "/absent", .arguments = {"absent"}}, {.timeout = kAmpleTime})),
            "cannot run /absent: No such file or directory");
}

TEST(RunCommand, TheChildActsOnSignalsThatWeIgnore) {
  const auto handler = std::signal(SIGTERM, SIG_IGN);
  const Result<CommandResult> result = run_command(script("kill -TERM $$"), {.timeout = kAmpleTime});
  std::ignore = std::signal(SIGTERM, handler);
  EXPECT_EQ(result.value().exit_code, 128 + SIGTERM);
}

TEST(RunCommand, StopsALateChildEvenIfItHasClosedItsPipes) {
  for (const char* text : {"exec sleep 600", "exec sleep 600 >&- 2>&-"}) {
    EXPECT_EQ(message_of(run_command(script(text), {.timeout = Seconds(0.05)})), "sh did not end in 0.05 s");
  }
}

TEST(RunCommand, StopsAChildThatPrintsTooMuch) {
  for (const char* text : {"exec yes", "exec yes >&2"})
    EXPECT_EQ(code_of(run_command(script(text), {.timeout = kAmpleTime, .max_output = 1000})), EFBIG);
}

TEST(RunCommand, LinesThatAreTakenDoNotCountAgainstTheLimit) {
  Strings seen;
  const RunOptions options{.timeout = kAmpleTime, .max_output = 100, .on_line = [&](std::string_view line) {
                             seen.emplace_back(line);
                           }};
  ASSERT_TRUE(run_command(script("seq 50000; printf last"), options));
  ASSERT_EQ(seen.size(), 50'001U);
  EXPECT_EQ(seen[49'999], "50000");
  EXPECT_EQ(seen.back(), "last");
}

TEST(RunCommand, DoesNotWaitForAProcessThatTheChildLeftBehind) {
  const CommandResult result = run_command(script("sleep 600 & echo $!"), {.timeout = kAmpleTime}).value();
  const auto left_behind = static_cast<pid_t>(to_integer(result.output).value_or(0));
  ASSERT_GT(left_behind, 0);
  EXPECT_EQ(::kill(left_behind, SIGKILL), 0);
}

TEST(ChildProcess, GetsSigtermFirstAndThenSigkill) {
  for (const auto& [trap, signal] : {std::pair("-", SIGTERM), std::pair("''", SIGKILL)}) {
    OutputPipe ready;
    const UniqueFd end = ready.open();
    ChildProcess child =
        ChildProcess::start(script(std::string("trap ") + trap + " TERM; echo; exec sleep 600"),
                            {ChildProcess::kDevNull, end.get()})
            .value();
    pollfd entry = ready.poll_entry();
    ASSERT_EQ(::poll(&entry, 1, 60'000), 1);
    EXPECT_EQ(child.wait_until(Clock::now()), std::nullopt);
    child.stop();
    EXPECT_EQ(child.wait_until(Clock::now() + to_duration(kAmpleTime)), signal);
  }
}

TEST(StopProcess, GivesUpOnAProcessThatSurvivesBothSignals) {
  ChildProcess child = ChildProcess::start(script("exec sleep 600"), {}).value();
  EXPECT_FALSE(stop_process(child.pid(), [] { return false; }));
  EXPECT_TRUE(child.wait_until(Clock::now() + to_duration(kAmpleTime)));
}

TEST(CloseDescriptors, SparesThoseBelowTheFirst) {
  const pid_t child = ::fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    for (const int fd : {20, 21, 200}) ::dup2(STDERR_FILENO, fd);
    close_descriptors_from(21);
    const auto is_open = [](int fd) { return ::fcntl(fd, F_GETFD) >= 0; };
    ::_exit(is_open(20) && !is_open(21) && !is_open(200) ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace gpunode
