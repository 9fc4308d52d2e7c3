#pragma once

#include <span>
#include <string_view>

#include "driver/gpu_reader.h"
#include "metrics/fields.h"
#include "metrics/reading.h"

// Reads the fields that need only one reading from NVML. Only a worker may call these.
namespace gpunode {

// Whether a direct field in data/dcgm_fields.tsv may name this source. A unit test checks every row with it,
// since read_direct_fields() skips a source that it does not know.
bool is_nvml_source(std::string_view name);

// `device` is the reader's GPU, or one of its MIG instances. Call read_identity() and read_usage() first.
FieldValues read_direct_fields(GpuReader& reader, nvml::Device device, const Fields& fields);

// Makes all queries in one call. Each that gets no answer is left with an error status.
void read_field_values(GpuReader& reader, std::span<nvml::FieldValue> queries);

}  // namespace gpunode
