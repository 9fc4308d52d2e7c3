#include "targets.h"

#include <algorithm>
#include <cstring>

#include "agent/device_plugin/plugin_calls.h"
#include "base/documents.h"
#include "base/unicode.h"
#include "cli/report_output.h"
#include "host/device_filter.h"
#include "knowledge/explain.h"
#include "mig/layout_file.h"
#include "net/protobuf.h"
#include "runtimes/engine_configs.h"
#include "snapshot/snapshot_file.h"
#include "support/binary_files.h"
#include "support/device_programs.h"
#include "support/http_exchange.h"
#include "support/scratch_root.h"

namespace gpunode {
namespace {

Outcome promise(bool kept, bool accepted = true) {
  if (!kept) return Outcome::broke_its_promise;
  return accepted ? Outcome::accepted : Outcome::refused;
}

template <class T>
Outcome refusal_has_a_reason(const Result<T>& result) {
  return promise(result || !result.error().message.empty(), result.has_value());
}

Host host_with(std::initializer_list<const char*> paths, std::string_view input) {
  static const ScratchRoot root;
  for (const char* path : paths) root.write(path, input);
  return Host::open(root.real()).value();
}

Outcome elf(std::string_view input) {
  const Host host = host_with({"/program"}, input);
  if (read_elf_section(host, "/program", "", 100).size() > 100) return Outcome::broke_its_promise;
  return refusal_has_a_reason(read_elf(host, "/program"));
}

Outcome ld_cache(std::string_view input) { return refusal_has_a_reason(parse_ld_cache(input)); }

Outcome mig_layouts(std::string_view input) { return refusal_has_a_reason(parse_layout_file(input)); }

Outcome kernel_log(std::string_view input) {
  const KernelLog log = read_kernel_log(host_with({"/dev/kmsg"}, input)).value_or(KernelLog());
  return promise(std::ranges::all_of(log, [](const KernelEvent& one) { return one.text.size() < 256; }),
                 !log.empty());
}

Outcome cgroup(std::string_view input) {
  const CgroupNames names = parse_cgroup(cgroup_path(input, "").value_or(""));
  return promise(std::ranges::all_of(names.container_ids, is_container_id), !names.owner.label().empty());
}

Outcome mountinfo(std::string_view input) {
  const std::vector<Mount> mounts = read_mounts(host_with({"/proc/7/mountinfo"}, input), 7).value();
  return promise(std::ranges::none_of(mounts, &std::string::empty, &Mount::target), !mounts.empty());
}

Outcome process(std::string_view input) {
  return refusal_has_a_reason(read_process(host_with({"/proc/7/stat", "/proc/7/status"}, input), 7));
}

Outcome device_program(std::string_view input) {
  std::vector<bpf_insn> program(input.size() / sizeof(bpf_insn));
  if (!program.empty()) std::memcpy(program.data(), input.data(), program.size() * sizeof(bpf_insn));
  const bool answered = device_program_allows(program, {.major_number = 195}).has_value();
  return promise(!answered || contains(input, "\x95"), answered);  // only an exit instruction gives an answer
}

Outcome host_list(std::string_view input) {
  const size_t count = expand_host_list(input).size();
  return promise(count <= 65536, count > 0);
}

Outcome slurm(std::string_view input) {
  const Host host = host_with({"/etc/slurm/slurm.conf", "/etc/slurm/gres.conf"}, input);
  return refusal_has_a_reason(read_slurm_config(host, {}, "gpu1"));
}

Outcome cdi(std::string_view input) {
  Gaps gaps;
  const std::vector<CdiSpec> specs = read_cdi_specs(host_with({"/etc/cdi/nvidia.yaml"}, input), {}, gaps);
  const bool valid = !specs.empty() && specs[0].error.empty();
  return promise(!valid || !specs[0].devices.empty(), valid);
}

Outcome containerd(std::string_view input) {
  const EngineConfig config =
      read_containerd_config(host_with({"/etc/containerd/config.toml"}, input), "/etc/containerd/config.toml",
                             input.size() % 2 == 0 ? "1.7" : "2.0");
  return promise(!config.files.empty() || !config.unreadable.empty(), config.is_valid());
}

template <Result<Tree> (*Parse)(std::string_view)>
Outcome document(std::string_view input) {
  const Result<Tree> tree = Parse(input);
  if (!tree) return promise(tree.error().message.starts_with("line "), false);
  return promise(parse_json(to_json(*tree)).has_value());
}

Outcome snapshot(std::string_view input) {
  const Result<Snapshot> parsed = parse_snapshot(input);
  if (!parsed) return refusal_has_a_reason(parsed);
  const Report report = diagnose(*parsed);
  const std::string text = replace_all(render_report({}, *parsed, report), "\n", " ");
  const bool has_error = std::ranges::count(report.findings, Severity::error, &Finding::severity) > 0;
  return promise(printable(text) == text && has_error == (report.verdict == Verdict::broken) &&
                 parse_json(to_json(report_to_json(report))).has_value());
}

Outcome explain(std::string_view input) {
  const std::vector<Cause> causes = explain_text(input).causes;
  return promise(std::ranges::count(causes, nullptr, &Cause::entry) == 0, !causes.empty());
}

Outcome plugin_config(std::string_view input) {
  return refusal_has_a_reason(parse_plugin_config(input, "file"));
}

Outcome plugin_call(std::string_view input) {
  const AdvertisedDevices offer{.config = {.list_strategies = {"cdi-cri", "volume-mounts"}},
                                .gpus = {{}, {}}};
  Resource resource{.name = "nvidia.com/gpu", .units = {{{.uuid = "A"}, 0, true}, {{.uuid = "B"}, 1, true}}};
  resource.replicas = input.size() % 2 == 0 ? 1 : 3;
  const auto call = [&](const std::string& name) {
    return answer_plugin_call(offer, resource, "/v1beta1.DevicePlugin/" + name, input);
  };
  const GrpcReply allocated = call("Allocate");
  const bool is_allocated = allocated.status == GrpcStatus::ok;
  const bool prefers_only_offered = !contains(call("GetPreferredAllocation").message, "\n\aunknown");
  return promise(prefers_only_offered && (is_allocated || !allocated.message.empty()), is_allocated);
}

// The answer is HTTP, and does not depend on how the request was split into packets.
Outcome http_request(std::string_view input) {
  input = input.substr(0, 4096);
  const std::string responses = serve_requests(input, 4096);
  return promise((responses.empty() || responses.starts_with("HTTP/1.1 ")) &&
                     responses == serve_requests(input, 1 + input.size() % 13),
                 responses.starts_with("HTTP/1.1 200 "));
}

// The reply does not depend on how it was split into packets.
Outcome http_response(std::string_view input) {
  const Result<HttpMessage> whole = receive_response(input, input.size());
  const Result<HttpMessage> pieces = receive_response(input, 1 + input.size() % 13);
  if (!whole || !pieces) return promise(!whole && !pieces && !message_of(whole).empty(), false);
  return promise(whole->status == pieces->status && whole->body == pieces->body);
}

Outcome unicode_text(std::string_view input) {
  const std::string decoded = normalize_text(input);
  const std::string valid = valid_utf8(decoded);
  const std::string shown = printable(decoded);
  const std::string half = shorten(valid, valid.size() / 2);
  return promise(printable(shown) == shown && valid_utf8(shown) == shown && valid_utf8(half) == half &&
                     column_count(decoded) <= decoded.size(),
                 valid == decoded);
}

Strings stored_snapshots() {
  const Host directory = Host::open(GPUNODE_SNAPSHOTS).value();
  Strings texts;
  for (const std::string& path : directory.glob("/*.snapshot.json"))
    texts.push_back(directory.read(path).value());
  return texts;
}

constexpr const char* kLog =
    R"(4,812,5140900,-;NVRM: Xid (PCI:0000:3b:00 GPU-I:05): 79, pid=7, name=a, fallen off the bus
[ 6.1] NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x62:0x40:2168)\x0aNVRM: API mismatch
nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 62)";
constexpr const char* kSpec = R"(cdiVersion: 0.5.0
kind: nvidia.com/gpu
containerEdits: &a
  deviceNodes: [{path: /dev/nvidia-uvm, type: c, major: 511}]
  mounts:
  - hostPath: "/lib/libcuda.so.1"
    containerPath: /lib/libcuda.so.1
  hooks: [{hookName: createContainer, path: /hook, env: [A=1]}]
