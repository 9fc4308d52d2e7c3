#include "checks/card.h"

#include <algorithm>
#include <limits>

#include "base/format.h"
#include "base/worker.h"
#include "checks/steps.h"
#include "knowledge/error_codes.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

// Far more than are resident at once, so that no multiprocessor idles long at a kernel's end.
constexpr uint64_t kBlocksPerMultiprocessor = 256;

// Our kernels are known to be right, so a fault in one is the GPU's. The other errors say more about how
// gpunode was started, or about who else is there.
bool shows_fault(cuda::Status status) {
  constexpr std::array kFaults = {cuda::kNotInitialized,      cuda::kNotLicensed,    cuda::kEccUncorrectable,
                                  cuda::kNvLinkUncorrectable, cuda::kContained,      cuda::kIllegalAddress,
                                  cuda::kLaunchTimeout,       cuda::kSystemNotReady, cuda::kDriverMismatch,
                                  cuda::kUnknownError};
  return std::ranges::count(kFaults, status) > 0 ||
         (status >= cuda::kStackError && status <= cuda::kLaunchFailed);
}

}  // namespace

void give_up(CheckStatus status, const std::string& reason) {
  send_reply(CheckReply{.outcome = Outcome{.status = status, .reason = reason}, .gave_up = true});
  finish_work();
}

void expect_success(std::string_view call, cuda::Status status) {
  if (status == cuda::kSuccess) return;
  const ErrorCode* known = find_error_code(Api::cuda, static_cast<int>(status));
  give_up(shows_fault(status) ? CheckStatus::failed : CheckStatus::unknown,
          fmt::format("{} returned {}{}", call, status, known != nullptr ? ", " + known->names.front() : ""));
}

Card::Card(const cuda::Library& api, int ordinal, unsigned index)
    : api_(&api), ordinal_(ordinal), index_(index) {
  call(api.cuDeviceGet, &device_, ordinal);
  cuda::Context context = nullptr;
  call(api.cuDevicePrimaryCtxRetain, &context, device_);
  context_ = context;
  call(api.cuStreamCreate, &stream_, cuda::kStreamNonBlocking);
  for (cuda::Event& event : marks_) call(api.cuEventCreate, &event, 0U);
  most_blocks_ = std::max(attribute(cuda::kMultiprocessors), 1U) * kBlocksPerMultiprocessor;
  tally_.bytes = sizeof(kernel::Tally);
  call(api.cuMemAlloc_v2, &tally_.address, tally_.bytes);
  clear(tally_);
}

void Card::close() { attempt(api_->cuDevicePrimaryCtxRelease_v2, device_); }

AnnouncedCall Card::enter(const char* call) const {
  const AnnouncedCall announced(call, index_);
  if (context_ != nullptr)
    expect_success(api_->cuCtxSetCurrent.name, require(api_->cuCtxSetCurrent)(context_));
  return announced;
}

unsigned Card::attribute(unsigned name) const {
  int value = 0;
  const bool known = attempt(api_->cuDeviceGetAttribute, &value, name, device_) == cuda::kSuccess;
  return known && value > 0 ? static_cast<unsigned>(value) : 0;
}

Card::Memory Card::memory() const {
  Memory memory;
  call(api_->cuMemGetInfo_v2, &memory.free, &memory.total);
  return memory;
}

std::optional<Buffer> Card::try_allocate(uint64_t bytes) {
  Buffer buffer{.bytes = bytes};
  const cuda::Status status = attempt(api_->cuMemAlloc_v2, &buffer.address, bytes);
  if (status == cuda::kOutOfMemory) return std::nullopt;
  expect_success(api_->cuMemAlloc_v2.name, status);
  return buffers_.emplace_back(buffer);
}

Buffer Card::allocate(uint64_t bytes) {
  const std::optional<Buffer> buffer = bytes > 0 ? try_allocate(bytes) : std::nullopt;
  if (!buffer) give_up(CheckStatus::unknown, "too little of the GPU's memory is free");
  return *buffer;
}

void Card::free_buffers() {
  wait();
  for (const Buffer& buffer : std::exchange(buffers_, {})) call(api_->cuMemFree_v2, buffer.address);
}

void Card::clear(const Buffer& buffer) const {
  call(api_->cuMemsetD8Async, buffer.address, uint8_t{0}, buffer.bytes, stream_);
}

