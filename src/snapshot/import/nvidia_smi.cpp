#include "snapshot/import/nvidia_smi.h"

#include <algorithm>
#include <cctype>

#include "base/format.h"
#include "base/pattern.h"
#include "base/version.h"
#include "base/xml.h"
#include "driver/nvml_api.h"
#include "host/pci_address.h"
#include "snapshot/import/smi_fields.h"

namespace gpunode {
namespace {

constexpr size_t kMostSmiGpus = 256;
constexpr size_t kMostSmiLines = 200'000;
constexpr size_t kLongestSmiText = 120;

constexpr std::string_view kInitFailure = "Failed to initialize NVML: ";
constexpr std::string_view kNoDriver = "NVIDIA-SMI has failed because";
constexpr std::string_view kNoLibrary = "NVIDIA-SMI couldn't find libnvidia-ml.so";
constexpr std::string_view kNoHandle = "Unable to determine the device handle for ";
constexpr std::string_view kNoDevices = "No devices were found";

// "SRAM Uncorrectable SEC-DED" becomes "sram_uncorrectable_sec_ded".
std::string smi_key(std::string_view name) {
  std::string key = lower(trim(name).substr(0, kLongestSmiText));
  std::ranges::replace_if(
      key, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return key;
}

}  // namespace

bool is_smi_banner(std::string_view line) { return trim(trim(line), "=") == "NVSMI LOG"; }

bool is_smi_failure(std::string_view line) {
  return std::ranges::any_of(std::array{kInitFailure, kNoDriver, kNoLibrary, kNoHandle, kNoDevices},
                             [&](std::string_view start) { return line.starts_with(start); });
}

void SmiReader::add_gpu(std::string_view address) {
  const std::string own = pci_address_in(address);
  repeats_ |= records_.size() == kMostSmiGpus || std::ranges::any_of(records_, [&](const Record& one) {
                return !own.empty() && one.gpu.address == own;
              });
  if (repeats_) return;
  Gpu gpu{.index = static_cast<unsigned>(records_.size()), .address = own};
  gpu.mig_instances =
      Fact<std::vector<MigInstance>>::unreadable("the capture does not list its MIG instances");
  gpu.processes = Fact<std::vector<GpuProcess>>::unreadable("the capture does not list its processes");
  records_.push_back({.gpu = std::move(gpu)});
}

void SmiReader::add_key(std::string_view path, std::string_view value) {
  value = value.substr(0, kLongestSmiText);
  if (path == "gpu") add_gpu(value);
  if (repeats_) return;
  if (path.starts_with("gpu/") && !records_.empty()) {
    path.remove_prefix(4);
    // Count a key only if it has a value: an empty heading means that its lines, or their indentation, were
    // lost.
    const std::string_view key = cut(path, "/").first;
    Strings& keys = records_.back().keys;
    if ((!value.empty() || key == "processes") && keys.size() < kMostSmiGpus &&
        (keys.empty() || keys.back() != key))
      keys.emplace_back(key);
    read_smi_field(path, value, records_.back().gpu);
  } else if (path == "driver_version" || path == "kmd_version") {
    driver_.version = find_driver_version(value);
  } else if (const Version cuda(value);
             cuda.known() && (path == "cuda_version" || path == "cuda_umd_version")) {
    driver_.cuda_version = cuda.first() % 1000 * 1000 + cuda.second() % 100 * 10;
  } else if (path == "attached_gpus") {
    attached_ = static_cast<unsigned>(std::min<uint64_t>(to_unsigned(value).value_or(0), kMostSmiGpus));
  }
}

bool SmiReader::add_failure(std::string_view line) {
  if (!is_smi_failure(line)) return false;
  // "...: GPU is lost.  Reboot the system to recover this GPU"
  const std::string_view words = cut(line.substr(line.rfind(": ") + 1), ".").first;
  DriverFault fault{.call = "nvmlInit", .code = nvml_error_in(words).value_or(nvml::kUnknownError)};
  if (line.starts_with(kNoDevices)) {
    attached_ = attached_.value_or(0);
  } else if (line.starts_with(kNoHandle)) {
    const std::string address = pci_address_in(line);
    const auto is_it = [&](const Record& one) { return one.gpu.address == address; };
    if (std::ranges::none_of(records_, is_it)) add_gpu(address);
    fault.call = "nvmlDeviceGetHandleByIndex";
    if (const auto found = std::ranges::find_if(records_, is_it); found != records_.end())
      found->gpu.fault = fault;
  } else if (records_.empty()) {
    if (line.starts_with(kNoDriver))
      fault.code = contains(line, "permissions") ? nvml::kNoPermission : nvml::kDriverNotLoaded;
    if (line.starts_with(kNoLibrary)) fault.code = nvml::kLibraryNotFound;
    driver_.fault = fault;
  }
  return true;
}

bool SmiReader::add_nvlink(std::string_view line) {
  if (!line.starts_with("GPU ") && !line.starts_with("Link ")) return false;
  static const Pattern heading(R"(^GPU (\d+): .*\(UUID: (\S+)\))");
  static const Pattern link(R"(^Link (\d\d?): (?:([\d.]+ GB/s)|<inactive>)$)");
  if (const auto found = heading.find(line)) {
    // Published captures often have one made-up UUID for all their GPUs.
    const auto has_uuid = [&](const Record& one) { return one.gpu.uuid == (*found)[2]; };
    nvlinks_of_ = std::ranges::count_if(records_, has_uuid) == 1
                      ? static_cast<uint64_t>(std::ranges::find_if(records_, has_uuid) - records_.begin())
                      : to_unsigned((*found)[1]);
    if (nvlinks_of_ >= records_.size()) nvlinks_of_.reset();
    if (nvlinks_of_) records_[*nvlinks_of_].lists_nvlinks = true;
    return true;
  }
  const auto found = link.find(line);
  if (!found || !nvlinks_of_) return false;
  GpuLinks& links = records_[*nvlinks_of_].gpu.links;
  std::vector<unsigned>& list = (*found)[2].empty() ? links.nvlinks_down : links.nvlinks_up;
  const auto number = static_cast<unsigned>(to_unsigned((*found)[1]).value_or(0));
  if (std::ranges::count(list, number) == 0) list.push_back(number);
  return true;
}

void SmiReader::add_line(std::string_view line) {
  const std::string_view text = trim(line);
  if (text.empty() || ++lines_ > kMostSmiLines) return;
  ends_in_nvlinks_ = add_nvlink(text);
  if (ends_in_nvlinks_ || add_failure(text)) return;
  const size_t indentation = line.find_first_not_of(" \t");
  while (!parents_.empty() && parents_.back().first >= indentation) parents_.pop_back();
  if (parents_.size() > 8) return;
  const bool begins_gpu =
      parents_.empty() && text.starts_with("GPU ") && !pci_address_in(text.substr(0, 21)).empty();
  const auto [name, value] = begins_gpu ? cut(text, " ") : cut(text, ":");
  parents_.emplace_back(indentation,
                        parents_.empty() ? smi_key(name) : parents_.back().second + "/" + smi_key(name));
  // Only the line with its address opens a GPU's record.
  if (parents_.back().second == "gpu" && !begins_gpu) parents_.back().second.clear();
  add_key(parents_.back().second, trim(value));
}

Result<void> SmiReader::add_xml(std::string_view text) {
  return for_each_xml_element(text, [&](std::string_view path, std::string_view value) {
    if (!contains(path, "supported_clocks/")) add_key(lower(path), value);
  });
}

// A truncated list would make the last GPU's remaining links look down.
bool SmiReader::has_all_nvlinks() const {
  const auto listed = [](const Record& one) {
    return one.gpu.links.nvlinks_up.size() + one.gpu.links.nvlinks_down.size();
  };
  return std::ranges::all_of(records_, [&](const Record& one) {
    return one.gpu.fault ||
           (one.lists_nvlinks && (!ends_in_nvlinks_ || listed(one) <= listed(records_.back())));
  });
}

void SmiReader::finish(Snapshot& snapshot) {
  const auto add_gap = [&](const char* area, std::string reason) {
    snapshot.gaps.push_back({area, std::move(reason)});
  };
  const bool has_nvlinks = has_all_nvlinks();
  bool is_complete = attached_.has_value();
  for (Record& record : records_) {
    const Strings missing = missing_smi_parts(record.keys);
    if (!missing.empty() && !record.gpu.fault) {
      add_gap("gpu", fmt::format("{}: the capture lacks its {}", record.gpu.address, join(missing)));
      is_complete = false;
    }
    if (!has_nvlinks) record.gpu.links.nvlinks_up = record.gpu.links.nvlinks_down = {};
    driver_.gpus.push_back(std::move(record.gpu));
  }
  if (!has_nvlinks && records_.size() > 1)
    add_gap("nvlink", "the capture has no `nvidia-smi nvlink --status` of every GPU");
  if (repeats_) add_gap("gpu", "the file holds more than one capture, and only the first was read");
  if (attached_ > records_.size()) {
    add_gap("gpu", fmt::format("the capture shows {} of {}", records_.size(),
                               count_of(attached_.value_or(0), "GPU")));
    // Leave the count unknown if the bus is known: the rules would report the missing GPUs as broken.
    is_complete = is_complete && !records_.empty() && !snapshot.pci.known();
  }
  if (!attached_ && !driver_.fault)
    add_gap("driver", "the capture has no whole list of GPUs from nvidia-smi");
  if (is_complete && !driver_.fault) driver_.count = records_.size();
  driver_.cuda_status = snapshot.driver.cuda_status;
  snapshot.driver = std::move(driver_);
}

}  // namespace gpunode
