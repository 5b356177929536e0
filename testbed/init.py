"""The first process of the cluster's PID namespace. When it ends, every other one does."""

import asyncio
import contextlib
import os
import socket
import sys
import threading
import time
from pathlib import Path

from testbed import control_plane, node
from testbed.volumes import Provisioner


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with contextlib.closing(target), contextlib.suppress(OSError):
        while data := await source.read(1 << 18):
            target.write(data)
            await target.drain()


async def _relay(listener: socket.socket) -> None:
    """The listener was opened outside, so it shows the API server there and nothing else, as kind does."""

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            api_reader, api_writer = await asyncio.open_connection("127.0.0.1", control_plane.API_PORT)
            await asyncio.gather(_copy(reader, api_writer), _copy(api_reader, writer))

    server = await asyncio.start_server(connect, sock=listener)
    await server.serve_forever()


def main(home: Path, listener: socket.socket, has_node: bool) -> None:
    os.chdir(home)
    api_server = control_plane.start(home, outside_port=listener.getsockname()[1])
    threading.Thread(target=asyncio.run, args=[_relay(listener)], daemon=True).start()
    if has_node:
        node.start(home)
    else:
        Path("resolv.conf").touch()
    provisioner = Provisioner(home)
    Path("ready").touch()
    while True:
        time.sleep(0.4)
        if Path("restart-api-server").exists():
            api_server.kill()
            api_server.wait()
            api_server = control_plane.start_api_server()
            Path("restart-api-server").unlink()
        try:
            if has_node:
                provisioner.serve_waiting_claims()
        except OSError as error:
            print(error, flush=True)
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    main(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])), has_node=sys.argv[3] == "True")
