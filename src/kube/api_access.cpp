#include "kube/api_access.h"

#include <optional>
#include <tuple>
#include <utility>

#include "base/base64.h"
#include "base/documents.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/format.h"
#include "base/path.h"

namespace gpunode {
namespace {

constexpr size_t kMaxCredentialSize = size_t{4} << 20U;
constexpr std::string_view kServiceAccount = "/var/run/secrets/kubernetes.io/serviceaccount";

Result<ApiAccess> read_service_account() {
  ApiAccess access;
  access.host = own_variable("KUBERNETES_SERVICE_HOST");
  access.port = own_variable("KUBERNETES_SERVICE_PORT");
  if (access.port.empty()) access.port = "443";
  access.server_name = access.host;
  const Result<std::string> authority = read_input(join_path(kServiceAccount, "ca.crt"), kMaxCredentialSize);
  const Result<std::string> token = read_input(join_path(kServiceAccount, "token"), kMaxCredentialSize);
  if (!authority || !token)
    return fail("the pod's service account: " + (token ? authority : token).error().message);
  access.authority = *authority;
  access.token = trim(*token);
  return access;
}

// Finds a context, cluster or user by name. A kubeconfig lists them under "<kind>s".
Result<Tree> find_named(const Tree& config, const std::string& kind, const std::string& name) {
  for (const Tree& entry : config[kind + "s"].items()) {
    if (entry["name"].text() == name) return entry[kind];
  }
  return fail(fmt::format("{}s: none is called '{}'", kind, name));
}

// Reads "<key>-data", which is base64, or else the file that "<key>" names. Returns "" if neither is set.
Result<std::string> read_pem(const Tree& section, const std::string& key, const std::string& directory) {
  if (const std::string& file = section[key].text(); !file.empty() && section[key + "-data"].text().empty())
    return read_input(file.starts_with('/') ? file : join_path(directory, file), kMaxCredentialSize);
  std::optional<std::string> bytes = decode_base64(join(owned(words(section[key + "-data"].text())), ""));
  if (!bytes) return fail(key + "-data: it is not base64");
  return std::move(*bytes);
}

Result<void> parse_server_url(std::string_view url, ApiAccess& access) {
  const auto [scheme, rest] = cut(url, "://");
  const auto [address, prefix] = cut(rest, "/");
  const bool is_ipv6 = address.starts_with('[');
  const auto [host, port] = cut(address.substr(is_ipv6 ? 1 : 0), is_ipv6 ? "]" : ":");
  if (scheme != "https" || host.empty()) return fail("server: it must be https://HOST[:PORT]");
  access.host = host;
  access.port = port.empty() ? "443" : trim(port, ":");
  if (!trim(prefix, "/").empty()) access.path_prefix = join_path("/", trim(prefix, "/"));
  return {};
}

Result<ApiAccess> access_of(const Tree& cluster, const Tree& user, const std::string& directory) {
  if (cluster["insecure-skip-tls-verify"].boolean() == true)
    return fail("insecure-skip-tls-verify: gpunode always verifies the server; give certificate-authority");
  if (!cluster["proxy-url"].is_null()) return fail("proxy-url: gpunode uses no proxy");
  if (!user["exec"].is_null() || !user["auth-provider"].is_null())
    return fail(
        "exec and auth-provider: gpunode runs no other program; give a token or a client certificate");
  ApiAccess access;
  access.server_name = cluster["tls-server-name"].text();
  if (const Result<void> parsed = parse_server_url(cluster["server"].text(), access); !parsed)
    return fail(parsed.error());
  if (access.server_name.empty()) access.server_name = access.host;
  for (const auto& [section, key, target] :
       {std::tuple(&cluster, "certificate-authority", &access.authority),
        std::tuple(&user, "client-certificate", &access.certificate),
        std::tuple(&user, "client-key", &access.key), std::tuple(&user, "tokenFile", &access.token)}) {
    Result<std::string> content = read_pem(*section, key, directory);
    if (!content) return fail(content.error());
    *target = std::move(*content);
  }
  access.token = std::string(trim(access.token.empty() ? user["token"].text() : access.token));
  if (access.authority.empty()) return fail("certificate-authority: the cluster has none");
  return access;
}

Result<ApiAccess> read_kubeconfig(const Tree& config, const std::string& directory) {
  const Result<Tree> context = find_named(config, "context", config["current-context"].text());
  if (!context) return fail("current-context: " + context.error().message);
  const Result<Tree> cluster = find_named(config, "cluster", (*context)["cluster"].text());
  const Result<Tree> user = find_named(config, "user", (*context)["user"].text());
  if (!cluster || !user) return fail((cluster ? user : cluster).error());
  return access_of(*cluster, *user, directory);
}

}  // namespace

bool runs_in_cluster() { return !own_variable("KUBERNETES_SERVICE_HOST").empty(); }

Result<ApiAccess> read_api_access(const std::string& kubeconfig) {
  if (kubeconfig.empty()) return read_service_account();
  const Result<std::string> bytes = read_input(kubeconfig, kMaxCredentialSize);
  if (!bytes) return fail(bytes.error());
  const std::string directory =
      contains(kubeconfig, "/") ? kubeconfig.substr(0, kubeconfig.rfind('/') + 1) : ".";
  Result<ApiAccess> access =
      parse_yaml(*bytes).and_then([&](const Tree& config) { return read_kubeconfig(config, directory); });
  if (!access) return fail(fmt::format("{}: {}", kubeconfig, access.error().message), access.error().code);
  return access;
}

}  // namespace gpunode
