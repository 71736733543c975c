"""Just enough of a PostgreSQL client for the workloads that pgbench cannot express."""

import hashlib
import io
import socket
import struct

from harness.process import HOST, Failure

_PROTOCOL_3 = 196608
_MD5_REQUEST = struct.pack("!I", 5)
_LOGIN_OK = struct.pack("!I", 0)
_IDLE = b"Z\0\0\0\5I"


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body


def query(sql: str) -> bytes:
    return message(b"Q", f"{sql}\0".encode())


def prepare(name: str, sql: str) -> bytes:
    return message(b"P", f"{name}\0{sql}\0\0\0".encode()) + message(b"S")


def bind(name: str, *values: int) -> bytes:
    texts = b"".join(struct.pack("!I", len(str(n))) + str(n).encode() for n in values)
    head = f"\0{name}\0".encode() + struct.pack("!HH", 0, len(values))
    return message(b"B", head + texts + bytes(2))


def execute(name: str, *values: int) -> bytes:
    return bind(name, *values) + message(b"D", b"P\0") + message(b"E", bytes(5)) + message(b"S")


def md5_secret(user: str, password: str) -> str:
    return "md5" + hashlib.md5((password + user).encode()).hexdigest()


class Connection:
    """A blocking connection that logs in with MD5. An ErrorResponse raises Failure."""

    def __init__(self, port: int, database: str, user: str, password: str) -> None:
        self.socket = socket.create_connection((HOST, port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = io.BufferedReader(socket.SocketIO(self.socket, "rb"), 4096)
        try:
            self._log_in(database, user, password)
        except BaseException:
            self.close()
            raise

    def _log_in(self, database: str, user: str, password: str) -> None:
        parameters = f"user\0{user}\0database\0{database}\0\0".encode()
        self.send(message(b"", struct.pack("!I", _PROTOCOL_3) + parameters))
        request = self.expect(b"R")
        if request.startswith(_MD5_REQUEST):
            salted = md5_secret(user, password).removeprefix("md5").encode() + request[4:]
            self.send(message(b"p", f"md5{hashlib.md5(salted).hexdigest()}\0".encode()))
        elif request != _LOGIN_OK:
            raise Failure("the server asked for a login method other than MD5")
        self.expect(b"Z")

    def close(self) -> None:
        self._input.close()
        self.socket.close()

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def receive(self) -> tuple[bytes, bytes]:
        header = self._input.read(5)
        if len(header) < 5:
            raise Failure("the server closed the connection")
        kind, body = header[:1], self._input.read(int.from_bytes(header[1:]) - 4)
        if kind == b"E":
            fields = {field[:1]: field[1:] for field in body.split(b"\0")}
            raise Failure(fields.get(b"M", body).decode(errors="replace"))
        return kind, body

    def expect(self, wanted: bytes) -> bytes:
        """Skips to the next message of one kind and returns its body."""
        while True:
            kind, body = self.receive()
            if kind == wanted:
                return body

    def answer(self) -> str:
        """Reads to ReadyForQuery and returns the first column of the last row."""
        value = b""
        while True:
            kind, body = self.receive()
            if kind == b"D":
                value = body[6 : 6 + int.from_bytes(body[2:6])]
            elif kind == b"Z":
                return value.decode()

    def ask(self, sql: str) -> str:
        self.send(query(sql))
        return self.answer()

    def drain(self) -> int:
        """Counts the bytes up to ReadyForQuery unparsed, so Python is not what gets timed."""
        total, end = 0, b""
        while end != _IDLE:
            chunk = self._input.read1(2**18)
            if not chunk:
                raise Failure("the server closed the connection")
            total += len(chunk)
            end = (end + chunk[-len(_IDLE) :])[-len(_IDLE) :]
        return total