void Card::write_pattern(const Buffer& buffer, const kernel::Pattern& pattern) {
  spread("write_pattern", buffer.tiles(),
         kernel::PatternJob{buffer.as<kernel::Cell>(), buffer.tiles(), pattern});
}

void Card::verify_pattern(const Buffer& buffer, const kernel::Pattern& pattern) {
  spread("verify_pattern", buffer.tiles(),
         kernel::PatternJob{buffer.as<kernel::Cell>(), buffer.tiles(), pattern,
                            tally_for(buffer.tiles() * kernel::kTileCells)});
}

void Card::mark(Mark mark) const { call(api_->cuEventRecord, marks_.at(static_cast<size_t>(mark)), stream_); }

void Card::launch_with(const char* module, const char* kernel, uint64_t blocks, void* job) {
  cuda::Module& code = modules_[module];
  if (code == nullptr)
    call(api_->cuModuleLoadData, &code, std::string(embedded_file(fmt::format("{}.ptx", module))).c_str());
  cuda::Function& function = kernels_[kernel];
  if (function == nullptr) call(api_->cuModuleGetFunction, &function, code, kernel);
  call(api_->cuLaunchKernel, function, static_cast<unsigned>(blocks), 1U, 1U, kernel::kBlockThreads, 1U, 1U,
       0U, stream_, &job, nullptr);
}

kernel::Tally* Card::tally_for(uint64_t values) {
  values_to_check_ += values;
  return tally_.as<kernel::Tally>();
}

void Card::wait(uint64_t link_bytes) const {
  const auto& synchronize = api_->cuStreamSynchronize;
  const AnnouncedCall announced = enter(synchronize.name);
  send_reply(CheckReply{.link_bytes = link_bytes});
  expect_success(synchronize.name, announced.returned(require(synchronize)(stream_)));
}

void Card::wait_for(cuda::Event event) const {
  const auto& synchronize = api_->cuEventSynchronize;
  const AnnouncedCall announced = enter(synchronize.name);
  send_reply(CheckReply{.link_bytes = 0});
  expect_success(synchronize.name, announced.returned(require(synchronize)(event)));
}

double Card::seconds_between(Mark first, Mark last) const {
  return seconds_between(marks_.at(static_cast<size_t>(first)), marks_.at(static_cast<size_t>(last)));
}

double Card::seconds_between(cuda::Event first, cuda::Event last) const {
  float milliseconds = 0;
  call(api_->cuEventElapsedTime, &milliseconds, first, last);
  if (!(milliseconds > 0)) give_up(CheckStatus::unknown, "the GPU's clock measured no time");
  return static_cast<double>(milliseconds) / 1000;
}

double Card::best_seconds(unsigned timings, uint64_t link_bytes,
                          const std::function<void()>& queue_work) const {
  queue_work();
  wait(link_bytes);
  double best = std::numeric_limits<double>::max();
  for (unsigned timing = 0; timing < timings; ++timing) {
    mark(Mark::start);
    queue_work();
    mark(Mark::stop);
    wait(link_bytes);
    best = std::min(best, seconds_between(Mark::start, Mark::stop));
  }
  return best;
}

void Card::read(void* to, const Buffer& from) const {
  wait();  // or a kernel's hang would be blamed on the copy
  call(api_->cuMemcpyDtoHAsync_v2, to, from.address, from.bytes, stream_);
  wait(from.bytes);
}

kernel::Tally Card::take_tally() {
  kernel::Tally tally{};
  read(&tally, tally_);
  clear(tally_);
  expect_checked(tally, std::exchange(values_to_check_, 0));
  return tally;
}

void expect_checked(const kernel::Tally& tally, uint64_t due) {
  if (tally.checked != due)
    give_up(CheckStatus::failed,
            fmt::format("a kernel checked {} values in place of {}", tally.checked, due));
}

std::string describe_wrong_words(const kernel::Tally& tally) {
  return fmt::format("{}: address {:#x} holds {:#018x} in place of {:#018x}",
                     count_of(tally.wrong, "wrong word"), tally.address, tally.found, tally.expected);
}

std::string describe_wrong_numbers(const kernel::Tally& tally) {
  const auto number = [](kernel::Word bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); };
  return fmt::format("{}, such as {} in place of {}", count_of(tally.wrong, "wrong value"),
                     number(tally.found), number(tally.expected));
}

}  // namespace gpunode
