#include "cli/completion.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

// bash splits --flag=value and :9400 into several words, so the line is split here, at blanks.
constexpr std::string_view kBashScript = R"script(_gpunode() {
  local typed answer line=${COMP_LINE:0:COMP_POINT}
  read -a typed <<<"$line"
  [[ $line == *[^\\][[:blank:]] ]] && typed+=("")
  mapfile -t answer < <(printf '%s\n' "${typed[@]:1}" | "${1/#\~\//$HOME/}" complete 2>/dev/null)
  COMPREPLY=()
  case ${answer[0]-} in
    files) compopt -o default ;;
    directories) compopt -o dirnames ;;
    words) for line in "${answer[@]:1}"; do COMPREPLY+=("${line%%$'\t'*}"); done ;;
  esac
}
complete -F _gpunode gpunode
)script";

constexpr std::string_view kZshScript = R"script(#compdef gpunode
_gpunode() {
  local -a answer
  answer=("${(@f)$(print -rl -- "${(@)words[2,CURRENT-1]}" "$PREFIX" | ${(Q)~words[1]} complete 2>/dev/null)}")
  compset -P 1 '--[^=]##='
  case $answer[1] in
    files) _files ;;
    directories) _files -/ ;;
    words)
      shift answer
      answer=("${(@)${(@)answer%$'\t'}/$'\t'/:}")
      _describe gpunode answer
      ;;
  esac
}
if [[ $funcstack[1] == _gpunode ]]; then _gpunode "$@"; else compdef _gpunode gpunode; fi
)script";

constexpr std::string_view kFishScript = R"script(function __gpunode_complete
    set -l typed (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~/' $HOME/ -- $typed[1])
    set -l answer (printf '%s\n' $typed[2..] "$current" | $program complete 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]+=' "$current")
    set -l value (string replace -r -- '^--[^=]+=' '' "$current")
    switch "$answer[1]"
        case files
            string join \n -- "$flag"(__fish_complete_path "$value")
        case directories
            string join \n -- "$flag"(__fish_complete_directories "$value")
        case words
            string join \n -- "$flag"$answer[2..]
    end
end
complete --command gpunode --no-files --arguments '(__gpunode_complete)'
)script";

// The state of parsing after the words that are already complete.
struct ParseState {
  const CommandOutline* command = nullptr;
  const FlagOutline* awaiting_value = nullptr;
  size_t positionals = 0;
};

const FlagOutline* flag_named(const CommandOutline& command, std::string_view name) {
  const auto found =
      std::ranges::find_if(command.flags, [&](const FlagOutline& flag) { return has(flag.names, name); });
  return found == command.flags.end() ? nullptr : &*found;
}

ParseState state_after(ParseState state, std::string_view word) {
  const std::vector<CommandOutline>& commands = state.command->commands;
  if (state.awaiting_value) {
    state.awaiting_value = nullptr;
  } else if (word.size() > 1 && word.starts_with('-')) {
    const FlagOutline* flag = flag_named(*state.command, word);
    if (flag && !flag->type.empty()) state.awaiting_value = flag;
  } else if (const auto named = std::ranges::find(commands, word, &CommandOutline::name);
             named != commands.end()) {
    state = {.command = &*named};
  } else {
    ++state.positionals;
  }
  return state;
}

const FlagOutline* next_positional(const ParseState& state) {
  const std::vector<FlagOutline>& positionals = state.command->positionals;
  if (state.positionals < positionals.size()) return &positionals[state.positionals];
  return !positionals.empty() && positionals.back().repeats ? &positionals.back() : nullptr;
}

std::string candidate_if_matching(std::string_view start, std::string_view word,
                                  std::string_view description) {
  return word.starts_with(start) ? fmt::format("{}\t{}\n", word, replace_all(description, "\n", " ")) : "";
}

std::string complete_value(const FlagOutline* flag, std::string_view start) {
  std::string out = "words\n";
  if (!flag) return out;
  if (contains(flag->type, "FILE") || flag->type == "PATH" || flag->type == "CSV") return "files\n";
  if (flag->type == "DIR") return "directories\n";
  for (const std::string& choice : flag->choices) out += candidate_if_matching(start, choice, "");
  return out;
}

}  // namespace

std::string_view completion_script(std::string_view shell) {
  if (shell == "zsh") return kZshScript;
  return shell == "fish" ? kFishScript : kBashScript;
}

std::string complete_words(const CommandOutline& program, Views typed) {
  if (typed.empty()) typed.emplace_back();
  const std::string_view start = typed.back();
  typed.pop_back();
  ParseState state{.command = &program};
  for (const std::string_view word : typed) state = state_after(state, word);
  const CommandOutline& command = *state.command;

  if (state.awaiting_value) return complete_value(state.awaiting_value, start);
  if (start.starts_with("--") && contains(start, "=")) {
    const auto [name, value] = cut(start, "=");
    return complete_value(flag_named(command, name), value);
  }
  std::string out = "words\n";
  if (!start.starts_with('-') && !command.commands.empty() && state.positionals == 0) {
    out = complete_value(next_positional(state), start);
    for (const CommandOutline& inner : command.commands)
      out += candidate_if_matching(start, inner.name, inner.description);
    return out;
  }
  if (!start.starts_with('-') && next_positional(state)) return complete_value(next_positional(state), start);
  for (const FlagOutline& flag : command.flags) {
    for (const std::string& name : flag.names) out += candidate_if_matching(start, name, flag.help);
  }
  return out;
}

}  // namespace gpunode
