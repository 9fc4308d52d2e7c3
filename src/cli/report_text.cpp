#include <algorithm>
#include <array>
#include <map>
#include <system_error>

#include "base/format.h"
#include "base/version.h"
#include "cli/report_output.h"
#include "health/health.h"
#include "knowledge/fix_route.h"
#include "snapshot/snapshot.h"

namespace gpunode {
namespace {

constexpr size_t kIndent = 8;
constexpr size_t kWidestSource = 36;
constexpr size_t kMostEvidence = 12;

std::string describe_gpus(const Snapshot& snapshot) {
  std::map<std::string, size_t> models;
  for (const ProcGpu& gpu : snapshot.driver_proc->gpus) ++models[gpu.model];
  // A container's /proc lists the node's GPUs; NVML lists its own.
  if (models.empty() || models.contains("") || (snapshot.system->confined && !snapshot.driver.gpus.empty())) {
    models.clear();
    for (const Gpu& gpu : snapshot.driver.gpus) ++models[gpu.name];
  }
  // A GPU that does not answer has no name, but the bus shows whether it is like the others.
  const auto differs = [&](const PciDevice& one) {
    return one.device_id != snapshot.pci->gpus.front().device_id;
  };
  if (models.size() == 2 && models.contains("") && std::ranges::none_of(snapshot.pci->gpus, differs)) {
    const auto& [model, count] = *models.rbegin();
    return fmt::format("{} × {} ({} not answering)", count + models[""], model, models[""]);
  }
  Strings parts;
  for (const auto& [model, count] : models)
    parts.push_back(fmt::format("{} × {}", count, model.empty() ? "GPU" : model));
  if (parts.empty() && snapshot.system->tegra) return "Jetson";
  if (!parts.empty() || !snapshot.pci.known()) return join(parts);
  return snapshot.pci->gpus.empty() ? "no NVIDIA GPU" : count_of(snapshot.pci->gpus.size(), "NVIDIA GPU");
}

std::string render_layers(const Terminal& terminal, const Report& report, bool has_adapters) {
  constexpr std::array kNames = {"hardware", "kernel module", "driver files", "runtime",
                                 "network",  "container",     "workload"};
  constexpr std::array kMarks = {"✓", "!", "✗", "?", "–"};
  constexpr std::array kTones = {Tone::green, Tone::yellow, Tone::red, Tone::yellow, Tone::dim};
  Strings parts;
  for (size_t at = 0; at < kLayerCount; ++at) {
    if (static_cast<Layer>(at) == Layer::network && !has_adapters) continue;
    const auto state = static_cast<size_t>(report.layers.at(at));
    parts.push_back(terminal.paint(kTones.at(state), kMarks.at(state)) + " " + kNames.at(at));
  }
  const std::string roomy = "  " + join(parts, "   ");
  if (display_width(roomy) <= terminal.width) return roomy + "\n";
  const std::string tight = "  " + join(parts, "  ");
  if (display_width(tight) <= terminal.width || !has_adapters) return tight + "\n";
  return replace_all(replace_all(tight, "kernel module", "kernel"), "driver files", "driver") + "\n";
}

// On a node with only one way to a GPU, the layers say it all.
std::string render_chains(const Terminal& terminal, const std::vector<Chain>& chains) {
  if (chains.size() < 2 || chains.front().links.front().state != LinkState::fine) return {};
  constexpr std::array kMarks = {"✓", "?", "✗"};
  Strings parts;
  for (const Chain& chain : chains) {
    const ChainLink& link = chain.weakest();
    parts.push_back(fmt::format("{} {}{}", kMarks.at(static_cast<size_t>(link.state)), chain.name,
                                link.state == LinkState::fine ? "" : fmt::format(" ({})", link.name)));
  }
  return "  " + terminal.wrap("ways to a GPU: " + join(parts), 4) + "\n";
}

std::string render_target(const Terminal& terminal, const Report& report, const Health& health) {
  if (!report.target) return {};
  const TargetAnswer& target = *report.target;
  Strings gpus;
  for (const std::string& address : target.gpus) {
    const GpuHealth* gpu = health.find_gpu(address);
    gpus.push_back(fmt::format("{} is {}", address, gpu != nullptr ? gpu->state : Fitness::unknown));
  }
  const std::string answer = !target.cause.empty()                ? "its cause is " + target.cause
                             : report.verdict == Verdict::unknown ? "no cause was found"
                                                                  : "no finding concerns it";
  return "\n" +
         terminal.wrap(fmt::format("{}: {}.{}", target.name, answer,
                                   gpus.empty() ? "" : fmt::format(" Its GPU {}.", join_some(gpus, 8))),
                       0);
}

std::string render_nccl(const Terminal& terminal, const NetworkSummary& network) {
  std::string out;
  for (const NcclAnswer& job : network.jobs) {
    const std::string interfaces = job.interfaces.empty() ? "" : " over " + join_some(job.interfaces);
    const std::array ways = {fmt::format("takes {}{}", join_some(job.ports, 16),
                                         network.gpudirect == "unavailable" ? ", without GPUDirect" : ""),
                             fmt::format("falls back to TCP{}: {}", interfaces, job.reason),
                             "leaves the choice to a plugin: " + job.reason, "fails to start: " + job.reason};
    out += "\n" + terminal.wrap(fmt::format("{}: between nodes, NCCL {}.", job.subject,
                                            ways.at(static_cast<size_t>(job.transport))),
                                0);
  }
  return out;
}

std::string margin(const Terminal& terminal, std::string_view label, bool first) {
  return pad(first ? "  " + terminal.paint(Tone::dim, label) : "", kIndent);
}

std::string render_evidence(const Terminal& terminal, const std::vector<Evidence>& evidence) {
  const size_t shown = std::min(evidence.size(), kMostEvidence);
  size_t width = 0;
  for (size_t at = 0; at < shown; ++at) {
    const size_t own = display_width(printable(evidence[at].source));
    if (own <= std::min(kWidestSource, terminal.width / 3)) width = std::max(width, own);
  }
  const size_t column = kIndent + width + 3;
  std::string out;
  for (size_t at = 0; at < shown; ++at) {
    const bool repeats = at > 0 && evidence[at].source == evidence[at - 1].source;
    const std::string start =
        margin(terminal, "seen", at == 0) + (repeats ? "" : printable(evidence[at].source));
    out += display_width(start) + 3 <= column ? pad(start, column) : start + "\n" + std::string(column, ' ');
    out += terminal.wrap(evidence[at].observed, column) + "\n";
  }
  if (shown < evidence.size()) out += margin(terminal, "", false) + "… and more; --output json lists them\n";
  return out;
}

std::string render_fix(const Terminal& terminal, const std::vector<FixStep>& steps) {
  std::string out;
  int number = 0;
  for (size_t at = 0; at < steps.size(); ++at) {
    if (at == 0 || steps[at].text != steps[at - 1].text) {
      out += fmt::format("{}{}. {}\n", margin(terminal, "fix", at == 0), ++number,
                         terminal.wrap(steps[at].text, kIndent + 3));
    }
    // Never wrapped, so that it can be pasted.
    if (!steps[at].command.empty())
      out += std::string(kIndent + 5, ' ') +
             terminal.paint(Tone::bold, printable(command_for_reader(steps[at]))) + "\n";
  }
  return out;
}

// Only where it adds to the verdict: some GPUs are unfit, or all the errors are a workload's own.
std::string render_health(const Terminal& terminal, const Report& report, const Health& health) {
  std::map<Cure, Strings> unfit;
  for (const GpuHealth& gpu : health.gpus) {
    if (gpu.state == Fitness::unfit) unfit[gpu.cure].push_back(gpu.address);
  }
  std::string out;
  for (const auto& [cure, gpus] : unfit) {
    const std::string line = fmt::format("unfit: {} of {}: {} (cure: {})", gpus.size(),
                                         count_of(health.gpus.size(), "GPU"), join_some(gpus), cure);
    out += "\n" + terminal.wrap(line, 0);
  }
  const auto is_of_network = [](const Fault& fault) { return fault.effect.impact == Impact::network; };
  if (!health.faults.empty() && std::ranges::all_of(health.faults, is_of_network))
    out = "\nThe node is unfit for jobs that span nodes. No GPU is at fault.";
  if (report.verdict == Verdict::broken && health.node == Fitness::fit)
    out = "\nThe node is fit: only the workload is affected.";
  return out;
}

std::string render_verdict(const Terminal& terminal, const Report& report) {
  const auto count = [&](Severity severity) {
    return static_cast<size_t>(std::ranges::count(report.findings, severity, &Finding::severity));
  };
  const size_t errors = count(Severity::error);
  const size_t warnings = count(Severity::warning);
  Strings parts;
  if (errors > 0) parts.push_back(count_of(errors, "error"));
  if (warnings > 0) parts.push_back(count_of(warnings, "warning"));
  if (report.verdict == Verdict::unknown) parts.emplace_back("too little could be examined to tell");
  if (parts.empty()) {
    parts.push_back(fmt::format("{}{}", report.findings.empty() ? "no problem found" : "no error or warning",
                                report.unchecked.empty() ? "" : " in what could be checked"));
  }
  constexpr std::array kTones = {Tone::green, Tone::yellow, Tone::yellow, Tone::red};
  const std::string more =
      errors + warnings > 0
          ? " For the background: " +
                command_for_reader({.command = "gpunode explain " + report.findings.front().id})
          : "";
  return fmt::format("\n{}: {}.{}\n",
                     terminal.paint(kTones.at(static_cast<size_t>(report.verdict)), name_of(report.verdict)),
                     join(parts), more);
}

}  // namespace

Tone tone_of(Severity severity) {
  constexpr std::array kTones = {Tone::red, Tone::yellow, Tone::cyan};
  return kTones.at(static_cast<size_t>(severity));
}

std::string render_headline(const Terminal& terminal, const Snapshot& snapshot) {
  Strings parts = {describe_gpus(snapshot)};
  const std::string& version = snapshot.running_driver();
  const std::string cuda = snapshot.driver.cuda_version
                               ? fmt::format(" (CUDA {})", cuda_version_text(*snapshot.driver.cuda_version))
                               : "";
  if (!version.empty()) parts.push_back("driver " + version + cuda);
  Strings engines;
  for (const Engine& engine : *snapshot.engines) {
    if (engine.pid || engine.kind == EngineKind::podman) add_once(engines, engine.label());
  }
  if (snapshot.slurm.known()) engines.emplace_back("Slurm");
  const bool inside = snapshot.engines.known() && is_inside_container(*snapshot.system, *snapshot.engines);
  parts.push_back(inside ? "seen from inside a container" : join(engines));
  const std::string& name = snapshot.system->hostname;
  std::string line = terminal.paint(Tone::bold, name.empty() ? "unnamed node" : printable(name));
  for (const std::string& part : parts) {
    if (!part.empty()) line += " · " + printable(part);
  }
  return line + "\n";
}

std::string render_finding(const Terminal& terminal, const Finding& finding) {
  const std::string label = fmt::format("{}[{}]:", name_of(finding.severity), finding.id);
  // Wrapped as if it began at the margin, so that further lines hang there.
  const std::string headline = terminal.wrap(label + " " + finding.summary, 2);
  std::string out = fmt::format("\n{}{}\n", terminal.paint(tone_of(finding.severity), label),
                                headline.substr(label.size()));
  const auto is_shown = [&](const std::string& subject) {
    return std::ranges::any_of(finding.evidence,
                               [&](const Evidence& one) { return contains(one.source, subject); }) ||
           contains(finding.summary, subject);
  };
  if (finding.evidence.size() > kMostEvidence || !std::ranges::all_of(finding.subjects, is_shown)) {
    out += margin(terminal, "on", true) + terminal.wrap(join_some(finding.subjects, 16), kIndent) + "\n";
  }
  out += render_evidence(terminal, finding.evidence);
  for (const std::string& note : finding.notes)
    out += margin(terminal, "note", true) + terminal.wrap(note, kIndent) + "\n";
  if (!finding.explains.empty())
    out +=
        margin(terminal, "also", true) + terminal.wrap("explains " + join(finding.explains), kIndent) + "\n";
  return out + render_fix(terminal, finding.fix);
}

std::string render_gaps(const Terminal& terminal, const Gaps& gaps) {
  if (gaps.empty()) return {};
  // Many areas with one reason, such as all that a capture does not hold, share a line.
  const auto is_shared = [&](const Gap& gap) {
    return std::ranges::count(gaps, gap.reason, &Gap::reason) > 2;
  };
  size_t width = 0;
  std::map<std::string, Strings> shared;
  for (const Gap& gap : gaps) {
    if (is_shared(gap)) {
      shared[gap.reason].push_back(gap.area);
    } else {
      width = std::max(width, display_width(printable(gap.area)) + 2);
    }
  }
  std::string out = "\n" + terminal.paint(Tone::yellow, "not checked:") + "\n";
  for (const Gap& gap : gaps) {
    if (!is_shared(gap))
      out += "  " + pad(printable(gap.area), width) + terminal.wrap(gap.reason, width + 2) + "\n";
  }
  for (const auto& [reason, areas] : shared)
    out += "  " + terminal.wrap(join(areas) + ": " + reason, 2) + "\n";
  const auto was_denied = [](const Gap& gap) {
    // The C library's words, which a stored gap keeps in place of the error's number.
    return contains(gap.reason, std::generic_category().message(EACCES)) ||
           contains(gap.reason, std::generic_category().message(EPERM));
  };
  if (std::ranges::any_of(gaps, was_denied)) out += "  As root on the node, gpunode sees more.\n";
  return out;
}

std::string render_report(const Terminal& terminal, const Snapshot& snapshot, const Report& report) {
  std::string out = render_headline(terminal, snapshot) + "\n" +
                    render_layers(terminal, report, !snapshot.network.is_absent()) +
                    render_chains(terminal, report.chains);
  bool is_elsewhere = false;
  for (const Finding& finding : report.findings) {
    if (finding.is_elsewhere && !is_elsewhere)
      out += "\n" + terminal.paint(Tone::dim, "Elsewhere on this node:") + "\n";
    is_elsewhere = finding.is_elsewhere;
    out += render_finding(terminal, finding);
  }
  const Health health = assess(snapshot, report);
  return out + render_gaps(terminal, report.unchecked) + render_target(terminal, report, health) +
         render_nccl(terminal, report.network) + render_health(terminal, report, health) +
         render_verdict(terminal, report);
}

}  // namespace gpunode
