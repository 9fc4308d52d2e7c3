#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "cli/arguments.h"
#include "cli/outline.h"
#include "fleet/kubectl/relay.h"

namespace gpunode {

// A command of `kubectl gpunode`. Its flags are taken from the declaration of gpunode's own command, and the
// node judges their values.
class RelayedLine {
 public:
  RelayedLine(const RelayedCommand& kind, CommandOutline outline)
      : kind_(&kind), outline_(std::move(outline)) {}

  // Adds the operands, and each flag whose name `command` does not have yet.
  void declare(Arguments command);

  [[nodiscard]] const RelayedCommand& kind() const { return *kind_; }
  // These take a flag's long name. A flag without a value has "true".
  [[nodiscard]] std::string value(std::string_view flag) const;
  void set(std::string_view flag, const std::string& text);
  // Whether no flag was given but these, which have blanks between them.
  [[nodiscard]] bool has_only(std::string_view names) const;
  [[nodiscard]] bool writes_files() const;

  // Removes the operand that names the node, and returns it as it was typed; "" if there is none.
  std::string take_target();
  // The command as it was typed, for this machine.
  [[nodiscard]] Strings local_words() const;
  // Reads the caller's files, and makes sure that those to be written can be.
  [[nodiscard]] Result<RelayCall> prepare();
  // Adds the flags that the node's agent has, and the time that the command may take there.
  void fit_to_node(const ClusterNode& node, double timeout_seconds, RelayCall& call) const;
  // Puts the caller's names for its files back.
  [[nodiscard]] std::string with_own_names(std::string text) const;
  [[nodiscard]] Result<void> write_files(const Strings& contents) const;

 private:
  struct GivenFlag {
    const FlagOutline* flag;
    std::string name;
    Strings values;
  };
  struct CallersFile {
    std::string path;
    bool is_written = false;
  };

  void declare_operands(Arguments command);
  [[nodiscard]] Result<void> pass_flags(RelayCall& call);
  [[nodiscard]] const GivenFlag* find(std::string_view flag) const;
  [[nodiscard]] Result<std::string> pass_file(const std::string& path, bool is_written, RelayCall& call);

  const RelayedCommand* kind_;
  CommandOutline outline_;
  std::deque<GivenFlag> flags_;  // one for each flag of gpunode's command
  Strings operands_;
  std::vector<CallersFile> files_;
};

// Null if this build has no such command.
const CommandOutline* find_outline(const CommandOutline& program, std::string_view name);

}  // namespace gpunode
