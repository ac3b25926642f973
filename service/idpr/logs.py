"""One line for each event: JSON for a collector, plain for a terminal."""

import logging
import sys
import traceback

import msgspec


class Lines(logging.Formatter):
    """An exception is shown by its type and frames only, as its message may quote a question."""

    def __init__(self, structured: bool) -> None:
        super().__init__()
        self._structured = structured

    def format(self, record: logging.LogRecord) -> str:
        message, fields = record.getMessage(), getattr(record, "fields", {})
        if record.exc_info and record.exc_info[0]:
            frames = "".join(traceback.format_tb(record.exc_info[2]))
            fields = {**fields, "exception": f"{record.exc_info[0].__name__}\n{frames}"}
        if not self._structured:
            return " ".join([message, *(f"{name}={value}" for name, value in fields.items())])
        line = {"time": round(record.created, 3), "level": record.levelname, "message": message}
        return msgspec.json.encode(line | fields).decode()


class _Stderr(logging.StreamHandler):  # type: ignore[type-arg]
    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr  # a progress bar swaps it, to keep lines above itself
        super().emit(record)


def log_to_stderr(structured: bool, level: int = logging.INFO) -> None:
    # No line shows its source, thread or process; the logging HOWTO gives these switches.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    handler = _Stderr()
    handler.setFormatter(Lines(structured))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("idpr").setLevel(level)
