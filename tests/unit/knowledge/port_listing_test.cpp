#include "knowledge/port_listing.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/format.h"
#include "knowledge/explain.h"

namespace gpunode {
namespace {

// A letter for each port: Active, Down, Initializing, Slow or Ethernet.
std::string ibstat_of(std::string_view ports, size_t per_card = 1) {
  std::string text;
  for (size_t at = 0; at < ports.size(); ++at) {
    const char kind = ports[at];
    const char* linked = kind == 'I' ? "Initializing" : "Active";
    text += fmt::format(
        "CA 'mlx5_{}'\n\tCA type: MT4129\n\tSystem image GUID: 0xa{}\n\tPort 1:\n\t\tState: {}\n"
        "\t\tPhysical state: LinkUp\n\t\tRate: {}\n\t\tLink layer: {}\n",
        at, at / per_card, kind == 'D' ? "Down" : linked, kind == 'S' ? 200 : 400,
        kind == 'E' ? "Ethernet" : "InfiniBand");
  }
  return text;
}

// As pdsh prints them, with the hosts' lines interleaved.
std::string pdsh_of(const Strings& outputs) {
  std::string text;
  for (size_t line = 0; line < lines(outputs[0]).size(); ++line) {
    for (size_t host = 0; host < outputs.size(); ++host)
      text += fmt::format("n{}: {}\n", host, lines(outputs[host])[line]);
  }
  return text;
}

std::string verdict_on(const std::string& text) {
  Strings found;
  for (const Cause& cause : explain_text(text).causes) found.push_back(cause.entry->id + " " + cause.matched);
  return join(found, "; ");
}

TEST(PortListing, NamesThePortThatStandsOut) {
  EXPECT_EQ(verdict_on(ibstat_of("AADA")), "rdma-port-down mlx5_2:1");
  EXPECT_EQ(verdict_on(ibstat_of("DD")), "rdma-port-down mlx5_0:1, mlx5_1:1");
  EXPECT_EQ(verdict_on(ibstat_of("ADADDDAD", 2)), "rdma-port-down mlx5_4:1, mlx5_5:1");
  EXPECT_EQ(verdict_on(ibstat_of("AI")), "rdma-no-subnet-manager mlx5_1:1");
  EXPECT_EQ(verdict_on(ibstat_of("ASAA")), "rdma-link-slow mlx5_1:1 at 200 Gb/s");
  EXPECT_EQ(verdict_on(ibstat_of("AEAE")), "rdma-link-layer-mixed mlx5_1:1, mlx5_3:1");
}

TEST(PortListing, UncabledStorageAndFrontEndPortsAreNoFault) {
  for (const std::string& text : {ibstat_of("AAAA"), ibstat_of("ADADADAD", 2), ibstat_of("AD", 2),
                                  ibstat_of("AAAAAASS"), ibstat_of("EAAAAAAAAE")}) {
    EXPECT_EQ(verdict_on(text), "") << text;
    EXPECT_FALSE(explain_text(text).listing.ports.empty());
  }
}

TEST(PortListing, OtherHostsShowWhatAPortShouldBe) {
  const std::string usual = ibstat_of("AAAS");
  EXPECT_EQ(verdict_on(pdsh_of({usual, usual, usual})), "");
  EXPECT_EQ(verdict_on(pdsh_of({usual, ibstat_of("ASAS"), usual})),
            "rdma-link-slow mlx5_1:1 on n1 at 200 Gb/s");
  EXPECT_EQ(verdict_on(pdsh_of({ibstat_of("AA"), ibstat_of("AA"), ibstat_of("AD")})),
            "rdma-port-down mlx5_1:1 on n2");
  EXPECT_EQ(verdict_on("------------\nn[4-5] (2)\n------------\n" + ibstat_of("ADA")),
            "rdma-port-down mlx5_1:1 on n[4-5]");
}

TEST(PortListing, ReadsIbstatusAndIbvDevinfo) {
  for (const char* text : {
           "Infiniband device 'ibp3s0' port 2 status:\r\n\tstate:\t 4: ACTIVE\r\n\tphys state:\t 5: "
           "LinkUp\r\n"
           "\trate:\t 200 Gb/sec (4X HDR)\r\n\tlink_layer:\t InfiniBand\r\n",
           "hca_id:\tibp3s0\n\t\tport:\t2\n\t\t\tstate:\tPORT_ACTIVE (4)\n\t\t\tlink_layer:\tInfiniBand\n"
           "\t\t\tactive_width:\t4X (2)\n\t\t\tactive_speed:\t50.0 Gbps (64)\n\t\t\tphys_state:\tLINK_UP "
           "(5)\n",
       }) {
    const std::vector<ListedPort> ports = explain_text(text).listing.ports;
    ASSERT_EQ(ports.size(), 1) << text;
    EXPECT_EQ(name_of_port(ports[0]), "ibp3s0:2");
    EXPECT_EQ(ports[0].state, ListedState::active);
    EXPECT_EQ(ports[0].rate, 200);
    EXPECT_EQ(ports[0].link_layer, "InfiniBand");
  }
}

TEST(PortListing, ALongListingLosesNoPortBetweenWindows) {
  std::string text;
  for (int run = 0; run < 400; ++run) text += ibstat_of("AAAAAAAA");
  const std::vector<ListedPort> ports = explain_text(text).listing.ports;
  EXPECT_EQ(ports.size(), 3200);
  EXPECT_THAT(ports, testing::Each(testing::Field(&ListedPort::rate, 400)));
}

}  // namespace
}  // namespace gpunode
