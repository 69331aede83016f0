"""AArch64 JVMs on a real Linux kernel under qemu. docs/aarch64.md says what they need."""

import functools
import hashlib
import lzma
import os
import shlex
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

from harness import ROOT, Core, Jdk, Jvm, compile_java, jdk, missing, require
from harness.frontends import Shell
from native_code import SOURCES

BUILT = ROOT / "target/test-aarch64"
DISK_BYTES = 4 << 30
# With these the JVM picks G1 and two compilers, as on a real machine.
AS_A_SERVER = ["-XX:ActiveProcessorCount=2", "-XX:+AlwaysActAsServerClassMachine"]

# The machine's one port carries the harness's requests. One that starts with "!" is for the shell.
INIT = r"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t devtmpfs dev /dev; mount -t sysfs sys /sys
mount -t tmpfs -o size=90% tmp /tmp
insmod /virtio_blk.ko; mount -o ro /dev/vda /usr; ifconfig lo up
exec <>$(echo /dev/vport*) >&0 2>&0
cd /tmp; ulimit -c unlimited; mkfifo requests
(MALLOC_ARENA_MAX=1 "$@" <requests; echo "@@ the JVM has ended") &
exec 3>requests
while read -r line; do
    case $line in
    !*) jvm=$(pidof java); eval "${line#!}"; echo "@@ status $?";;
    *) echo "$line" >&3;;
    esac
done
"""


def sysroot():
    root = os.environ.get("JWEFT_TEST_AARCH64")
    return Path(root or missing("AArch64 system", "set JWEFT_TEST_AARCH64 as docs/aarch64.md says"))


class WithSysroot(Shell):
    """The shell front end, told where the emulated system's files are."""

    def session(self, target, commands):
        option = f"--sysroot {shlex.quote(str(sysroot()))}"
        return super().session(target, [f"{command} {option}" for command in commands])


def _find(pattern):
    found = (path for path in sorted(sysroot().glob(pattern)) if not path.is_symlink())
    return next(found, None) or missing(f"{pattern} in {sysroot()}", "see docs/aarch64.md")


def _program(variable, usual):
    found = shutil.which(os.environ.get(variable, usual))
    return found or missing(usual, f"install it, or set {variable}")


def _built(name, inputs, command):
    """The file that `command`, given its path, makes; unless an earlier run made it."""
    path = BUILT / hashlib.sha256(repr(inputs).encode()).hexdigest()[:16] / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_suffix(f".{os.getpid()}")
        subprocess.run(command(part), check=True)
        part.rename(path)
    return path


def cross_build(source, output, *flags):
    """tests/native/SOURCE for AArch64. JNI's headers are the same on every 64-bit Linux."""
    compiler, source = _program("JWEFT_TEST_AARCH64_CC", "aarch64-linux-gnu-gcc"), SOURCES / source
    include = jdk("21").home / "include"
    command = [compiler, f"-I{include}", f"-I{include}/linux", "-pthread", source, *flags, "-o"]
    return _built(output, [source.read_text(), flags], lambda path: [*command, path])


@functools.cache
def _usr_image():
    usr = sysroot() / "usr"
    files = [(path, path.lstat().st_size) for path in sorted(usr.rglob("*"))]
    size = f"{sum(size for _, size in files) // 900_000 + 100}M"
    command = [require("mke2fs", "/sbin/mke2fs"), "-q", "-t", "ext4", "-O", "^has_journal"]
    return _built("usr.img", files, lambda path: [*command, "-d", usr, path, size])


def _initramfs(files):
    """A cpio archive of `files`, a map from path to content, in a skeleton of a system."""
    folders = {Path("/", name) for name in ("proc", "dev", "sys", "tmp", "usr")}
    folders.update(folder for path in files for folder in Path(path).parents)
    entries = [(folder, stat.S_IFDIR, b"") for folder in sorted(folders)]
    entries += [(path, stat.S_IFREG, content) for path, content in files.items()]
    entries += [("/lib", stat.S_IFLNK, b"usr/lib"), ("TRAILER!!!", 0, b"")]
    archive = bytearray()
    for path, kind, content in entries:
        name = f"{path}\0".encode()
        fields = [0, kind | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name), 0]
        for part in (b"070701" + b"".join(b"%08x" % it for it in fields) + name, content):
            archive += part + bytes(-len(part) % 4)
    return archive


