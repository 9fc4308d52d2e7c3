#pragma once

#include <string>

#include "history/jobs.h"
#include "host/system.h"

// The kernel's messages as events, from each place that holds them.
namespace gpunode {

constexpr size_t kMostHistoryEvents = 5000;

// As HistoryEvent::boot spells it.
std::string history_boot_id(std::string_view boot);

// The running boot is an event even if the buffer has lost its start, or cannot be read.
HistoryPart read_ring_buffer_events(const Host& host, const System& system);
HistoryPart read_journal_events(const Host& host, const System& system, const HistoryRequest& request);
// Of the first syslog file that has kernel messages.
HistoryPart read_syslog_events(const Host& host, const System& system, int64_t oldest);

}  // namespace gpunode
