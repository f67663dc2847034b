"""A real PostgreSQL and a real Chroma server, on loopback and in a folder of their own."""

import os
import shutil
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import psycopg
from helpers import answers, eventually, free_port, missing


class Postgres:
    def __init__(self):
        found = shutil.which("initdb") or max(
            Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
        )
        if not found:
            missing("needs PostgreSQL: install its server, such as Debian's package postgresql")
        self._programs, self._numbers = Path(found).parent, count()
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="everthread-postgres-")), free_port()
        # It refuses to run as root.
        self._user = "postgres" if os.name == "posix" and os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=tests", "--encoding=UTF8")
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "--options", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self._url(database), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        self.execute(f"CREATE DATABASE {(name := f'home{next(self._numbers)}')}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://tests:hunter2@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata", self.folder, *arguments]
        subprocess.run(
            command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )


class Chroma:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        program = Path(sys.executable).with_name("chroma")
        place = ["--path", self.folder, "--host", "127.0.0.1", "--port", str(self.port)]
        self._process = subprocess.Popen([program, "run", *place], stdout=subprocess.DEVNULL)
        eventually(lambda: answers(f"{self.url}/api/v2/heartbeat"), 120)

    def stop(self):
        self._process.kill()
        self._process.wait()
