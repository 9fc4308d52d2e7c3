#include "runtimes/prepared_claims.h"

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr std::string_view kPreparedClaimsSchema = "gpunode.claims/1";

}  // namespace

Result<PreparedClaims> read_prepared_claims(const Host& host) {
  PreparedClaims claims;
  const Result<std::string> text = host.read(kPreparedClaimsPath);
  if (!text) return text.error().is_absence() ? Result<PreparedClaims>(claims) : fail(text.error());
  const Result<void> read = parse_json(*text).and_then([&](const Tree& document) -> Result<void> {
    if (document["schema"].text() != kPreparedClaimsSchema)
      return fail(fmt::format("its schema is not {}", kPreparedClaimsSchema));
    return decode(document["claims"], claims);
  });
  if (!read) return fail(fmt::format("{}: {}", kPreparedClaimsPath, read.error().message));
  return claims;
}

Result<void> write_prepared_claims(const Host& host, const PreparedClaims& claims) {
  if (claims.empty()) return remove_entry(host, kPreparedClaimsPath);
  const Tree document = Tree::object({{"schema", kPreparedClaimsSchema}, {"claims", encode(claims)}});
  return replace_file(host, kPreparedClaimsPath, to_json(document) + "\n", Flush::to_disk);
}

}  // namespace gpunode
