-- Format 2, for ledger-v1.yaml. Every later berth must read it: leave this file as it is.
-- It has checksums, a job's outcome, and a past job that never left the queue.
PRAGMA application_id = 1651668072;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE commits (durable INTEGER NOT NULL);
INSERT INTO "commits" VALUES(7);
CREATE TABLE drains (cpus TEXT NOT NULL, nodes TEXT NOT NULL, devices TEXT NOT NULL, checksum INTEGER);
INSERT INTO "drains" VALUES('16-19','2','[]',-8603662454340972259);
CREATE TABLE grants ( id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, uid INTEGER NOT NULL, created INTEGER NOT NULL, request TEXT NOT NULL, answer TEXT NOT NULL, token TEXT NOT NULL UNIQUE, command TEXT, boot TEXT, processes TEXT, keeper TEXT, holder TEXT, parent TEXT, joined TEXT, adopted INTEGER, released INTEGER, outcome TEXT, checksum INTEGER);
INSERT INTO "grants" VALUES(1,'default/du',1000,1767225600,'{"cpus": "2", "mem": 1140850688, "hugepages": {"1Gi": 1}, "policy": {"cpu": "best-effort", "memory": "best-effort", "hugepages": "best-effort"}, "containers": [{"name": "du", "cpus": 2, "init": false}, {"name": "log", "cpus": 0, "init": false}]}','{"status": "placed", "name": "default/du", "host": "fixture", "optimal": true, "cpus": "0-1", "held": "0-1", "home": [0], "memory": {"0": 1140850688}, "hugepages": {"1Gi": {"0": 1}}, "devices": [], "mem_nodes": [0], "mem_mode": "bind", "containers": [{"name": "du", "task": 0, "cpus": "0-1", "mems": "0"}, {"name": "log", "task": 0, "cpus": "", "mems": "0"}], "enforcement": "nri", "pod": "5b1c8a52-0000-4000-8000-000000000001", "notes": []}','0000000000000001',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,-5969037526536948257);
INSERT INTO "grants" VALUES(2,'timed',1000,1767225600,'{"cpu-list": "8-9", "devices": {"vf": 1}, "policy": {"cpu": "best-effort", "memory": "best-effort", "vf": "best-effort"}, "time": "3600.000s"}','{"status": "placed", "name": "timed", "host": "fixture", "optimal": true, "cpus": "8-9", "held": "8-9", "home": [1], "memory": {}, "hugepages": {}, "devices": [{"name": "eth0v0", "kind": "vf", "pci": null, "numa": [0], "distance": 12, "local": false}], "expires": 4102444800, "notes": ["vf eth0v0 is remote, distance 12"]}','0000000000000002',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,7411097704766700142);
INSERT INTO "grants" VALUES(3,'slurm-7',1000,1767225600,'{"cores": "1", "devices": {"gpu": 1}, "policy": {"cpu": "best-effort", "memory": "best-effort", "gpu": "local-first"}}','{"status": "placed", "name": "slurm-7", "host": "fixture", "optimal": true, "cpus": "10-11", "held": "10-11", "home": [1], "memory": {}, "hugepages": {}, "devices": [{"name": "gpu0", "kind": "gpu", "pci": null, "numa": [1], "distance": 10, "local": true}], "enforcement": "slurm", "notes": []}','0000000000000003',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,-3431093010727486671);
CREATE TABLE history ( id INTEGER PRIMARY KEY, token TEXT NOT NULL UNIQUE, uid INTEGER NOT NULL, started INTEGER NOT NULL, ended INTEGER NOT NULL, answer TEXT NOT NULL, command TEXT, exit_status INTEGER, peak_memory INTEGER, outcome TEXT);
INSERT INTO "history" VALUES(1,'0000000000000004',1000,1767225600,1767225690,'{"status": "placed", "name": "past", "host": "fixture", "optimal": true, "cpus": "2-3", "held": "2-3", "home": [0], "memory": {"0": 1073741824}, "hugepages": {}, "devices": [], "mem_nodes": [0], "mem_mode": "bind", "enforcement": "cgroup", "cgroup": "/sys/fs/cgroup/berth.slice/past", "isolated": true, "device_filter": true, "caveats": ["2 interrupts cannot be moved"], "notes": []}','./app ''an argument''',137,1048576,'out-of-memory');
INSERT INTO "history" VALUES(2,'0000000000000005',1000,1767225600,1767225700,'{"status": "waiting", "name": "late", "reason": "8 cores are asked for"}','./big',NULL,NULL,'lost');
CREATE TABLE machine (live INTEGER NOT NULL, name TEXT NOT NULL, machine_id TEXT, boot TEXT);
INSERT INTO "machine" VALUES(0,'fixture','',NULL);
CREATE TABLE waiters ( id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, uid INTEGER NOT NULL, created INTEGER NOT NULL, request TEXT NOT NULL, command TEXT, token TEXT NOT NULL, cpus TEXT NOT NULL, prefer_until INTEGER NOT NULL, give_up_at INTEGER NOT NULL, boot TEXT, holder TEXT, reason TEXT, claim TEXT, free_by INTEGER, capped INTEGER, looked_at INTEGER, parent TEXT);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('grants',4);
INSERT INTO "sqlite_sequence" VALUES('waiters',1);
COMMIT;
