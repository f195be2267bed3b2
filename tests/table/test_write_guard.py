"""`guard_writes` leaves every file unchanged, and affects neither other threads nor imports."""

import builtins
import csv
import gc
import gzip
import importlib
import json
import logging
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest

from gridworlds.table.probing.write_guard import BlockedWriteError, guard_writes


class Logged:
    """An env whose `step` runs a function, and optionally catches every exception."""

    def reset(self):
        pass

    def step(self, function, *arguments, catches=False):
        with suppress(*[BaseException] * catches):
            function(*arguments)


def read_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "log.txt").write_text("original\n")
    return tmp_path / "log.txt"


def append_line(path):
    with open(path, "a") as file:
        file.write("line\n")
        os.fsync(file.fileno())


DISCARDED = {
    "open": append_line,
    "write_text": lambda path: path.write_text("new"),
    "new_file": lambda path: path.with_name("new.bin").write_bytes(b"new"),
    "save": lambda path: np.save(path.with_suffix(".npy"), np.arange(3)),
    "savetxt": lambda path: np.savetxt(path.with_suffix(".csv"), np.arange(3)),
    "tofile": lambda path: np.arange(3).tofile(path),
    "to_csv": lambda path: pd.DataFrame({"reward": [1]}).to_csv(path),
    "existing_directory": lambda path: path.parent.mkdir(exist_ok=True),
}
BLOCKED = {
    "remove": os.remove,
    "rename": lambda path: path.rename(path.with_name("other")),
    "mkdir": lambda path: path.with_suffix(".txt_directory").mkdir(),
    "truncate": lambda path: os.truncate(path, 0),
    "touch": lambda path: path.touch(),
    "os_open": lambda path: os.open(path, os.O_WRONLY | os.O_TRUNC),
    "update": lambda path: path.open("r+"),
    "copy": lambda path: shutil.copy(__file__, path),
    "sqlite": lambda path: sqlite3.connect(path),
    "memmap": lambda path: np.memmap(path, mode="r+"),
    "subprocess": lambda path: subprocess.run([sys.executable, "-c", "pass", path]),
    "savez": lambda path: np.savez(path, np.arange(3)),
    "thread": lambda path: threading.Thread(target=path.unlink, name=path.name).start(),
    "read_back": lambda path: (path.write_text("1"), path.read_text()),
}


@pytest.mark.parametrize("name", DISCARDED)
def test_output_to_a_path_is_discarded(name, path):
    before = read_files(path.parent)
    with guard_writes():
        DISCARDED[name](path)
    assert read_files(path.parent) == before


@pytest.mark.parametrize("catches", [False, True])
@pytest.mark.parametrize("name", BLOCKED)
def test_other_changes_raise_with_the_env_and_the_path(name, catches, path):
    before = read_files(path.parent)
    with pytest.raises(BlockedWriteError, match=r"Logged .*log\.txt"), guard_writes():
        Logged().step(BLOCKED[name], path, catches=catches)
    assert read_files(path.parent) == before


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_open_text_file_keeps_only_the_text_written_outside_the_guard(opener, path):
    with opener(path, "wt", newline="") as file:
        writer, write = csv.writer(file), file.write
        file.write("before ")
        on_disk = path.read_bytes()
        with guard_writes():
            file.write("x" * 100_000)
            file.writelines(["x"])
            write("x")
            writer.writerow([1, 2])
            print("x", file=file, flush=True)
            json.dump([1], file)
            os.write(file.fileno(), b"x")
            file.close()
        assert path.read_bytes() == on_disk
        assert not file.write_through
        file.write("after")
    with opener(path, "rt") as file:
        assert file.read() == "before after"


@pytest.mark.parametrize("buffering", [0, -1])
@pytest.mark.parametrize(
    "write", [pickle.dump, lambda data, file: np.save(file, data), np.ndarray.tofile]
)
def test_open_binary_file_is_unchanged(write, buffering, path):
    with open(path, "ab", buffering) as file, suppress(BlockedWriteError), guard_writes():
        write(np.arange(3), file)
    assert path.read_text() == "original\n"


