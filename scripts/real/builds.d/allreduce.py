"""Sums a tensor over two Horovod processes on loopback. `horovodrun` would listen on every interface."""

import os
import subprocess
import sys
import threading

from horovod.runner.common.util.hosts import get_host_assignments, parse_hosts
from horovod.runner.gloo_run import create_slot_env_vars
from horovod.runner.http.http_server import RendezvousHandler, RendezvousHTTPServer

RANK = """
import horovod.torch as hvd, torch
hvd.init()
total = hvd.allreduce(torch.tensor([1.0, 10.0]) * (hvd.rank() + 1), op=hvd.Sum)
assert (hvd.size(), total.tolist()) == (2, [3.0, 30.0]), total
"""


def main() -> None:
    slots = get_host_assignments(parse_hosts("localhost:2"), 2)
    server = RendezvousHTTPServer(("127.0.0.1", 0), RendezvousHandler, 0)
    server.init(slots)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    shared = {
        "HOROVOD_CONTROLLER": "gloo",
        "HOROVOD_CPU_OPERATIONS": "gloo",
        "HOROVOD_GLOO_IFACE": "lo",
        "HOROVOD_GLOO_RENDEZVOUS_ADDR": "127.0.0.1",
        "HOROVOD_GLOO_RENDEZVOUS_PORT": str(server.server_address[1]),
    }
    command = [sys.executable, "-I", "-c", RANK]
    ranks = [subprocess.Popen(command, env=os.environ | shared | create_slot_env_vars(slot)) for slot in slots]
    if any([rank.wait(timeout=120) for rank in ranks]):
        sys.exit("error: a rank failed")
    print("ok: allreduce")


if __name__ == "__main__":
    main()
