"""A web server for the ImageNet files, on 127.0.0.1 to 127.0.0.HOSTS.  web_server.py HOSTS SECONDS_OF_DELAY

It prints its port. It answers from memory, so that it takes little of the cores that it shares with its clients.
"""

import asyncio
import sys

import workloads

NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"


class Connection(asyncio.Protocol):
    def __init__(self, answers: list[bytes], delay: float) -> None:
        self.answers, self.delay, self.received = answers, delay, b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.received += data
        if self.received.endswith(b"\r\n\r\n"):
            number = self.received.split()[1].strip(b"/.jpg")
            answer = self.answers[int(number) % len(self.answers)] if number.isdigit() else NOT_FOUND
            self.received = b""
            asyncio.get_running_loop().call_later(self.delay, self.transport.write, answer)


async def serve(hosts: int, delay: float) -> None:
    files = [path.read_bytes() for path, _ in workloads.originals()]
    answers = [b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(data), data) for data in files]
    loop, port = asyncio.get_running_loop(), 0
    for number in range(1, hosts + 1):
        server = await loop.create_server(lambda: Connection(answers, delay), f"127.0.0.{number}", port, backlog=1024)
        port = server.sockets[0].getsockname()[1]
    print(port, flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), float(sys.argv[2])))
