"""Several hosts on one machine. Each has its own network namespace and its own /tmp.

The namespaces have no names and no link to the machine's own network, so they go when their processes do.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
from pathlib import Path

_CLONE_NEWNET = 0x40000000


def can_make_hosts():
    if not all(shutil.which(program) for program in ("ip", "unshare", "nsenter", "mount", "setpriv")):
        return False
    trial = "ip link add switch type bridge && ip link add v0 type veth peer name v1 && mount -t tmpfs none /tmp"
    return subprocess.run(["unshare", "--net", "--mount", "sh", "-c", trial], capture_output=True).returncode == 0


def _kill(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Host:
    """`folder` is what it sees as /tmp. `programs` are folders that it still needs, should they lie in the real one."""

    def __init__(self, address, folder, programs, stack):
        self.address = address
        self.folder = folder
        self._stack = stack
        self._started = []
        folder.mkdir(parents=True)
        # It holds the namespaces until its stdin closes, which it does even if the tests are killed.
        command = ["unshare", "--net", "--mount", "sh", "-c", "echo && exec cat"]
        holder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline(), "The namespaces were not made."
        self.pid = holder.pid
        for program in sorted({Path(program).resolve() for program in programs}):
            if program.is_relative_to("/tmp"):
                inside = folder / program.relative_to("/tmp")
                inside.mkdir(parents=True, exist_ok=True)
                self.check("mount", "--bind", program, inside)
        self.check("mount", "--rbind", folder, "/tmp")
        self.check("ip", "link", "set", "lo", "up")

    def _command(self, command):
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", "env", "--chdir=/tmp", *map(str, command)]

    def check(self, *command):
        subprocess.run(self._command(command), check=True)

    def run(self, *command, **variables):
        environment = _environment(variables)
        return subprocess.run(self._command(command), env=environment, capture_output=True, text=True, timeout=300)

    def start(self, *command, **variables):
        """Start a server, which lives as long as the host."""
        command = ("setpriv", "--pdeathsig=KILL", *command)  # Even if the tests are killed.
        with open(self.folder / "log", "ab") as log:
            process = subprocess.Popen(
                self._command(command), env=_environment(variables), stdout=log, stderr=log, start_new_session=True
            )
        self._stack.callback(_kill, process)
        self._started.append(process)

    def assert_alive(self):
        for process in self._started:
            assert process.poll() is None, (self.folder / "log").read_text()[-3000:]

    @contextlib.contextmanager
    def network(self):
        """Open this thread's sockets on the host."""
        with open("/proc/thread-self/ns/net") as own, open(f"/proc/{self.pid}/ns/net") as hosts:
            _enter(hosts)
            try:
                yield
            finally:
                _enter(own)


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")


def _environment(variables):
    """No proxy can be reached from a host, and its Python must find only what is installed."""
    kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    kept.pop("PYTHONPATH", None)
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return {**kept, "TMPDIR": "/tmp", **variables}


@contextlib.contextmanager
def connected(names, folder, programs):
    """Give a host for each name, all on one switch."""
    with contextlib.ExitStack() as stack:
        switch = Host(None, folder / "switch", [], stack)
        switch.check("ip", "link", "add", "switch", "up", "type", "bridge")
        hosts = {}
        for number, name in enumerate(names, 1):
            host = Host(f"192.0.2.{number}", folder / name, programs, stack)
            port = f"port{number}"
            switch.check("ip", "link", "add", port, "type", "veth", "peer", "name", "eth0", "netns", host.pid)
            switch.check("ip", "link", "set", port, "master", "switch", "up")
            host.check("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
            host.check("ip", "link", "set", "eth0", "up")
            hosts[name] = host
        yield hosts
