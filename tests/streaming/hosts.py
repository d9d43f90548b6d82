"""Hosts made of network namespaces, joined by a switch that is a namespace too. The machine's network is left alone."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

_SWITCH = "switch"
_TCP_ONLY = ("UCX_TLS", "tcp,self")


class Network:
    """Each host has one link, `eth0`, to the switch's port of the host's name."""

    def __init__(self, hosts):
        self._prefix = f"sifter-{secrets.token_hex(4)}"
        self.addresses = {host: f"192.0.2.{number}" for number, host in enumerate(hosts, 1)}

    def on(self, host):
        """The start of a command line that runs there."""
        return ["ip", "netns", "exec", self._namespace(host)]

    def mpiexec(self, mpiexec, hosts, folder):
        """The start of a command line that runs on the first host, and starts a rank on each as if by rsh."""
        shell = folder / "rsh"
        shell.write_text(f'#!/bin/sh\nhost=$1\nshift\nexec ip netns exec "{self._prefix}-$host" sh -c "$*"\n')
        shell.chmod(0o755)
        places = ["-hosts", ",".join(self.addresses[host] for host in hosts), "-n", len(hosts), "-iface", "eth0"]
        # Left to choose, UCX would find that these hosts share their memory.
        return [*self.on(hosts[0]), mpiexec, "-launcher", "rsh", "-launcher-exec", shell, *places, "-genv", *_TCP_ONLY]

    def cut(self, *hosts):
        """The switch drops their packets, and nobody is told: the links stay up."""
        self._set_ports(hosts, "disabled")

    def restore(self, *hosts):
        self._set_ports(hosts, "forwarding")

    def received_bytes(self, host):
        (link,) = json.loads(self._run(host, "ip -json -statistics link show dev eth0"))
        return link["stats64"]["rx"]["bytes"]

    def build(self, namespaces):
        for host in (_SWITCH, *self.addresses):
            subprocess.run(["ip", "netns", "add", self._namespace(host)], check=True)
            namespaces.callback(subprocess.run, ["ip", "netns", "delete", self._namespace(host)], check=True)
        self._run(_SWITCH, "ip link add name fabric up type bridge")
        for host, address in self.addresses.items():
            peer = f"name eth0 netns {self._namespace(host)}"
            self._run(_SWITCH, f"ip link add name {host} up master fabric type veth peer {peer}")
            for command in (f"address add {address}/24 dev eth0", "link set dev eth0 up", "link set dev lo up"):
                self._run(host, f"ip {command}")
            # Where the kernel can, TCP tries again every second. Backing off, it would double the length of a cut.
            self._run(host, "sysctl --ignore net.ipv4.tcp_rto_max_ms=1000 net.ipv4.tcp_retries2=200")

    def _namespace(self, host):
        return f"{self._prefix}-{self.addresses.get(host, host)}"

    def _set_ports(self, hosts, state):
        for host in hosts:
            self._run(_SWITCH, f"bridge link set dev {host} state {state}")

    def _run(self, host, command):
        return subprocess.run([*self.on(host), *command.split()], check=True, stdout=subprocess.PIPE).stdout


@contextmanager
def network_of(hosts):
    network = Network(hosts)
    with ExitStack() as namespaces:
        network.build(namespaces)
        yield network