class Emulated(Jvm):
    """A test program in a machine of its own, which has one processor and no network device.

    Its classes, and the libraries among its `args`, have the same paths there as here.
    """

    def __init__(self, feature, program, *flags, args=(), preview=False):
        qemu = _program("JWEFT_TEST_QEMU", "qemu-system-aarch64")
        home = _find(f"usr/lib/jvm/*-{feature}-*").relative_to(sysroot())
        guest = Jdk("/" / home, int(feature), openj9=False)
        own = [*compile_java(program, jdk(feature), preview).iterdir()]
        own += [it for it in args if isinstance(it, Path)]
        files = {path: path.read_bytes() for path in own}
        for path in filter(Path.is_file, sysroot().glob("etc/**/*")):
            files["/" / path.relative_to(sysroot())] = path.read_bytes()
        files |= {
            "/init": INIT.encode(),
            "/bin/busybox": _find("usr/bin/busybox").read_bytes(),
            "/bin/dump": cross_build("dump.c", "dump", "-O2", "-static").read_bytes(),
            "/virtio_blk.ko": lzma.decompress(
                _find("usr/lib/modules/**/virtio_blk.ko.xz").read_bytes()
            ),
        }
        self._machine = Path(tempfile.mkdtemp(prefix="jweft-test-"))
        (self._machine / "initrd").write_bytes(_initramfs(files))
        self._blank_disk()
        # On this processor Debian's libraries sign their return addresses.
        command = [qemu, "-M", "virt", "-cpu", "max,pauth-impdef=on,sve=off", "-m", "2G"]
        command += ["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"]
        command += ["-kernel", _find("boot/vmlinuz*"), "-initrd", self._machine / "initrd"]
        command += ["-drive", f"file={_usr_image()},format=raw,if=virtio,readonly=on"]
        command += ["-drive", f"file={self._machine / 'core'},format=raw,if=virtio,cache=unsafe"]
        command += ["-chardev", "stdio,id=port,signal=off", "-device", "virtio-serial"]
        command += ["-device", "virtserialport,chardev=port", "-serial", "file:console"]
        # The kernel hands init the words after "--", which are the java command.
        boot = f'exec {shlex.join(map(str, command))} -append "quiet panic=-1 -- $*"'
        super().__init__(
            guest,
            program,
            *AS_A_SERVER,
            *flags,
            args=args,
            preview=preview,
            wrapper=["sh", "-c", boot, "sh"],
        )

    def kernel_core(self, at_rest=True):
        truth = self.truth() if at_rest else []
        self._shell("kill -ABRT $jvm")
        return self.await_core(truth)

    def await_core(self, truth=()):
        return self._core("wait; dump /dev/vdb copy core*", truth)

    def stepped_core(self, seed=0):
        """A core of the running JVM, which lives on. It lasts until the next is taken."""
        return self._core(f"dump /dev/vdb step $jvm {seed}", [])

    def maps(self):
        """The kernel's list of the JVM's mappings, on one line."""
        return self.ask("!echo -n @@ $(cat /proc/$jvm/maps) ''")

    def close(self):
        super().close()
        shutil.rmtree(self._machine, ignore_errors=True)

    def _core(self, command, truth):
        self._blank_disk()
        assert self._shell(command), "".join(self.output)
        return Core(self._machine / "core", self.jdk, list(truth))

    def _blank_disk(self):
        with (self._machine / "core").open("wb") as disk:
            disk.truncate(DISK_BYTES)

    def _shell(self, command):
        reply = self.ask(f"!{command}")
        # A request that crashes the JVM may be answered first.
        while not reply.startswith("status "):
            reply = self._reply()
        return reply == "status 0"

    def _asleep(self):
        return self._shell("! grep -qv ') S ' /proc/$jvm/task/*/stat")
