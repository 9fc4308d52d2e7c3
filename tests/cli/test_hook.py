"""gpunode hook on images of several kinds. glibc's own ldconfig is the judge of the cache."""

import json
import os
import shutil
import subprocess

import pytest
from gpusim.elf import shared_object

LIBRARIES = "/usr/lib/x86_64-linux-gnu"
COMPAT = "/usr/local/cuda/compat"
DRIVER = "550.54.15"
LDCONFIG = shutil.which("ldconfig", path="/usr/sbin:/sbin")


class Image:
    def __init__(self, bundle, gpunode):
        self.bundle, self.root, self._gpunode = bundle, bundle / "rootfs", gpunode
        self.root.mkdir(parents=True)
        (bundle / "config.json").write_text(json.dumps({"root": {"path": "rootfs"}}))

    def path(self, name):
        path = self.root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def library(self, directory, soname, version):
        name = f"{soname.partition('.so')[0]}.so.{version}"
        self.path(f"{directory}/{name}").write_bytes(shared_object(soname))
        return f"{directory}/{name}"

    def distribution(self, directory=LIBRARIES, cache_format="new"):
        self.path("/lib").symlink_to("usr/lib")
        self.path("/etc/ld.so.conf").write_text("include /etc/ld.so.conf.d/*.conf\n")
        self.path("/etc/ld.so.conf.d/system.conf").write_text(f"# the usual\n/usr/local/lib\n{directory}\n")
        for name in (
            "libz.so.1",
            "libcu.so.2",
            "libcuda2.so.1",
            "libcudart.so.12",
            "libcudart.so.9",
            "liba.so.1",
        ):
            self.library(directory, name, name.rpartition(".")[2] + ".5")
        self.library(f"{directory}/glibc-hwcaps/x86-64-v2", "libz.so.1", "1.5")
        self.ldconfig("-c", cache_format)

    def ldconfig(self, *arguments):
        subprocess.run([LDCONFIG, "-r", self.root, *arguments], check=True, capture_output=True)

    def cache(self):
        listing = subprocess.check_output([LDCONFIG, "-p", "-C", self.root / "etc/ld.so.cache"], text=True)
        entries = [line.strip() for line in listing.splitlines() if "=>" in line]
        return [entry.replace("=> /lib/", "=> /usr/lib/") for entry in entries]

    def finds(self, soname):
        return next(entry.rpartition(" ")[2] for entry in self.cache() if entry.startswith(f"{soname} "))

    def hook(self, *arguments, exits=(0,)):
        return self._gpunode("hook", *arguments, stdin=json.dumps({"bundle": str(self.bundle)}), exits=exits)

    def inject(self, *arguments, directory=LIBRARIES):
        mounted = self.library(directory, "libcuda.so.1", DRIVER)
        links = [f"--library=libcuda.so.1::{mounted}", f"--link=libcuda.so.1::{directory}/libcuda.so"]
        return self.hook("inject", *links, *arguments)


@pytest.fixture
def image(tmp_path, gpunode):
    return Image(tmp_path / "bundle", gpunode)


@pytest.mark.parametrize(
    ("own_directory", "driver_directory"),
    [
        (LIBRARIES, LIBRARIES),
        (LIBRARIES, f"{LIBRARIES}/nvidia/current"),
        (LIBRARIES, "/usr/lib64"),
        ("/usr/lib64", LIBRARIES),
    ],
    ids=["ubuntu", "debian-driver", "rhel-driver", "rhel-image"],
)
def test_cache_is_what_ldconfig_makes(image, own_directory, driver_directory):
    image.distribution(own_directory)
    image.inject(directory=driver_directory)
    ours = image.cache()
    assert image.finds("libcuda.so.1") == f"{driver_directory}/libcuda.so.1"
    assert os.readlink(image.path(f"{driver_directory}/libcuda.so.1")) == f"libcuda.so.{DRIVER}"
    image.ldconfig()
    assert ours == image.cache()
    assert any('hwcap: "x86-64-v2"' in entry for entry in ours)


