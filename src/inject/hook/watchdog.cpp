#include "inject/hook/watchdog.h"

#include <unistd.h>

#include <csignal>
#include <string_view>
#include <tuple>

namespace gpunode {
namespace {

constexpr unsigned kSecondsForImage = 20;

void give_up_on_image(int /*signal*/) {
  constexpr std::string_view kMessage = "gpunode: the container's files took more than 20 s to set up\n";
  std::ignore = ::write(STDERR_FILENO, kMessage.data(), kMessage.size());
  ::_exit(1);
}

}  // namespace

Watchdog::Watchdog() {
  std::ignore = std::signal(SIGALRM, give_up_on_image);
  ::alarm(kSecondsForImage);
}

Watchdog::~Watchdog() { ::alarm(0); }

}  // namespace gpunode
