#pragma once

#include <cstdint>
#include <string_view>

// One line as pdsh, clush, srun or kubectl write it when they gather many nodes' output.
namespace gpunode {

struct GatheredLine {
  enum class Kind : uint8_t {
    plain,       // `text` has no label
    labelled,    // `label` wrote `text`
    host_error,  // the gathering tool reports the error `text` for the hosts in `label`
    error,       // an error that names no node
    noise,
  };
  Kind kind = Kind::plain;
  std::string_view label;  // a host list, a task's number, or "pod/NAME"
  std::string_view text;
  std::string_view tasks;  // the task numbers in an error of srun: "0-3"
};

GatheredLine classify_line(std::string_view line);

// Returns "gpu[1-3]" for clush's heading "gpu[1-3] (3)", and "" for anything that is not a host list.
std::string_view host_list_in(std::string_view heading);

}  // namespace gpunode
