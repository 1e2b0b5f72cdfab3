"""databricks_server.py PORT FOLDER CERTIFICATE KEY: a SQL warehouse and its query history.

The adapter speaks TLS to it. Tests speak plain HTTP to the same port: they run a statement with
POST /sql, and script a fault with POST /faults.
"""

import json
import re
import socket
import ssl
import sys
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlparse

import pyarrow as pa
from databricks.sql.thrift_api.TCLIService import TCLIService
from databricks.sql.thrift_api.TCLIService import ttypes as t
from thrift.protocol.TBinaryProtocol import TBinaryProtocolAccelerated as Protocol
from thrift.transport.TTransport import TMemoryBuffer

import databricks_statements
from databricks_catalog import Catalog, Session
from databricks_sail import Refusal, Sail, type_name

OK = t.TStatus(t.TStatusCode.SUCCESS_STATUS)
STATES = {
    "RUNNING": t.TOperationState.RUNNING_STATE,
    "FINISHED": t.TOperationState.FINISHED_STATE,
    "FAILED": t.TOperationState.ERROR_STATE,
    "CANCELED": t.TOperationState.CANCELED_STATE,
}
SECONDS_BEFORE_A_REPLY = 0.3

catalog = Catalog(Sail(Path(sys.argv[2])))
one_at_a_time = threading.RLock()
faults: list[dict[str, Any]] = []
sessions: dict[bytes, Session] = {}
statements: dict[str, "Statement"] = {}


def run(sql: str, session: Session) -> Any:
    with one_at_a_time:
        return databricks_statements.run(databricks_statements.Context(catalog, session), sql)


def fault_of(sql: str) -> dict[str, Any]:
    with one_at_a_time:
        for fault in faults:
            if re.search(fault["pattern"], sql, re.DOTALL):
                fault["skip"] -= 1
                return faults.pop(faults.index(fault)) if fault["skip"] < 0 else {}
    return {}


class Statement:
    """It goes on when its client has died."""

    def __init__(self, sql: str, session: Session) -> None:
        self.id, self.sql, self.started = uuid.uuid4(), sql, int(time.time() * 1000)
        self.status, self.error, self.rows = "RUNNING", "", databricks_statements.NOTHING
        self.cancelled = threading.Event()
        self.thread = threading.Thread(target=self.run, args=[session], daemon=True)
        statements[str(self.id)] = self
        self.thread.start()

    def run(self, session: Session) -> None:
        try:
            fault = fault_of(self.sql)
            if "reason" in fault:
                raise Refusal(fault["reason"], fault["message"])
            if self.cancelled.wait(fault.get("seconds", 0)):
                self.status = "CANCELED"
                return
            self.rows, self.status = run(self.sql, session), "FINISHED"
        except Exception as error:
            self.error, self.status = (
                str(error) if isinstance(error, Refusal) else repr(error),
                "FAILED",
            )
            print(self.error, "in", self.sql, flush=True)

    def state(self) -> Any:
        self.thread.join(SECONDS_BEFORE_A_REPLY)
        return t.TGetOperationStatusResp(OK, STATES[self.status], displayMessage=self.error or None)

    def shape(self) -> Any:
        columns = [column_of(at, field) for at, field in enumerate(self.rows.schema)]
        return t.TGetResultSetMetadataResp(
            OK,
            t.TTableSchema(columns),
            resultFormat=t.TSparkRowSetType.ARROW_BASED_SET,
            lz4Compressed=False,
            arrowSchema=self.rows.schema.serialize().to_pybytes(),
        )

    def fetch(self) -> Any:
        batches, self.rows = self.rows.to_batches(), self.rows.schema.empty_table()
        sent = [t.TSparkArrowBatch(it.serialize().to_pybytes(), len(it)) for it in batches]
        shape = self.shape()
        return t.TFetchResultsResp(OK, False, t.TRowSet(0, [], arrowBatches=sent), shape)


def column_of(at: int, field: Any) -> Any:
    """Thrift has one type for both kinds of timestamp."""
    name = re.split("[(<_]", type_name(field.type))[0].upper()
    sizes = ("precision", "scale") if name == "DECIMAL" else ()
    qualifiers = {size: t.TTypeQualifierValue(getattr(field.type, size)) for size in sizes}
    kind = getattr(t.TTypeId, f"{name}_TYPE", t.TTypeId.STRING_TYPE)
    entry = t.TPrimitiveTypeEntry(kind, t.TTypeQualifiers(qualifiers))
    return t.TColumnDesc(field.name, t.TTypeDesc([t.TTypeEntry(entry)]), at)


