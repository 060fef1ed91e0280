"""Run in an empty network namespace, where it gives the loopback some public addresses."""

import asyncio
import fcntl
import json
import socket
import struct

from agentrun.network.client.outbound import Outbound
from agentrun.network.proxy.egress import ConnectionDenied, Egress
from agentrun.network.rules import NetworkPolicy

SIOCSIFADDR = 0x8916
OWN, PUBLIC, PRIVATE = "11.0.0.1", "11.0.0.2", "127.0.0.1"


async def main():
    async def resolve(host):
        if host == "rebinding.test":
            rebinding.append(host)
            return [PUBLIC if len(rebinding) == 1 else PRIVATE]
        names = {"public.test": [PUBLIC], "mixed.test": [PRIVATE, PUBLIC], "own.test": [OWN]}
        return names.get(host, [host])

    async def outcome(host):
        try:
            route = await egress.open(host, server.getsockname()[1])
        except ConnectionDenied as refusal:
            return refusal.reason
        with route.sock:
            peer = route.sock.getpeername()[0]
        return "reached the public address" if peer == PUBLIC else f"reached {peer}"

    rebinding = []
    server = socket.create_server(("", 0))
    # The loopback answers for the whole network of an address that it is given.
    address = struct.pack("H2x4s", socket.AF_INET, socket.inet_aton(OWN))
    fcntl.ioctl(server, SIOCSIFADDR, struct.pack("16s24s", b"lo:1", address))
    egress = Egress(NetworkPolicy.of("full", []), Outbound({}, resolver=resolve), lambda _: None)
    return {
        "public": await outcome("public.test"),
        "by address": await outcome(PUBLIC),
        "mixed": await outcome("mixed.test"),
        "rebinding": await outcome("rebinding.test"),
        "rebinding, again": await outcome("rebinding.test"),
        "this machine": await outcome("own.test"),
        "look-ups of the rebinding name": len(rebinding),
    }


if __name__ == "__main__":
    with open("/proc/net/route") as routes:
        assert len(routes.readlines()) == 1, "this network leads somewhere"
    print(json.dumps(asyncio.run(main())))
