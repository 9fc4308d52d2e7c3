#include "controller/api_jobs.h"

#include <thread>

#include "base/documents.h"
#include "base/format.h"
#include "kube/api_client.h"

namespace gpunode {
namespace {

// The server ends each watch after this long, so a longer silence is a dead connection.
constexpr std::chrono::seconds kNodeWatchTime{60};
constexpr std::chrono::seconds kTimeForAnswer{20};

struct ApiCallReply {
  std::string body, problem;
  int code = 0;
  GPUNODE_FIELDS(body, problem, code)
};

Result<void> send_nodes(ApiClient api, const NodesRequest& request) {
  const std::string selector = query_parameter("labelSelector", request.selector);
  Result<std::string> version = api.list("/api/v1/nodes", selector, [](const Tree& node) {
    send_reply(NodeNews{.node = read_watched_node(node)});
  });
  if (!version) return fail(version.error());
  send_reply(NodeNews{.ends_list = true});
  while (request.follows) {
    const Clock::time_point start = Clock::now();
    const std::string query =
        fmt::format("{}&allowWatchBookmarks=true&timeoutSeconds={}&{}", selector, kNodeWatchTime.count(),
                    query_parameter("resourceVersion", *version));
    Result<void> watched = api.watch("/api/v1/nodes", query, [&](const std::string& type, const Tree& node) {
      version = node["metadata"]["resourceVersion"].text();
      if (type != "BOOKMARK")
        send_reply(NodeNews{.node = read_watched_node(node), .is_deleted = type == "DELETED"});
    });
    if (!watched) return watched;
    send_reply(NodeNews());
    std::this_thread::sleep_until(start + std::chrono::seconds(1));  // in case the server ends each at once
    // A service account's token expires, and is replaced on disk.
    const Result<ApiAccess> access = read_api_access(request.kubeconfig);
    if (!access) return fail(access.error());
    api = ApiClient(*access);
  }
  return {};
}

}  // namespace

void serve_api_call_job(const ApiCall& call) {
  const Result<Tree> object = read_api_access(call.kubeconfig)
                                  .map_error([](const Error& error) {
                                    return Error{EIO, error.message};
                                  })
                                  .and_then([&](const ApiAccess& access) {
                                    ApiClient api(access);
                                    const Tree body = parse_json(call.body).value_or(Tree());
                                    return call.method == "GET"    ? api.get(call.path)
                                           : call.method == "POST" ? api.create(call.path, body)
                                                                   : api.patch(call.path, body);
                                  });
  send_reply(object ? ApiCallReply{.body = to_json(*object, JsonStyle::one_line)}
                    : ApiCallReply{.problem = object.error().message, .code = object.error().code});
}

Result<Tree> BoundedApi::call(std::string method, std::string path, const Tree& body,
                              Clock::time_point deadline) const {
  const ApiCall request{kubeconfig_, std::move(method), std::move(path), to_json(body, JsonStyle::one_line)};
  const auto reply = call_worker<ApiCallReply>(lifecycle_->worker_call(kApiCallJob, "/", deadline), request);
  if (!reply) return fail(fmt::format("{} {}: {}", request.method, request.path, reply.error().message), EIO);
  return reply->problem.empty() ? parse_json(reply->body) : fail(reply->problem, reply->code);
}

void serve_nodes_job(const NodesRequest& request) {
  const Result<void> sent = read_api_access(request.kubeconfig).and_then([&](const ApiAccess& access) {
    return send_nodes(ApiClient(access), request);
  });
  if (!sent) send_reply(NodeNews{.problem = sent.error().message});
}

Result<void> read_nodes(const NodesRequest& request, const Lifecycle& lifecycle,
                        const std::function<void(NodeNews)>& take) {
  Clock::time_point last = Clock::now();
  Clock::duration patience = kTimeForAnswer;
  WorkerCall call = lifecycle.worker_call(kNodesJob, "/", {});
  call.deadline = [&] { return last + patience; };
  NodeNews news;
  std::string problem;
  const Ending ending = call_worker(call, request, news, [&] {
    last = Clock::now();
    if (news.ends_list) patience += kNodeWatchTime;
    problem = news.problem;
    take(std::exchange(news, {}));
  });
  if (!problem.empty()) return fail(problem, EIO);
  return ending.is_finished() ? Result<void>() : fail("reading the nodes: " + describe(ending), EIO);
}

}  // namespace gpunode
