"""A Postgres of examples/postgres on real pods, and a client that writes to it."""

import base64
import re
from contextlib import contextmanager

from testbed.conda_images import POSTGRES
from tests.support.objects import manifest
from tests.support.packs import ROOT
from tests.support.waiting import eventually

PACKS = ROOT / "examples/postgres/packs"
OLD, NEW = POSTGRES.names
_API = "postgres.example.com/v1"
# psql prints a row only once it is committed. A sequence could give a lost row's key to a later one.
_WRITE = r"""
trap exit TERM
while true; do
  echo 'INSERT INTO writes VALUES (gen_random_uuid()) RETURNING id \watch 0.02' | psql -qAt &
  wait
  sleep 0.2
done
"""


def database(name, **spec):
    return manifest(_API, "Database", name, spec={"server": "db", "name": name, **spec})


class Postgres:
    def __init__(self, kube, instances):
        POSTGRES.import_into(kube.cluster)
        self.kube, self.pods = kube, [f"db-{ordinal}" for ordinal in range(instances)]

    def manifest(self, image=OLD):
        return manifest(_API, "Postgres", "db", spec={"image": image, "instances": len(self.pods)})

    def wait_until_ready(self, *steps):
        """Each step that comes first has a deadline of its own."""
        for step in steps:
            eventually(lambda step=step: step in self.steps())
        self.kube.wait_for("Postgres", "db")

    @property
    def primary(self):
        return self.kube.get("Postgres", "db")["status"]["primary"]

    def sql(self, statement, pod=None, database="postgres"):
        command = ["psql", "-qAt", "-d", database, "-c", statement]
        return self.kube.kubectl("exec", pod or self.primary, "--", *command).splitlines()

    def log_in(self, user, password):
        """Through the Service. The password goes on stdin, as a command is in the audit log."""
        script = 'PGPASSWORD=$(cat) psql -qAt -h db -U "$0" -c "SELECT current_database()"'
        command = ["exec", "-i", "db-0", "--", "sh", "-c", script, user]
        return self.kube.kubectl(*command, stdin=password, check=False).stdout.strip()

    def password(self, secret):
        return base64.b64decode(self.kube.get("Secret", secret)["data"]["password"]).decode()

    def steps(self):
        return [event["message"] for event in self.kube.events() if event["reason"] == "StepStarted"]

    def assert_one_primary(self, primary, switchovers):
        """Each promotion begins a timeline, so PostgreSQL itself counts the switchovers."""
        assert self.primary == primary
        assert [pod for pod in self.pods if self.sql("SELECT pg_is_in_recovery()", pod) == ["f"]] == [primary]
        assert int(self.sql("SELECT pg_walfile_name(pg_current_wal_lsn())")[0][:8], 16) == 1 + switchovers
        assert self.sql("SELECT count(*) FROM pg_stat_replication") == [str(len(self.pods) - 1)]

    @contextmanager
    def writing(self, user):
        """Writes through the Service, and at the end checks that every pod has all that was acknowledged."""
        self.sql(f"SET ROLE {user}; CREATE TABLE writes (id uuid)", database=user)
        password = {"secretKeyRef": {"name": f"{user}-password", "key": "password"}}
        settings = {"PGHOST": "db", "PGUSER": user, "PGCONNECT_TIMEOUT": "5"}
        env = [{"name": name, "value": value} for name, value in settings.items()]
        env.append({"name": "PGPASSWORD", "valueFrom": password})
        container = {"name": "psql", "image": OLD, "command": ["sh", "-c", _WRITE], "env": env}
        self.kube.create(manifest("v1", "Pod", "writer", spec={"containers": [container]}))
        try:
            self.wait_for_a_write()
            yield
            self.wait_for_a_write()
            acknowledged = self._acknowledged()
        finally:
            self.kube.delete("Pod", "writer")
        print(f"{len(acknowledged)} writes were acknowledged")
        for pod in self.pods:
            eventually(lambda pod=pod: acknowledged <= set(self.sql("SELECT id FROM writes", pod, user)))

    def wait_for_a_write(self):
        before = self._acknowledged()
        eventually(lambda: self._acknowledged() > before)

    def _acknowledged(self):
        log = self.kube.request("GET", self.kube.path("Pod", "writer") + "/log").text
        return set(re.findall(r"^[0-9a-f-]{36}$", log, re.MULTILINE))
