#include "runtimes/start_errors.h"

#include <algorithm>

#include "base/documents.h"
#include "base/path.h"

namespace gpunode {
namespace {

struct StartError {
  std::string id, path, message;
  int64_t began = 0, ended = 0;
  bool claimed = false;
};

std::vector<StartError> read_start_errors(const Host& host, const Engine& engine, int64_t now) {
  constexpr int64_t kLongestBackOff = 600;  // the kubelet retries at least every five minutes
  constexpr int64_t kNanoseconds = 1'000'000'000;
  const std::string directory = engine.config.data_folder + "/io.containerd.grpc.v1.cri/containers";
  std::vector<StartError> errors;
  for (const std::string& id : host.list(directory).value_or(Strings())) {
    const std::string path = join_path(directory, id + "/status");
    const int64_t ended = host.stat(path).value_or(FileInfo()).modified;
    const Tree status =
        ended + kLongestBackOff >= now ? host.read(path).and_then(parse_json).value_or(Tree()) : Tree();
    if (status["Reason"].text() != "StartError") continue;
    const std::optional<int64_t> created = status["CreatedAt"].integer();
    errors.push_back({.id = id,
                      .path = path,
                      .message = status["Message"].text(),
                      .began = created ? *created / kNanoseconds : ended,
                      .ended = ended});
  }
  return errors;
}

void claim(const Host& host, std::vector<StartError>& errors, Container& container) {
  const Result<FileInfo> log = host.stat(container.log_files.front());
  if (!log || log->size > 0) return;
  const auto matches_time = [&](const StartError& error) {
    return log->modified + 1 >= error.began && log->modified <= error.ended + 1;
  };
  const auto first = std::ranges::find_if(errors, matches_time);
  // If two pods failed in the same second with different errors, there is no telling which had which.
  if (first == errors.end() || std::ranges::any_of(errors, [&](const StartError& other) {
        return matches_time(other) && other.message != first->message;
      }))
    return;
  container.start_error = first->message;
  for (StartError& error : errors) error.claimed |= error.message == container.start_error;
}

}  // namespace

void add_start_errors(const ContainerSources& sources, std::vector<Container>& containers) {
  for (const Engine& engine : *sources.engines) {
    if (engine.kind != EngineKind::containerd || !engine.pid) continue;
    std::vector<StartError> errors = read_start_errors(*sources.host, engine, sources.system->now);
    for (Container& container : containers) {
      if (!errors.empty() && container.owner.is_pod() && !container.pid && !container.log_files.empty())
        claim(*sources.host, errors, container);
    }
    for (const StartError& error : errors) {
      if (error.claimed || !contains(error.message, "nvidia-container")) continue;
      containers.push_back({.owner = {.engine = engine.kind, .container_id = error.id},
                            .source = error.path,
                            .wants_gpu = true,
                            .start_error = error.message});
    }
  }
}

}  // namespace gpunode
