"""redshift_server.py PORT SOCKET_FOLDER: speaks for Redshift in front of a Postgres, on loopback.

The same port answers the tests over HTTP: `/sql` runs a statement, and `/faults` scripts a failure.
The users are `admin`, a superuser; `tests`, who sees policies and grants; `plain` and `analyst`,
who do not; and `unlisted`, who is `tests` with no right to the query history. Any password will do.
"""

from __future__ import annotations

import itertools
import json
import re
import socket
import socketserver
import struct
import sys
import threading
from contextlib import closing, suppress
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import psycopg2
import psycopg2.extras
import redshift_connector

from redshift_sql import Refusal, Translation, block, literal, translate

PORT, FOLDER = int(sys.argv[1]), sys.argv[2]
SSL_REQUEST = struct.pack("!i", 80877103)
FAULTS: list[dict[str, Any]] = []
# The rows of the query history that may have changed since it was last read.
UNSAVED: dict[int, dict[str, Any]] = {}
NUMBERS = itertools.count(1)
LOCK = threading.Lock()


def as_admin(database: str) -> Any:
    connection = psycopg2.connect(host=FOLDER, user="admin", dbname=database)
    connection.autocommit = True
    return connection


def save_history() -> None:
    with LOCK, closing(as_admin("dev")) as connection:
        rows = [dict(row) for row in list(UNSAVED.values())]
        psycopg2.extras.execute_values(
            connection.cursor(),
            "insert into redshift.history values %s on conflict (query_id) "
            "do update set status = excluded.status, is_open = excluded.is_open",
            [tuple(row.values()) for row in rows],
        )
        for row in rows:
            if not row["is_open"]:
                del UNSAVED[row["query_id"]]


def failing(code: str, message: str) -> str:
    first_line, _, detail = message.partition("\n")
    detail = f", detail = {literal(detail)}" if detail else ""
    return block(f"raise using errcode = '{code}', message = {literal(first_line)}{detail}")


def scripted(sql: str) -> list[str]:
    """What a test has asked to happen before this statement."""
    with LOCK:
        for fault in FAULTS:
            if re.search(fault["pattern"], sql, re.DOTALL):
                fault["skip"] -= 1
                if fault["skip"] < 0:
                    FAULTS.remove(fault)
                    if "seconds" in fault:
                        return [block(f"perform pg_sleep({fault['seconds']})")]
                    return [failing(fault["reason"], fault["message"])]
    return []