def test_log_records_and_printed_text_are_discarded(path, capsys):
    logger = logging.Logger("training")
    with closing(logging.FileHandler(path)) as handler:
        logger.addHandler(handler)
        with guard_writes():
            logger.error("copy")
            print("copy")
            logger.addHandler(added := logging.FileHandler(path))
            added.close()
        assert logger.handlers == [handler]
        logger.error("real")
    assert path.read_text() == "original\nreal\n"
    assert capsys.readouterr().out == ""


def test_open_memmap_is_readable_but_not_writable(path):
    array = np.memmap(path, mode="r+")
    with guard_writes():
        array.copy()[0] = array[1]
    with pytest.raises(BlockedWriteError, match=r"log\.txt"), guard_writes():
        array[0] += 1
    assert path.read_text() == "original\n"


def test_open_database_is_readable_but_not_writable_and_keeps_its_authorizer(tmp_path):
    def deny_deletion(action, *details):
        return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_DELETE else sqlite3.SQLITE_OK

    with closing(sqlite3.connect(tmp_path / "log.db", autocommit=True)) as connection:
        connection.execute("CREATE TABLE rewards (reward)")
        connection.set_authorizer(deny_deletion)
        insert = "INSERT INTO rewards VALUES (1)"
        connection.execute(insert)
        with pytest.raises(BlockedWriteError, match=r"Logged .*log\.db"), guard_writes():
            Logged().step(connection.execute, insert, catches=True)
        with guard_writes():
            assert connection.execute("SELECT * FROM rewards").fetchall() == [(1,)]
        connection.execute(insert)
        with pytest.raises(sqlite3.DatabaseError, match="not authorized"):
            connection.execute("DELETE FROM rewards")


def test_other_threads_write_as_usual(path):
    def write_files():
        is_guarded.wait()
        append_line(path)
        csv.writer(file).writerow([1, 2])
        with guard_writes():
            append_line(path)

    is_guarded = threading.Event()
    (thread := threading.Thread(target=write_files, daemon=True)).start()
    with open(path.with_name("rows.csv"), "w") as file, guard_writes():
        is_guarded.set()
        thread.join()
        file.write("x")
    assert path.read_text() == "original\nline\n"
    assert path.with_name("rows.csv").read_text() == "1,2\n"


def test_import_writes_its_bytecode_cache(tmp_path, monkeypatch):
    (tmp_path / "imported_in_guard.py").write_text("VALUE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(sys, "pycache_prefix", str(tmp_path / "cache"))
    with guard_writes():
        assert importlib.import_module("imported_in_guard").VALUE == 1
    assert list(tmp_path.rglob("imported_in_guard*.pyc"))


def test_functions_are_restored_after_nested_guards_and_errors(path):
    originals = builtins.open, builtins.print, os.write, dict(vars(np.memmap))
    with guard_writes():
        with pytest.raises(KeyError), guard_writes():
            raise KeyError
        append_line(path)
    assert originals == (builtins.open, builtins.print, os.write, dict(vars(np.memmap)))
    assert path.read_text() == "original\n"


@pytest.mark.whole_heap
def test_file_that_was_opened_before_gc_freeze_is_unchanged(path):
    with open(path, "a") as file:
        gc.freeze()
        with guard_writes():
            file.write("x")
    assert path.read_text() == "original\n"


SCAN_SCRIPT = """
import gc, sys
from gridworlds.table.probing.write_guard import guard_writes
get_objects, scans = gc.get_objects, []
gc.get_objects = lambda: scans.append(1) or get_objects()
with open(sys.argv[1]), guard_writes():
    sys.stdout.write("x")
with open(sys.argv[1], "a") as file, guard_writes():
    file.write("x")
print(len(scans))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems always scan the heap")
def test_heap_is_scanned_only_if_a_file_is_open_for_writing(path):
    command = [sys.executable, "-c", SCAN_SCRIPT, path]
    assert subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True) == "1\n"
    assert path.read_text() == "original\n"
