#include <sys/eventfd.h>

#include <memory>
#include <mutex>
#include <thread>

#include "base/documents.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/ps_view.h"
#include "cli/screen.h"

namespace gpunode {
namespace {

struct PsOptions {
  NodeOptions node;
  bool holders = false, watch = false, json = false;
  double interval_seconds = 1;

  [[nodiscard]] Result<PsScan> scan() const {
    Result<Snapshot> snapshot =
        observe(node, holders ? Scope::holders : Scope::processes, {}, watch ? nullptr : progress_line());
    if (!snapshot) return fail(snapshot.error());
    IdleView idle = look_for_idle_gpus(node, *snapshot);
    return PsScan{.snapshot = std::move(*snapshot), .idle = std::move(idle)};
  }
};

void pause_for(const PsOptions& options) {
  std::this_thread::sleep_for(std::chrono::duration<double>(options.interval_seconds));
}

// For --watch into a pipe or a file: writes one frame after another, as text or as one line of JSON each.
int stream_frames(const PsOptions& options) {
  for (;; pause_for(options)) {
    const Result<PsScan> scan = options.scan();
    if (!scan) return print_error(scan.error().message, kExitUsage);
    const PsView view(*scan, options.holders);
    const std::string frame = options.json ? to_json(ps_to_json(view), JsonStyle::one_line)
                                           : render_ps(Terminal::detect(), view, false);
    const Result<void> written = write_all(STDOUT_FILENO, "standard output", frame + "\n");
    if (!written)
      return written.error().code == EPIPE ? kExitFine : print_error(written.error().message, kExitUnknown);
  }
}

// Scans in its own thread, so that keys still work while the driver hangs.
struct Scanner {
  UniqueFd wakeup_fd{::eventfd(0, EFD_CLOEXEC)};
  std::mutex mutex;
  std::optional<Result<PsScan>> latest;

  [[noreturn]] void run(const PsOptions& options) {
    for (;; pause_for(options)) {
      Result<PsScan> scan = options.scan();
      const std::scoped_lock lock(mutex);
      latest = std::move(scan);
      ::eventfd_write(wakeup_fd.get(), 1);
    }
  }
};

// Returns the error that ended it, or "" if the user quit.
std::string show_frames(const PsOptions& options, Scanner& scanner) {
  Screen screen;
  std::thread([&] { scanner.run(options); }).detach();
  Screen::draw("Asking the driver… q ends this.");
  for (Screen::Event event = Screen::Event::none; event != Screen::Event::quit;
       event = screen.wait(scanner.wakeup_fd)) {
    eventfd_t count = 0;
    if (event == Screen::Event::woken) ::eventfd_read(scanner.wakeup_fd.get(), &count);
    const std::scoped_lock lock(scanner.mutex);
    if (event == Screen::Event::none || !scanner.latest) continue;
    if (!*scanner.latest) return scanner.latest->error().message;
    Screen::draw(render_ps(Screen::terminal(), PsView(**scanner.latest, options.holders), true));
  }
  return {};
}

[[noreturn]] void watch_on_screen(const PsOptions& options) {
  Scanner scanner;
  const std::string problem = show_frames(options, scanner);
  // The scan thread may be waiting for the driver, so exit without joining it. That also ends its workers.
  ::_exit(problem.empty() ? kExitFine : print_error(problem, kExitUsage));
}

int run_ps(const PsOptions& options) {
  if (options.watch && (options.json || ::isatty(STDOUT_FILENO) == 0)) return stream_frames(options);
  if (options.watch) watch_on_screen(options);
  const Result<PsScan> scan = options.scan();
  if (!scan) return print_error(scan.error().message, kExitUsage);
  const PsView view(*scan, options.holders);
  return options.json ? print_json(ps_to_json(view), view.exit_code())
                      : print(render_ps(Terminal::detect(), view, false), view.exit_code());
}

}  // namespace

void declare_ps(Arguments program) {
  const auto options = std::make_shared<PsOptions>();
  Arguments command = program.command("ps", "List who uses each GPU: pod, container, Slurm job or unit",
                                      [options] { return run_ps(*options); });
  command.flag("--holders", options->holders,
               "Also list everything that keeps a device open, and so blocks a reset or reload");
  const Flag watch = command.flag("--watch", options->watch, "Keep the view up to date; q ends it");
  command.seconds("--interval", options->interval_seconds, "Time between two updates (default: 1)")
      .needs(watch);
  declare_node(command, options->node);
  declare_output(command, options->json);
}

}  // namespace gpunode
