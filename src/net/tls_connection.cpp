#include "net/tls_connection.h"

#include <mbedtls/error.h>
#include <mbedtls/net_sockets.h>
#include <mbedtls/ssl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <psa/crypto.h>
#include <sys/socket.h>

#include <array>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

// Owns one of Mbed TLS's contexts.
template <class Context, void (*Init)(Context*), void (*Free)(Context*)>
struct Owned : Context {
  Owned() : Context() { Init(this); }
  Owned(const Owned&) = delete;
  Owned(Owned&&) = delete;
  Owned& operator=(const Owned&) = delete;
  Owned& operator=(Owned&&) = delete;
  ~Owned() { Free(this); }
};

const unsigned char* bytes_of(std::string_view text) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast): Mbed TLS's bytes
  return reinterpret_cast<const unsigned char*>(text.data());
}

int fill_with_random(void* /*state*/, unsigned char* bytes, size_t size) {
  return psa_generate_random(bytes, size);
}

Failure tls_failure(std::string_view step, int code) {
  std::array<char, 200> text{};
  mbedtls_strerror(code, text.data(), text.size());
  return fail(fmt::format("{}: {}", step, text.data()), EIO);
}

Failure certificate_failure(uint32_t flags) {
  std::array<char, 400> text{};
  mbedtls_x509_crt_verify_info(text.data(), text.size(), "", flags);
  return fail("its certificate was refused: " + join(owned(lines(text.data())), "; "), EACCES);
}

bool must_retry(int code) {
  return code == MBEDTLS_ERR_SSL_WANT_READ || code == MBEDTLS_ERR_SSL_WANT_WRITE ||
         code == MBEDTLS_ERR_SSL_RECEIVED_NEW_SESSION_TICKET;
}

}  // namespace

struct TlsConnection::State {
  Owned<mbedtls_x509_crt, mbedtls_x509_crt_init, mbedtls_x509_crt_free> authority, certificate;
  Owned<mbedtls_pk_context, mbedtls_pk_init, mbedtls_pk_free> key;
  Owned<mbedtls_ssl_config, mbedtls_ssl_config_init, mbedtls_ssl_config_free> config;
  Owned<mbedtls_net_context, mbedtls_net_init, mbedtls_net_free> socket;
  Owned<mbedtls_ssl_context, mbedtls_ssl_init, mbedtls_ssl_free> session;

  // Mbed TLS needs the size of PEM text to include the final NUL.
  Result<void> configure(const TlsPeer& peer) {
    if (psa_crypto_init() != PSA_SUCCESS) return fail("TLS found no source of randomness", EIO);
    int code = mbedtls_ssl_config_defaults(&config, MBEDTLS_SSL_IS_CLIENT, MBEDTLS_SSL_TRANSPORT_STREAM,
                                           MBEDTLS_SSL_PRESET_DEFAULT);
    if (code == 0)
      code = mbedtls_x509_crt_parse(&authority, bytes_of(peer.authority), peer.authority.size() + 1);
    if (code < 0) return tls_failure("the certificate authority", code);
    mbedtls_ssl_conf_rng(&config, fill_with_random, nullptr);
    mbedtls_ssl_conf_authmode(&config, MBEDTLS_SSL_VERIFY_REQUIRED);
    mbedtls_ssl_conf_ca_chain(&config, &authority, nullptr);
    if (peer.certificate.empty()) return {};
    code = mbedtls_x509_crt_parse(&certificate, bytes_of(peer.certificate), peer.certificate.size() + 1);
    if (code < 0) return tls_failure("the client certificate", code);
    code = mbedtls_pk_parse_key(&key, bytes_of(peer.key), peer.key.size() + 1, nullptr, 0, fill_with_random,
                                nullptr);
    if (code == 0) code = mbedtls_ssl_conf_own_cert(&config, &certificate, &key);
    if (code != 0) return tls_failure("the client key", code);
    return {};
  }

  Result<void> connect(const TlsPeer& peer) {
    int code = mbedtls_net_connect(&socket, peer.host.c_str(), peer.port.c_str(), MBEDTLS_NET_PROTO_TCP);
    if (code == MBEDTLS_ERR_NET_UNKNOWN_HOST) return fail("its name has no address", EHOSTUNREACH);
    if (code != 0) return fail_errno("cannot connect");
    // Otherwise the request waits 40 ms for the server to acknowledge the end of the handshake.
    const int on = 1;
    ::setsockopt(socket.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    code = mbedtls_ssl_setup(&session, &config);
    // An IP address is matched against the certificate's addresses.
    if (code == 0) code = mbedtls_ssl_set_hostname(&session, peer.server_name.c_str());
    if (code != 0) return tls_failure("TLS", code);
    mbedtls_ssl_set_bio(&session, &socket, mbedtls_net_send, mbedtls_net_recv, nullptr);
    do {
      code = mbedtls_ssl_handshake(&session);
    } while (must_retry(code));
    if (code == MBEDTLS_ERR_X509_CERT_VERIFY_FAILED)
      return certificate_failure(mbedtls_ssl_get_verify_result(&session));
    if (code != 0) return tls_failure("the TLS handshake", code);
    return {};
  }
};

TlsConnection::TlsConnection() : state_(std::make_unique<State>()) {}
TlsConnection::TlsConnection(TlsConnection&&) noexcept = default;
TlsConnection& TlsConnection::operator=(TlsConnection&&) noexcept = default;
TlsConnection::~TlsConnection() = default;

Result<TlsConnection> TlsConnection::open(const TlsPeer& peer) {
  TlsConnection connection;
  State& state = *connection.state_;
  const Result<void> opened = state.configure(peer).and_then([&] { return state.connect(peer); });
  if (!opened) return fail(opened.error());
  return connection;
}

Result<void> TlsConnection::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const int count = mbedtls_ssl_write(&state_->session, bytes_of(bytes), bytes.size());
    if (must_retry(count)) continue;
    if (count < 0) return tls_failure("sending", count);
    bytes.remove_prefix(static_cast<size_t>(count));
  }
  return {};
}

Result<std::string> TlsConnection::receive() {
  std::array<unsigned char, 16384> chunk{};
  int count = 0;
  do {
    count = mbedtls_ssl_read(&state_->session, chunk.data(), chunk.size());
  } while (must_retry(count));
  if (count == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY) return "";
  if (count < 0) return tls_failure("receiving", count);
  return std::string(chunk.begin(), std::next(chunk.begin(), count));
}

}  // namespace gpunode