def test_cache_of_an_older_glibc_keeps_its_entries(image):
    image.distribution(cache_format="compat")
    image.inject()
    assert image.finds("libcudart.so.9") == f"{LIBRARIES}/libcudart.so.9"
    assert image.finds("libcuda.so") == f"{LIBRARIES}/libcuda.so"


@pytest.mark.parametrize(
    "old", [None, b"", b"glibc-ld.so.cache1.1" + b"\xff" * 64], ids=["none", "empty", "bad"]
)
def test_configured_directories_are_read_when_the_cache_is_no_use(image, old):
    image.distribution()
    image.path("/etc/ld.so.cache").unlink()
    if old is not None:
        image.path("/etc/ld.so.cache").write_bytes(old)
    image.inject()
    assert image.finds("libcudart.so.12") == f"{LIBRARIES}/libcudart.so.12"


def test_directory_that_the_image_never_indexed(image):
    image.distribution()
    image.library("/usr/local/lib", "libown.so.3", "3.1")
    image.inject()
    assert image.finds("libown.so.3") == "/usr/local/lib/libown.so.3"
    assert os.readlink(image.path("/usr/local/lib/libown.so.3")) == "libown.so.3.1"


def test_driver_overrides_a_stub_in_the_cache(image):
    image.library("/usr/local/lib", "libcuda.so.1", "1.0")
    image.distribution()
    image.inject()
    assert image.finds("libcuda.so.1") == f"{LIBRARIES}/libcuda.so.1"


def test_distroless_image_and_a_second_run(image):
    image.inject()
    first = image.path("/etc/ld.so.cache").read_bytes()
    image.inject()
    assert image.path("/etc/ld.so.cache").read_bytes() == first
    assert len(image.cache()) == 2


@pytest.mark.parametrize(
    ("old", "kept"), [(None, ["/lib", "/usr/local/lib", "/usr/lib"]), ("/a:/b", ["/a", "/b"])]
)
def test_musl_gets_the_directory_added_to_its_search(image, old, kept):
    image.path("/lib/ld-musl-x86_64.so.1").touch()
    if old:
        image.path("/etc/ld-musl-x86_64.path").write_text(old)
    image.inject()
    assert image.path("/etc/ld-musl-x86_64.path").read_text().split() == [*kept, LIBRARIES]


@pytest.mark.parametrize(
    ("versions", "directory"),
    [
        (["570.124.06"], COMPAT),
        (["550.90.07"], LIBRARIES),
        (["535.54.03"], LIBRARIES),
        (["570.86.10", "580.65.06"], LIBRARIES),
    ],
)
def test_compat_is_used_only_if_it_is_of_a_later_branch(image, versions, directory):
    for version in versions:
        image.library(COMPAT, "libcuda.so.1", version)
    image.inject(f"--host-driver-version={DRIVER}")
    assert image.finds("libcuda.so.1") == f"{directory}/libcuda.so.1"
    image.inject()  # the same root again, on GPUs without forward compatibility
    assert image.finds("libcuda.so.1") == f"{LIBRARIES}/libcuda.so.1"


def test_hooks_of_nvidia_cdi_hook(image):
    image.distribution()
    image.library("/usr/lib64", "libnvidia-ml.so.1", DRIVER)
    image.library(COMPAT, "libcuda.so.1", "570.124.06")
    image.path("/dev/dri").mkdir(mode=0o700)
    image.hook("create-symlinks", "--link", "libnvidia-ml.so.1::/usr/lib64/libnvidia-ml.so")
    image.hook("enable-cuda-compat", f"--host-driver-version={DRIVER}")
    image.hook("update-ldcache", "--ldconfig-path", "/sbin/ldconfig", "--folder", "/usr/lib64")
    image.hook("chmod", "--mode", "755", "--path", "/dev/dri")
    assert image.finds("libnvidia-ml.so.1") == "/usr/lib64/libnvidia-ml.so.1"
    assert image.path("/usr/lib64/libnvidia-ml.so").exists()
    assert image.finds("libcuda.so.1") == f"{COMPAT}/libcuda.so.1"
    assert image.path("/dev/dri").stat().st_mode & 0o777 == 0o755
    assert "skipped" in image.hook("of-a-later-toolkit", "--x").stderr


