#pragma once

#include <span>
#include <string_view>

#include "driver/gpu_reader.h"
#include "metrics/fields.h"
#include "metrics/reading.h"

// The fields that one reading from NVML gives. Only a worker may call these.
namespace gpunode {

// Whether data/dcgm_fields.tsv may name it as the source of a direct field.
bool is_nvml_source(std::string_view name);

// `device` is the reader's GPU, or one of its MIG instances. The reader has read its identity and use.
FieldValues read_direct_fields(GpuReader& reader, nvml::Device device, const Fields& fields);

// Asks for all in one call, and leaves a failed status in each that got no answer.
void read_field_values(GpuReader& reader, std::span<nvml::FieldValue> queries);

}  // namespace gpunode