def statement_of(request: Any) -> Statement:
    return statements[str(uuid.UUID(bytes=request.operationHandle.operationId.guid))]


class Thrift:
    def OpenSession(self, request: Any) -> Any:
        name = uuid.uuid4().bytes
        sessions[name] = Session((request.initialNamespace.schemaName or "default").lower())
        version = t.TProtocolVersion.SPARK_CLI_SERVICE_PROTOCOL_V7
        handle = t.TSessionHandle(t.THandleIdentifier(name, name))
        return t.TOpenSessionResp(OK, version, handle, canUseMultipleCatalogs=True)

    def CloseSession(self, request: Any) -> Any:
        sessions.pop(request.sessionHandle.sessionId.guid, None)
        return t.TCloseSessionResp(OK)

    def ExecuteStatement(self, request: Any) -> Any:
        statement = Statement(request.statement, sessions[request.sessionHandle.sessionId.guid])
        name = t.THandleIdentifier(statement.id.bytes, statement.id.bytes)
        results = t.TSparkDirectResults(statement.state())
        if results.operationStatus.operationState == STATES["FINISHED"]:
            results.resultSetMetadata, results.resultSet = statement.shape(), statement.fetch()
            results.closeOperation = t.TCloseOperationResp(OK)
        handle = t.TOperationHandle(name, t.TOperationType.EXECUTE_STATEMENT, True)
        return t.TExecuteStatementResp(OK, handle, results)

    def GetOperationStatus(self, request: Any) -> Any:
        return statement_of(request).state()

    def GetResultSetMetadata(self, request: Any) -> Any:
        return statement_of(request).shape()

    def FetchResults(self, request: Any) -> Any:
        return statement_of(request).fetch()

    def CancelOperation(self, request: Any) -> Any:
        statement_of(request).cancelled.set()
        return t.TCancelOperationResp(OK)

    def CloseOperation(self, _: Any) -> Any:
        return t.TCloseOperationResp(OK)


def history(query: dict[str, list[str]]) -> dict[str, Any]:
    """Newest first. A page's token is the count of the older statements."""
    everything = [*statements.values()]
    end = int(query.get("page_token", [str(len(everything))])[0])
    start = max(0, end - int(query["max_results"][0]))
    page = [
        {
            "query_id": str(it.id),
            "query_text": it.sql[:200],
            "query_start_time_ms": it.started,
            "status": it.status,
            "user_id": 1,
        }
        for it in reversed(everything[start:end])
    ]
    return {"res": page, "has_next_page": start > 0, "next_page_token": str(start)}


def as_text(value: Any) -> str | None:
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def for_a_test(path: str, request: dict[str, Any]) -> dict[str, Any]:
    if path == "/faults":
        faults.extend([request] if request else [])
        return {"waiting": [fault["pattern"] for fault in faults]}
    try:
        columns = run(request["sql"], Session()).columns
    except (Refusal, pa.ArrowException) as error:
        return {"error": str(error)}
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return {"rows": [[as_text(value) for value in row] for row in rows]}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self) -> None:
        if self.request.recv(1, socket.MSG_PEEK) == b"\x16":
            self.request = tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def reply(self, status: int, body: Any) -> None:
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def do_GET(self) -> None:
        url = urlparse(self.path)
        if url.path != "/api/2.0/sql/history/queries":
            self.reply(200 if url.path == "/.well-known/databricks-config" else 404, {})
        elif self.headers["Authorization"].endswith("unlisted"):
            self.reply(403, {"error_code": "PERMISSION_DENIED", "message": "It lacks the scope."})
        else:
            self.reply(200, history(parse_qs(url.query)))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.path in ("/sql", "/faults"):
            self.reply(200, for_a_test(self.path, json.loads(body)))
        elif found := re.fullmatch("/api/2.0/sql/statements/(.*)/cancel", self.path):
            statements[found[1]].cancelled.set()
            self.reply(200, {})
        else:
            reply = TMemoryBuffer()
            TCLIService.Processor(Thrift()).process(Protocol(TMemoryBuffer(body)), Protocol(reply))
            self.reply(200, reply.getvalue())

    def log_message(self, *_: Any) -> None:
        pass


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[3], sys.argv[4])
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
