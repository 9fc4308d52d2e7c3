#pragma once

#include "answers.h"
#include "driver/nvml_api.h"

// MIG, with the driver's rules for places and modes. Changes go to the node's state file, as the lines that
// sim/gpusim/mig.py writes and as the ordinary answers of each MIG device. The first argument is the handle
// of a GPU, of a GPU instance or of a compute instance.
namespace sim {

namespace nvml = gpunode::nvml;

nvml::Status set_mig_mode(Handle gpu, unsigned mode, nvml::Status& activation);
// A reset destroys the instances, and brings a pending mode into effect.
void reset_mig(Handle gpu);

nvml::Status describe_profile(Handle gpu, unsigned index, nvml::InstanceProfile& out);
nvml::Status list_placements(Handle gpu, unsigned profile_id, nvml::InstancePlacement* out, unsigned& count);
nvml::Status list_gpu_instances(Handle gpu, unsigned profile_id, nvml::GpuInstance* out, unsigned& count);
nvml::Status find_gpu_instance(Handle gpu, unsigned id, nvml::GpuInstance& out);
nvml::Status create_gpu_instance(Handle gpu, unsigned profile_id, nvml::InstancePlacement place,
                                 nvml::GpuInstance& out);

nvml::Status describe_gpu_instance(Handle instance, nvml::InstanceInfo& out);
nvml::Status destroy_gpu_instance(Handle instance);
nvml::Status describe_compute_profile(Handle instance, unsigned index, nvml::ComputeProfile& out);
nvml::Status find_compute_instance(Handle instance, unsigned id, nvml::ComputeInstance& out);
nvml::Status create_compute_instance(Handle instance, unsigned profile_id, nvml::ComputeInstance& out);

nvml::Status destroy_compute_instance(Handle compute);

}  // namespace sim