def message(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("!i", len(body) + 4) + body


def read_body(stream: Any) -> bytes:
    return stream.read(struct.unpack("!i", stream.read(4))[0] - 4)


def messages(stream: Any) -> Any:
    with suppress(OSError, struct.error):
        while kind := stream.read(1):
            yield kind, read_body(stream)


def run_aside(statements: list[str]) -> bytes:
    """Messages that run them amid the client's own, whose driver passes over their replies."""
    steps = []
    for sql in statements:
        name = b"aside%d\0" % next(NUMBERS)
        steps += [(b"P", name + sql.encode() + b"\0\0\0"), (b"B", name + name + bytes(6))]
        steps += [(b"E", name + bytes(4)), (b"C", b"S" + name)]
    return b"".join(message(*step) for step in steps)


class Session:
    def __init__(self, client: socket.socket) -> None:
        self.client, self.requests = client, client.makefile("rb")
        self.server = socket.socket(socket.AF_UNIX)
        self.server.connect(f"{FOLDER}/.s.PGSQL.5432")
        self.pid, self.in_transaction = 0, False
        self.prepared: dict[bytes, str] = {}
        # The history's rows of the transaction that is open.
        self.open_rows: list[dict[str, Any]] = []

    def log_in(self) -> None:
        start = read_body(self.requests)
        if start == SSL_REQUEST:
            self.client.sendall(b"N")
            start = read_body(self.requests)
        words = start[4:].decode().split("\0")
        given = dict(zip(words[::2], words[1::2], strict=False))
        self.login, self.is_a_tests = given["user"], given.get("application_name") == "control"
        self.user = self.login.replace("unlisted", "tests")
        kept = f"user\0{self.user}\0database\0{given['database']}\0\0"
        self.server.sendall(message(b"", start[:4] + kept.encode()))

    def translated(self, sql: str) -> Translation:
        try:
            if self.login == "unlisted" and "sys_query_history" in sql:
                raise Refusal("42501", "permission denied for relation sys_query_history")
            return translate(sql, self.in_transaction)
        except Refusal as refusal:
            print(f"refused: {refusal.args[1]}\n{sql}", flush=True)
            return Translation(failing(*refusal.args))

    def record(self, sql: str) -> None:
        number = next(NUMBERS)
        row = {
            "query_id": number,
            "username": self.user,
            "session_id": self.pid,
            "transaction_id": self.open_rows[0]["transaction_id"] if self.open_rows else number,
            "is_open": True,
            "status": "running",
            "start_time": datetime.now(timezone.utc).replace(tzinfo=None),
            "query_text": sql[:100],
        }
        self.open_rows.append(row)
        UNSAVED[number] = row
        if "sys_query_history" in sql or "svv_transactions" in sql:
            save_history()

    def end_statement(self, in_transaction: bool) -> None:
        self.in_transaction = in_transaction
        for row in self.open_rows:
            row.update(status="success", is_open=in_transaction)
        self.open_rows = self.open_rows if in_transaction else []

    def pass_requests(self) -> None:
        after: list[str] = []
        for kind, body in messages(self.requests):
            first, last = b"", b""
            if kind == b"P":
                name, sql, rest = body.split(b"\0", 2)
                self.prepared[name] = sql.decode()
                body = b"\0".join([name, self.translated(sql.decode()).sql.encode(), rest])
            elif kind == b"B":
                text = self.prepared[body.split(b"\0")[1]]
                self.record(text)
                steps = self.translated(text)
                after = steps.after
                first = run_aside(([] if self.is_a_tests else scripted(text)) + steps.before)
            elif kind == b"E":
                last = run_aside(after)
            self.server.sendall(first + message(kind, body) + last)

    def pass_replies(self) -> None:
        """A statement whose client has died runs on, as on Redshift."""
        for kind, body in messages(self.server.makefile("rb")):
            if kind == b"S" and body.startswith(b"server_version\0"):
                body = b"server_version\x008.0.2\0"
            elif kind == b"K":
                self.pid = struct.unpack("!i", body[:4])[0]
            elif kind == b"Z":
                self.end_statement(body != b"I")
            with suppress(OSError):
                self.client.sendall(message(kind, body))
        self.end_statement(False)
        with suppress(OSError):
            self.client.shutdown(socket.SHUT_RDWR)

    def serve(self) -> None:
        self.log_in()
        replies = threading.Thread(target=self.pass_replies)
        replies.start()
        try:
            self.pass_requests()
        finally:
            self.server.shutdown(socket.SHUT_WR)
            replies.join()
            self.server.close()


def run_for_a_test(sql: str, user: str) -> dict[str, Any]:
    def text(value: Any) -> str | None:
        return (
            json.dumps(value) if isinstance(value, bool) else None if value is None else str(value)
        )

    login = dict(user=user, password="dummy", database="dev", application_name="control")
    with redshift_connector.connect(host="127.0.0.1", port=PORT, ssl=False, **login) as connection:
        connection.autocommit = True
        try:
            cursor = connection.cursor().execute(sql)
        except redshift_connector.Error as error:
            return {"error": error.args[0]["M"]}
        rows = cursor.fetchall() if cursor.description else []
        return {"rows": [[text(value) for value in row] for row in rows]}


class Control(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/sql":
            reply = run_for_a_test(request["sql"], request.get("user", "tests"))
        else:
            FAULTS.extend([{"skip": 0, **request}] if request else [])
            reply = {"waiting": [fault["pattern"] for fault in FAULTS]}
        body = json.dumps(reply).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        first = request.recv(1, socket.MSG_PEEK)
        if first == b"P":
            Control(request, client_address, self)
        elif first:
            Session(request).serve()


if __name__ == "__main__":
    as_admin("postgres").cursor().execute("create database dev")
    as_admin("dev").cursor().execute(Path(__file__).with_name("redshift_catalog.sql").read_text())
    Server(("127.0.0.1", PORT), Control).serve_forever()