devices: [{name: 0, containerEdits: {<<: *a}}])";
constexpr const char* kContainerd = R"(version = 2
imports = ["/etc/containerd/*.toml"]
[plugins."io.containerd.grpc.v1.cri".containerd]
default_runtime_name = "nvidia" # comment
runtimes.nvidia = {runtime_type = 'io.containerd.runc.v2', options.BinaryName = "/nvidia"})";

}  // namespace

std::vector<FuzzTarget> fuzz_targets() {
  std::string program;
  for (const bpf_insn& step : runc_program(195, 0, 6)) program += bytes_of(step);
  return {
      {"elf",
       elf,
       {make_elf({.dynamic = {{DT_SONAME, "libcuda.so.1"}, {DT_RUNPATH, "$ORIGIN"}}, .interpreter = "/ld"})}},
      {"ld_cache",
       ld_cache,
       {make_ld_cache({{"libcuda.so.1", "/a"}, {"libnvidia-ml.so.1", "/b"}}),
        "ld.so-1.7.0" + std::string(5, '\0')}},
      {"kernel_log", kernel_log, {kLog}},
      {"cgroup",
       cgroup,
       {"0::/kubepods-pod" + std::string(32, '1') + ".slice/crio-" + std::string(64, 'a') + ".scope",
        "1:cpu,memory:/\n0::/slurmstepd.scope/s5K1KKYAYG5D00/step_0/job_1"}},
      {"mountinfo", mountinfo, {"29 1 8:2 /a\\040b /dev/shm rw shared:1 - tmpfs shm rw,size=64k\n"}},
      {"process",
       process,
       {"7 (a b) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 500\nTgid: 7\nNSpid: 7 1\nUid: 0 0\nGroups: "
        "4\nCapEff: ff\n"}},
      {"device_program", device_program, {program}},
      {"host_list", host_list, {"gpu[01-04,7],r[1-2]n[9-10]"}},
      {"slurm",
       slurm,
       {"include *.conf\nNodeName=gpu[1-2] Gres=gpu:a:2(S:0) \\\n Name=gpu File=/dev/nvidia[0-1] "
        "AutoDetect=nvml"}},
      {"cdi", cdi, {kSpec}},
      {"mig_layouts",
       mig_layouts,
       {"version: v1\nmig-configs:\n  a:\n  - {devices: [0], device-filter: ['0x233010DE:0x16C110DE'], "
        "mig-enabled: true, mig-devices: {1c.3g.40gb: 3, 1g.10gb+me: 1}}\n"}},
      {"plugin_config",
       plugin_config,
       {"version: v1\nflags: {migStrategy: mixed, plugin: {deviceListStrategy: [envvar]}}\n"
        "sharing: {timeSlicing: {resources: [{name: gpu, replicas: 4}]}}"}},
      {"plugin_call",
       plugin_call,
       {protobuf::bytes_field(1, protobuf::bytes_field(1, "A") + protobuf::bytes_field(1, "B::1") +
                                     protobuf::bytes_field(2, "unknown") + protobuf::integer_field(3, 1))}},
      {"http_request",
       http_request,
       {"GET /metrics?a=b HTTP/1.1\r\nHost: node:9400\r\n\r\nHEAD http://node/ HTTP/1.0\nAccept: */*\n\n",
        "GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nhi\r\n0\r\nTrailer: c\r\n\r\n",
        "GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\nhi"}},
      {"http_response",
       http_response,
       {"HTTP/1.1 201 Created\r\nContent-Type: application/json\r\nContent-Length: 8\r\n\r\n{\"a\": 1}",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1;a=b\r\n}\r\n0\r\n\r\n",
        "HTTP/1.0 503 Service Unavailable\r\n\r\nlater"}},
      {"unicode",
       unicode_text,
       {"\xef\xbb\xbfgröße 日本 😀\r\n\x1b[2J", "\xff\xfe\x3d\xd8\x01\xde\xe5\x65",
        "\xfe\xff\xd8\x3d\xde\x01\x65\xe5"}},
      {"containerd", containerd, {kContainerd}},
      {"json", document<parse_json>, {R"({"a": [1, -2.5e3, true, null], "b": {"c": "\u00e9\ud83d\ude00"}})"}},
      {"yaml", document<parse_yaml>, {kSpec, "--- !!map\na: |\n  text\n? b\n: ['c', ~]\n"}},
      {"toml",
       document<parse_toml>,
       {kContainerd, "[[a]]\nb = [0x1f, 1_0.5e3, inf, 1979-05-27T07:32:00Z]\nc = \"\"\"\\u00e9\\\n \"\"\""}},
      {.name = "snapshot", .run = snapshot, .seeds = stored_snapshots(), .mutate_values = true, .runs = 100},
      {.name = "explain",
       .run = explain,
       .seeds =
           {kLog,
            "\x1b[31mRuntimeError: CUDA error 802: system not yet initialized\\n nvml error code 18, xid 48"},
       .runs = 100},
  };
}

}  // namespace gpunode
