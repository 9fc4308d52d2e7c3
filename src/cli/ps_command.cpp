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

  [[nodiscard]] Result<Snapshot> look() const {
    return observe(node, holders ? Scope::holders : Scope::processes, {}, watch ? nullptr : progress_line());
  }
};

void pause_for(const PsOptions& options) {
  std::this_thread::sleep_for(std::chrono::duration<double>(options.interval_seconds));
}

// For --watch into a pipe or a file: writes one frame after another, as text or as one line of JSON each.
int stream_frames(const PsOptions& options) {
  for (;; pause_for(options)) {
    const Result<Snapshot> snapshot = options.look();
    if (!snapshot) return print_error(snapshot.error().message, kExitUsage);
    const PsView view(*snapshot, options.holders);
    const std::string frame = options.json ? to_json(ps_to_json(view), JsonStyle::one_line)
                                           : render_ps(Terminal::detect(), view, false);
    const Result<void> written = write_all(STDOUT_FILENO, "standard output", frame + "\n");
    if (!written)
      return written.error().code == EPIPE ? kExitFine : print_error(written.error().message, kExitUnknown);
  }
}

// Scans in its own thread, so that keys still work while the driver hangs.
struct Feed {
  UniqueFd wake{::eventfd(0, EFD_CLOEXEC)};
  std::mutex guard;
  std::optional<Result<Snapshot>> latest;

  [[noreturn]] void run(const PsOptions& options) {
    for (;; pause_for(options)) {
      Result<Snapshot> snapshot = options.look();
      const std::scoped_lock lock(guard);
      latest = std::move(snapshot);
      ::eventfd_write(wake.get(), 1);
    }
  }
};

// Returns the error that ended it, or "" if the user quit.
std::string show_frames(const PsOptions& options, Feed& feed) {
  Screen screen;
  std::thread([&] { feed.run(options); }).detach();
  Screen::draw("Asking the driver… q ends this.");
  for (Screen::Event event = Screen::Event::none; event != Screen::Event::quit;
       event = screen.wait(feed.wake)) {
    eventfd_t count = 0;
    if (event == Screen::Event::woken) ::eventfd_read(feed.wake.get(), &count);
    const std::scoped_lock lock(feed.guard);
    if (event == Screen::Event::none || !feed.latest) continue;
    if (!*feed.latest) return feed.latest->error().message;
    Screen::draw(render_ps(Screen::terminal(), PsView(**feed.latest, options.holders), true));
  }
  return {};
}

[[noreturn]] void watch_on_screen(const PsOptions& options) {
  Feed feed;
  const std::string problem = show_frames(options, feed);
  // The scan thread may be waiting for the driver, so exit without joining it. That also ends its workers.
  ::_exit(problem.empty() ? kExitFine : print_error(problem, kExitUsage));
}

int run_ps(const PsOptions& options) {
  if (options.watch && (options.json || ::isatty(STDOUT_FILENO) == 0)) return stream_frames(options);
  if (options.watch) watch_on_screen(options);
  const Result<Snapshot> snapshot = options.look();
  if (!snapshot) return print_error(snapshot.error().message, kExitUsage);
  const PsView view(*snapshot, options.holders);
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
