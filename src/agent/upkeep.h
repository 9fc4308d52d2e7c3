#pragma once

#include "agent/survey.h"
#include "snapshot/snapshot.h"

// All that a survey writes on the node.
namespace gpunode {

// Nodes that the driver's modules have and /dev lacks, and their links. The diagnosis names what fails here.
void make_device_nodes(const SurveyRequest& request, Strings& deeds);

// Gives each unit its device files or its problem and, for CDI, brings the specs up to date.
[[nodiscard]] Result<void> prepare_units(const Host& host, const Snapshot& snapshot,
                                         const SurveyRequest& request, Survey& survey);

}  // namespace gpunode
