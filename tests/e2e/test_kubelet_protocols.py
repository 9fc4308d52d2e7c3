"""gpunode's protobuf field numbers and method names, against the .proto files that a real kubelet carries."""

import re
import sys
import zlib

import pytest
from harness import needs

sys.path.insert(0, str(needs.PROJECT / "sim"))
from gpusim.protobuf import texts, values  # noqa: E402

DRA = "k8s.io.kubelet.pkg.apis.dra.v1"
# For each source file and package, the fields that each constant stands for.
CONSTANTS = {
    ("agent/dra/kubelet_messages.cpp", "pluginregistration"): {
        "kPluginInfoType": "PluginInfo.type",
        "kPluginInfoName": "PluginInfo.name",
        "kPluginInfoEndpoint": "PluginInfo.endpoint",
        "kPluginInfoSupportedVersions": "PluginInfo.supported_versions",
        "kRegistrationStatusPluginRegistered": "RegistrationStatus.plugin_registered",
        "kRegistrationStatusError": "RegistrationStatus.error",
    },
    ("agent/dra/kubelet_messages.cpp", DRA): {
        "kClaims": "NodePrepareResourcesRequest.claims NodePrepareResourcesResponse.claims "
        "NodeUnprepareResourcesRequest.claims NodeUnprepareResourcesResponse.claims",
        "kEntryKey": "ClaimsEntry.key",
        "kEntryValue": "ClaimsEntry.value",
        "kClaimNamespace": "Claim.namespace",
        "kClaimUid": "Claim.uid",
        "kClaimName": "Claim.name",
        "kPreparedDevices": "NodePrepareResourceResponse.devices",
        "kPreparedError": "NodePrepareResourceResponse.error",
        "kUnpreparedError": "NodeUnprepareResourceResponse.error",
        "kDeviceRequestNames": "Device.request_names",
        "kDevicePoolName": "Device.pool_name",
        "kDeviceDeviceName": "Device.device_name",
        "kDeviceCdiIds": "Device.cdi_device_ids",
    },
    ("agent/dra/kubelet_messages.cpp", "v1alpha1"): {
        "kWatchDevices": "NodeWatchResourcesResponse.devices",
        "kIdentifierPoolName": "DeviceIdentifier.pool_name",
        "kIdentifierDeviceName": "DeviceIdentifier.device_name",
        "kHealthDevice": "DeviceHealth.device",
        "kHealthStatus": "DeviceHealth.health",
        "kHealthLastUpdated": "DeviceHealth.last_updated_time",
        "kHealthy": "HealthStatus.HEALTHY",
        "kUnhealthy": "HealthStatus.UNHEALTHY",
    },
    ("agent/device_plugin/plugin_calls.cpp", "v1beta1"): {
        "kEach": "ListAndWatchResponse.devices AllocateRequest.container_requests "
        "AllocateResponse.container_responses PreferredAllocationRequest.container_requests "
        "PreferredAllocationResponse.container_responses",
        "kIds": "ContainerAllocateRequest.devices_ids "
        "ContainerPreferredAllocationRequest.available_deviceIDs "
        "ContainerPreferredAllocationResponse.deviceIDs",
        "kApiVersion": "RegisterRequest.version",
        "kEndpoint": "RegisterRequest.endpoint",
        "kResource": "RegisterRequest.resource_name",
        "kOptions": "RegisterRequest.options",
        "kHasPreference": "DevicePluginOptions.get_preferred_allocation_available",
        "kDeviceId": "Device.ID",
        "kHealth": "Device.health",
        "kTopology": "Device.topology",
        "kNumaNodes": "TopologyInfo.nodes",
        "kNumaId": "NUMANode.ID",
        "kRequiredIds": "ContainerPreferredAllocationRequest.must_include_deviceIDs",
        "kWantedCount": "ContainerPreferredAllocationRequest.allocation_size",
        "kVariables": "ContainerAllocateResponse.envs",
        "kMountList": "ContainerAllocateResponse.mounts",
        "kDeviceSpecs": "ContainerAllocateResponse.devices",
        "kAnnotationList": "ContainerAllocateResponse.annotations",
        "kCdiDevices": "ContainerAllocateResponse.cdi_devices",
        "kCdiName": "CDIDevice.name",
        "kPermissions": "DeviceSpec.permissions",
    },
    ("kube/pod_resources.cpp", "v1"): {
        "kPods": "ListPodResourcesResponse.pod_resources",
        "kAllocatableDevices": "AllocatableResourcesResponse.devices",
        "kPodName": "PodResources.name",
        "kPodNamespace": "PodResources.namespace",
        "kPodContainers": "PodResources.containers",
        "kContainerName": "ContainerResources.name",
        "kContainerDevices": "ContainerResources.devices",
        "kResourceName": "ContainerDevices.resource_name",
        "kDeviceIds": "ContainerDevices.device_ids",
    },
}