def test_graphics_are_limited_to_the_gpus_in_dev(image):
    for minor in (1, 3):
        os.mknod(image.path(f"/dev/nvidia{minor}"), 0o20666, os.makedev(195, minor))
    image.inject()
    profile = image.path("/etc/nvidia/nvidia-application-profiles-rc.d/10-container.conf").read_text()
    assert '"EGLVisibleDGPUDevices", 0xa]' in profile


@pytest.mark.parametrize("relative", [False, True], ids=["absolute", "dots"])
@pytest.mark.parametrize(
    "name",
    ["/etc", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/usr", f"{LIBRARIES}/libcuda.so.1"],
)
def test_links_that_point_outward_stay_inside(image, tmp_path, name, relative):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("/secret\n")
    target = outside / "file" if name.endswith((".cache", ".conf", ".1")) else outside
    image.path(name).symlink_to(f"{'../' * 30}{target}" if relative else target)
    image.hook("inject", f"--library=libcuda.so.1::{LIBRARIES}/libcuda.so.{DRIVER}")
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("file", "/secret\n")]
    caches = [path for path in image.root.rglob("ld.so.cache") if not path.is_symlink()]
    assert b"libcuda.so.1" in caches[0].read_bytes()


def test_pipes_hard_links_and_include_loops_do_no_harm(image, tmp_path):
    os.mkfifo(image.path("/etc/ld.so.cache"))
    image.path("/etc/ld.so.conf").write_text("include /etc/*.conf\n")
    shared = tmp_path / "shared"
    shared.write_text("kept")
    os.link(shared, image.path("/etc/ld.so.conf.d/zz-gpunode.conf"))
    image.inject()
    assert image.finds("libcuda.so.1") == f"{LIBRARIES}/libcuda.so.1"
    assert shared.read_text() == "kept"


def test_link_loop_is_an_error_that_names_the_path(image):
    image.path("/etc").symlink_to("/etc")
    assert "/etc" in image.hook("inject", exits=(1,)).stderr


@pytest.mark.parametrize(
    ("state", "says"),
    [
        ("", "line 1"),
        ("{}", "no bundle"),
        ('{"root": "/"}', "machine's own"),
        ('{"bundle": "/absent"}', "/absent"),
    ],
)
def test_bad_state_is_refused(gpunode, state, says):
    assert says in gpunode("hook", "noop", stdin=state, exits=(2,)).stderr


@pytest.mark.parametrize(
    "argument", ["--link=a", "--link=a::b", "--link=a::/b\n/c", "--library=a/b::/c", "--x", "--link"]
)
def test_bad_argument_changes_nothing(image, argument):
    assert argument.partition("=")[0] in image.hook("inject", argument, exits=(2,)).stderr
    assert list(image.root.iterdir()) == []


@pytest.mark.parametrize("line", ["include /*/*/*/*/*/*/*/*/x{}.conf", "include /etc/{}*.conf", "/opt/{}"])
def test_an_endless_loader_configuration_is_cut_with_a_warning(tmp_path, gpunode, line):
    image = Image(tmp_path / "bundle", gpunode)
    for number in range(12):
        image.path(f"/l{number}").symlink_to(".")
    image.path("/etc/ld.so.conf").write_text("".join(line.format(at) + "\n" for at in range(1000)))
    done = image.hook("inject", f"--library=libcuda.so.1::{image.library(LIBRARIES, 'libcuda.so.1', DRIVER)}")
    assert "were not indexed" in done.stderr and image.finds("libcuda.so.1")
