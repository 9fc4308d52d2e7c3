#include "mig/solver.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

#include "base/format.h"
#include "mig/profile_names.h"

namespace gpunode {
namespace {

// What the instances of a GPU take from one stock. The largest profile has all of it.
constexpr std::array kLimitedShares = {"slices.gi", "engines.decoder", "engines.encoder", "engines.jpeg",
                                       "engines.ofa"};
// Beyond this, a compute instance can only fill its GPU instance.
constexpr unsigned kLargestPart = 4;

// A wanted GPU instance.
struct Shape {
  const MigProfile* profile = nullptr;
  std::vector<unsigned> devices;  // their slices, from the largest
  bool operator==(const Shape&) const = default;
};
using Shapes = std::vector<Shape>;

uint64_t share_of(const MigProfile& profile, const char* key) {
  const auto found = profile.shares.find(key);
  return found != profile.shares.end() ? found->second : 0;
}

// Packs the devices into as few GPU instances as it can.
Result<Shapes> shapes_of(const MigGpu& gpu, const MigCounts& wanted) {
  std::vector<std::pair<unsigned, const MigProfile*>> devices;
  for (const auto& [text, count] : wanted) {
    const MigDeviceName name = MigDeviceName::parse(text).value_or(MigDeviceName());
    const auto profile = std::ranges::find(gpu.profiles, name.profile, &MigProfile::name);
    if (profile == gpu.profiles.end() || (name.slices > kLargestPart && name.slices != profile->slices)) {
      Strings names;
      for (const MigProfile& one : gpu.profiles) names.push_back(one.name);
      return fail(fmt::format("it has no profile {}, only {}", text, join(names)));
    }
    if (const unsigned most = profile->most * (profile->slices / name.slices); count > most)
      return fail(fmt::format("it holds at most {} x {}, not {}", most, text, count));
    devices.insert(devices.end(), count, {name.slices, &*profile});
  }
  std::ranges::sort(devices, std::greater());
  Shapes shapes;
  for (const auto& device : devices) {
    auto shape = std::ranges::find_if(shapes, [&](const Shape& one) {
      return one.profile == device.second &&
             std::reduce(one.devices.begin(), one.devices.end(), device.first) <= one.profile->slices;
    });
    if (shape == shapes.end()) shape = shapes.insert(shape, {.profile = device.second});
    shape->devices.push_back(device.first);
  }
  return shapes;
}

bool exceeds_stock(const MigGpu& gpu, const Shapes& shapes) {
  const auto is_short = [&](const char* key) {
    uint64_t stock = 0;
    uint64_t taken = 0;
    for (const MigProfile& profile : gpu.profiles) stock = std::max(stock, share_of(profile, key));
    for (const Shape& shape : shapes) taken += share_of(*shape.profile, key);
    return taken > stock;
  };
  const auto is_too_many = [&](const MigProfile& profile) {
    return std::cmp_greater(std::ranges::count(shapes, &profile, &Shape::profile), profile.most);
  };
  return std::ranges::any_of(kLimitedShares, is_short) || std::ranges::any_of(gpu.profiles, is_too_many);
}

// Tries every way to place the shapes. A GPU has eight slices, so there are a few hundred at most.
class PlacementSearch {
 public:
  PlacementSearch(const MigGpu& gpu, const Shapes& shapes, const std::vector<MigPlace>& busy)
      : gpu_(&gpu), shapes_(&shapes), busy_(&busy) {}

  std::optional<MigEdit> best_edit() {
    place_next();
    if (!best_) return std::nullopt;
    MigEdit edit;
    for (const GpuInstance& instance : gpu_->instances) edit.destroy.push_back(instance.place);
    for (size_t at = 0; at < shapes_->size(); ++at) {
      const Shape& shape = (*shapes_)[at];
      const MigPlace place{shape.profile->id, (*best_)[at]};
      const GpuInstance* kept = kept_for(shape, place.start);
      if (kept != nullptr) std::erase(edit.destroy, place);
      if (kept == nullptr || kept->devices.size() < shape.devices.size())
        edit.create.push_back({place, shape.devices});
    }
    return edit;
  }

 private:
  // The instance that is there already, if it has no device that the shape lacks.
  [[nodiscard]] const GpuInstance* kept_for(const Shape& shape, unsigned start) const {
    const GpuInstance* instance = gpu_->find_instance({shape.profile->id, start});
    const auto is_wanted = [&](const MigDevice& device) {
      return std::ranges::count(instance->devices, device.slices, &MigDevice::slices) <=
             std::ranges::count(shape.devices, device.slices);
    };
    return instance != nullptr && std::ranges::all_of(instance->devices, is_wanted) ? instance : nullptr;
  }

  [[nodiscard]] bool is_free(unsigned start, unsigned size) const {
    for (size_t at = 0; at < starts_.size(); ++at) {
      if (start < starts_[at] + (*shapes_)[at].profile->size && starts_[at] < start + size) return false;
    }
    return true;
  }

  void judge() {
    // Busy instances, devices and instances that stay. Among equals, high starts leave slice 0 free, where
    // alone the large profiles fit.
    std::array<size_t, 4> score{};
    for (size_t at = 0; at < starts_.size(); ++at) {
      score[3] += size_t{starts_[at]} * (*shapes_)[at].profile->size;
      const GpuInstance* kept = kept_for((*shapes_)[at], starts_[at]);
      if (kept == nullptr) continue;
      score[0] += static_cast<size_t>(std::ranges::count(*busy_, kept->place));
      score[1] += kept->devices.size();
      ++score[2];
    }
    if (best_ && score <= best_score_) return;
    best_ = starts_;
    best_score_ = score;
  }

  void place_next() {
    const size_t at = starts_.size();
    if (at == shapes_->size()) return judge();
    const Shape& shape = (*shapes_)[at];
    const bool repeats = at > 0 && shape == (*shapes_)[at - 1];
    for (const unsigned start : shape.profile->starts) {
      if ((repeats && start < starts_.back()) || !is_free(start, shape.profile->size)) continue;
      starts_.push_back(start);
      place_next();
      starts_.pop_back();
    }
  }

  const MigGpu* gpu_;
  const Shapes* shapes_;
  const std::vector<MigPlace>* busy_;
  std::vector<unsigned> starts_;  // of the shapes that are placed
  std::optional<std::vector<unsigned>> best_;
  std::array<size_t, 4> best_score_{};
};

}  // namespace

Result<MigEdit> solve_placements(const MigGpu& gpu, const MigCounts& wanted,
                                 const std::vector<MigPlace>& busy) {
  // Somebody else may have packed the same devices in another way.
  if (count_mig_devices(gpu) == wanted) {
    MigEdit edit;
    for (const GpuInstance& instance : gpu.instances) {
      if (instance.devices.empty()) edit.destroy.push_back(instance.place);
    }
    return edit;
  }
  const Result<Shapes> shapes = shapes_of(gpu, wanted);
  if (!shapes) return fail(shapes.error());
  const std::optional<MigEdit> edit =
      exceeds_stock(gpu, *shapes) ? std::nullopt : PlacementSearch(gpu, *shapes, busy).best_edit();
  if (!edit) return fail(describe(wanted) + " do not fit on it together");
  return *edit;
}

}  // namespace gpunode
