#include "cli/relayed_command.h"

#include <algorithm>

#include "base/debug.h"
#include "base/file.h"
#include "base/format.h"
#include "cli/writable_path.h"
#include "host/host.h"

namespace gpunode {
namespace {

// A flag of type FILE or CSV names a file of the caller's that the command reads, but for these.
constexpr std::string_view kWrittenFiles = "--output --report --save-baseline --textfile";
constexpr std::string_view kFilesOfNode = "--nccl-library";

bool is_listed(std::string_view list, std::string_view word) { return has(owned(words(list)), word); }

bool names_a_file(const FlagOutline& flag) { return flag.type == "FILE" || flag.type == "CSV"; }

std::string flag_word(const FlagOutline& flag, const std::string& name, const std::string& value) {
  if (flag.type.empty() && value == "true") return name;
  return name + (name.starts_with("--") ? "=" : "") + value;
}

void add_operands(const Strings& operands, Strings& words) {
  if (std::ranges::any_of(operands, [](const std::string& word) { return word.starts_with('-'); }))
    words.emplace_back("--");
  words.insert(words.end(), operands.begin(), operands.end());
}

}  // namespace

const CommandOutline* find_outline(const CommandOutline& program, std::string_view name) {
  const CommandOutline* command = &program;
  for (const std::string_view word : words(name)) {
    const auto found = std::ranges::find(command->commands, word, &CommandOutline::name);
    if (found == command->commands.end()) return nullptr;
    command = &*found;
  }
  return command;
}

void RelayedLine::declare(Arguments command) {
  Strings taken = {"--debug", "--root"};
  for (const FlagOutline& own : command.outline().flags)
    taken.insert(taken.end(), own.names.begin(), own.names.end());
  for (const FlagOutline& flag : outline_.flags) {
    const auto long_name =
        std::ranges::find_if(flag.names, [](const std::string& name) { return name.starts_with("--"); });
    GivenFlag& given = flags_.emplace_back(
        GivenFlag{.flag = &flag, .name = long_name != flag.names.end() ? *long_name : flag.names.front()});
    if (has(taken, given.name) || is_listed(kind_->left_out, given.name)) continue;
    Strings names = flag.names;
    std::erase_if(names, [&](const std::string& name) { return has(taken, name); });
    const auto take = [&given](const std::string& text) {
      given.values = {text};
      return text.empty() ? "the value is empty" : "";
    };
    if (flag.type.empty()) {
      command.custom_flag(join(names, ","), take, flag.help);
    } else if (flag.repeats) {
      command.list(join(names, ","), flag.type, given.values, flag.help);
    } else {
      command.custom(join(names, ","), flag.type, take, flag.help);
    }
  }
  declare_operands(command);
}

void RelayedLine::declare_operands(Arguments command) {
  Strings names;
  Strings helps;
  if (kind_->reach != RelayedCommand::Reach::local) {
    const bool is_doctor = kind_->name == "doctor";
    names.emplace_back(is_doctor ? "POD|NODE" : "NODE");
    helps.emplace_back(is_doctor ? "A name, NAMESPACE/POD, pod/NAME or node/NAME"
                       : kind_->reach == RelayedCommand::Reach::all
                           ? "The node, as NAME or node/NAME (default: all)"
                           : "The node, as NAME or node/NAME");
  }
  for (const FlagOutline& operand : outline_.positionals) {
    names.push_back(operand.choices.empty() ? operand.type : join(operand.choices, "|"));
    helps.push_back(operand.help);
  }
  command.list("OPERAND", join(names, " "), operands_, join(helps, ". Then: "));
}

const RelayedLine::GivenFlag* RelayedLine::find(std::string_view flag) const {
  const auto found = std::ranges::find(flags_, flag, &GivenFlag::name);
  return found != flags_.end() ? &*found : nullptr;
}

std::string RelayedLine::value(std::string_view flag) const {
  const GivenFlag* given = find(flag);
  return given != nullptr && !given->values.empty() ? given->values.back() : "";
}

void RelayedLine::set(std::string_view flag, const std::string& text) {
  for (GivenFlag& given : flags_) {
    if (given.name == flag) given.values = {text};
  }
}

bool RelayedLine::has_only(std::string_view names) const {
  return std::ranges::all_of(
      flags_, [&](const GivenFlag& given) { return given.values.empty() || is_listed(names, given.name); });
}

bool RelayedLine::writes_files() const { return std::ranges::any_of(files_, &CallersFile::is_written); }

std::string RelayedLine::take_target() {
  auto target = std::ranges::find_if(operands_, [](const std::string& word) {
    return word.starts_with("node/") || word.starts_with("nodes/");
  });
  const auto is_own = [&](const std::string& word) {
    return !outline_.positionals.empty() &&
           (!value("--pod").empty() || has(outline_.positionals.front().choices, cut(word, ",").first));
  };
  if (target == operands_.end()) target = std::ranges::find_if_not(operands_, is_own);
  if (target == operands_.end()) return {};
  std::string typed = *target;
  operands_.erase(target);
  return typed;
}

Strings RelayedLine::local_words() const {
  Strings all = owned(words(kind_->name));
  for (const GivenFlag& given : flags_) {
    for (const std::string& text : given.values) all.push_back(flag_word(*given.flag, given.name, text));
  }
  add_operands(operands_, all);
  return all;
}

Result<std::string> RelayedLine::pass_file(const std::string& path, bool is_written, RelayCall& call) {
  if (is_written && path == "-") return path;
  const Result<std::string> content = is_written ? check_writable(path).map([] { return std::string(); })
                                                 : read_input(path, 4 * kMebibyte).map(normalize_text);
  if (!content) return fail(content.error().message);
  files_.push_back({.path = path, .is_written = is_written});
  call.request.files.push_back(*content);
  return relayed_file_path(files_.size() - 1);
}

Result<void> RelayedLine::pass_flags(RelayCall& call) {
  for (const GivenFlag& given : flags_) {
    for (const std::string& text : given.values) {
      const bool is_callers = names_a_file(*given.flag) && !is_listed(kFilesOfNode, given.name);
      const Result<std::string> passed =
          is_callers ? pass_file(text, is_listed(kWrittenFiles, given.name), call) : text;
      if (!passed) return fail(fmt::format("{}: {}", given.name, passed.error().message));
      call.command.push_back(flag_word(*given.flag, given.name, *passed));
    }
  }
  return {};
}

Result<RelayCall> RelayedLine::prepare() {
  RelayCall call{.command = owned(words(fmt::format("gpunode {}", kind_->name)))};
  const Strings typed = owned(words(join(local_words(), " "), " ,"));
  if (std::ranges::any_of(typed, [&](const std::string& word) { return is_listed(kind_->on_node, word); }))
    call.request.on_node.emplace();
  call.request.outlives_caller = kind_->length == RelayedCommand::Length::changing || !value("--fix").empty();
  call.is_brief =
      kind_->length == RelayedCommand::Length::brief && !call.request.on_node && value("--watch").empty();
  const bool writes_operand = !outline_.positionals.empty() && names_a_file(outline_.positionals.front());
  // `snapshot -o node.json` can only mean its file.
  if (writes_operand && operands_.empty() && value("--output").find_first_of("./") != std::string::npos) {
    operands_ = {value("--output")};
    set("--output", "json");
  }
  if (const Result<void> passed = pass_flags(call); !passed) return fail(passed.error());
  if (!kind_->added.empty()) call.command.emplace_back(kind_->added);
  if (is_debugging()) call.command.emplace_back("--debug");
  Strings operands;
  for (const std::string& word : operands_) {
    if (outline_.positionals.empty())
      return fail(fmt::format("'{}' is one word too many: name one node", word));
    const Result<std::string> passed = writes_operand ? pass_file(word, true, call) : word;
    if (!passed) return fail(passed.error());
    operands.push_back(*passed);
  }
  add_operands(operands, call.command);
  return call;
}

void RelayedLine::fit_to_node(const ClusterNode& node, double timeout_seconds, RelayCall& call) const {
  Strings flags = node.agent_flags;
  if (kind_->length == RelayedCommand::Length::brief)
    flags.push_back(fmt::format("--timeout={:.1f}", timeout_seconds));
  std::erase_if(flags, [&](const std::string& flag) {
    const GivenFlag* given = find(cut(flag, "=").first);
    return given == nullptr || !given->values.empty() || (call.request.on_node && given->name == "--root");
  });
  call.command.insert(std::ranges::find(call.command, "--"), flags.begin(), flags.end());
}

std::string RelayedLine::with_own_names(std::string text) const {
  for (size_t at = files_.size(); at-- > 0;) text = replace_all(text, relayed_file_path(at), files_[at].path);
  return text;
}

Result<void> RelayedLine::write_files(const Strings& contents) const {
  Result<void> outcome;
  for (size_t at = 0; at < std::min(files_.size(), contents.size()); ++at) {
    if (!files_[at].is_written || contents[at].empty()) continue;
    if (Result<void> written = write_atomically(files_[at].path, contents[at]); !written)
      outcome = std::move(written);
  }
  return outcome;
}

}  // namespace gpunode
