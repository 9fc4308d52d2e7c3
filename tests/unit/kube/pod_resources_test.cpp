#include "kube/pod_resources.h"

#include <gmock/gmock.h>

#include <protozero/pbf_writer.hpp>

#include "net/grpc_frame.h"

namespace gpunode {
namespace {

using ::testing::ElementsAre;

std::string field(uint32_t number, const std::string& value) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_string(number, value);
  return bytes;
}

TEST(PodResources, SkipsFieldsThatItDoesNotKnow) {
  const std::string a_number = "\x20\x07";
  const std::string devices =
      field(2, "GPU-a") + field(3, "topology") + field(2, "GPU-b") + field(1, "nvidia.com/gpu");
  const std::string pod = field(3, field(1, "main") + a_number + field(2, devices)) +
                          field(3, field(1, "sidecar")) + field(1, "train-0") + field(2, "ml");
  EXPECT_THAT(decode_pod_resources(field(1, pod)).value(),
              ElementsAre(PodDevices{"ml", "train-0", "main", "nvidia.com/gpu", {"GPU-a", "GPU-b"}}));
}

TEST(PodResources, RefusesEveryTruncatedReply) {
  const std::string reply = field(1, field(1, "train-0") + field(3, field(1, "main")));
  for (size_t size = 1; size < reply.size(); ++size)
    EXPECT_FALSE(decode_pod_resources(reply.substr(0, size))) << size;
}

TEST(GrpcFrame, HoldsOneWholeUncompressedMessage) {
  const std::string message(300, 'x');
  const std::string frame = frame_message(message);
  EXPECT_EQ(frame.substr(0, 5), std::string({0, 0, 0, 1, 44}));
  EXPECT_EQ(unframe_message(frame).value(), message);
  EXPECT_FALSE(unframe_message(""));
  EXPECT_FALSE(unframe_message(frame + frame));
  EXPECT_FALSE(unframe_message("\x01" + frame.substr(1)));
}

}  // namespace
}  // namespace gpunode