@pytest.fixture(scope="module")
def upstream():
    """The FileDescriptorProtos of k8s.io/kubelet, by package. Older generators store them gzipped."""
    program = needs.cached("kubelet/bin/kubelet", "kubernetes").read_bytes()
    files = []
    for name in re.finditer(rb"staging/src/k8s\.io/kubelet/pkg/apis/[\w/-]+/api\.proto\x12", program):
        files.append(program[name.start() - 2 : program.index(b"b\x06proto3", name.end())])
    for packed in re.finditer(rb"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\xff", program):
        unpacked = zlib.decompressobj(wbits=31).decompress(program[packed.start() : packed.start() + 20_000])
        files += [unpacked] if unpacked.startswith(b"\n\tapi.proto") else []
    packages = {}
    for file in files:
        packages.setdefault(texts(file, 2)[0], []).append(file)
    return packages


def numbers_in(files):
    """By "Message.field" and "Enum.VALUE". The numbers here are those of descriptor.proto."""
    numbers = {}
    messages = [message for file in files for message in values(file, 4)]
    messages += [nested for message in messages for nested in values(message, 3)]
    enums = [enum for file in files for enum in values(file, 5)]
    for owners, number_field in ((messages, 3), (enums, 2)):
        for owner in owners:
            for member in values(owner, 2):
                numbers[f"{texts(owner, 1)[0]}.{texts(member, 1)[0]}"] = int(texts(member, number_field)[0])
    return numbers


def constants_in(source):
    text = (needs.PROJECT / "src" / source).read_text()
    return {name: int(number) for name, number in re.findall(r"\b(k[A-Z]\w*) = (\d+)[,;]", text)}


@pytest.mark.parametrize(("source", "package"), CONSTANTS)
def test_the_field_numbers_are_upstreams(upstream, source, package):
    ours, theirs = constants_in(source), numbers_in(upstream[package])
    for constant, fields in CONSTANTS[source, package].items():
        for field in fields.split():
            assert ours[constant] == theirs[field], f"{constant} in {source} is not {package}.{field}"


def test_no_number_of_the_dra_driver_goes_unchecked(upstream):
    source = "agent/dra/kubelet_messages.cpp"
    checked = {name for (file, _), names in CONSTANTS.items() if file == source for name in names}
    ours = constants_in(source)
    assert ours.keys() - checked == {"kHealthMessage"}
    # That field came with Kubernetes 1.36. In an earlier kubelet its number has to be free.
    owners = [
        name
        for name, number in numbers_in(upstream["v1alpha1"]).items()
        if name.startswith("DeviceHealth.") and number == ours["kHealthMessage"]
    ]
    assert owners in ([], ["DeviceHealth.message"])


def test_the_method_names_are_upstreams(upstream):
    theirs = {
        f"/{package}.{texts(service, 1)[0]}/{texts(method, 1)[0]}"
        for package, files in upstream.items()
        for file in files
        for service in values(file, 6)
        for method in values(service, 2)
    }
    sources = ("agent/dra/kubelet_messages.h", "kube/pod_resources.cpp", "agent/device_plugin/plugin_calls.h")
    text = "".join((needs.PROJECT / "src" / source).read_text() for source in sources)
    ours = set(re.findall(r'"(/[\w.]+\.[A-Z]\w+/[A-Z]\w+)"', text))
    assert len(ours) >= 8
    assert ours <= theirs
