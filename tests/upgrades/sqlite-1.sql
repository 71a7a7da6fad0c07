BEGIN TRANSACTION;
CREATE TABLE tickonce_commits (
    id        INTEGER PRIMARY KEY,
    namespace TEXT NOT NULL,
    op        TEXT NOT NULL,
    at        INTEGER NOT NULL,
    hints     TEXT,
    refused   TEXT NOT NULL
);
INSERT INTO "tickonce_commits" VALUES(1,'default','51e15564e80b3452',1798876462021,NULL,'[]');
INSERT INTO "tickonce_commits" VALUES(2,'default','2a8d5624da061aaa',1798876462023,NULL,'[]');
INSERT INTO "tickonce_commits" VALUES(3,'default','10cbbefd2b29ebec',1798876462023,NULL,'[]');
INSERT INTO "tickonce_commits" VALUES(4,'default','b4f7d5cf7ed3264c',1798876462028,'{"tickonce:cleanup":1798876522025}','[]');
INSERT INTO "tickonce_commits" VALUES(5,'default','70991a509fdb9e6e',1798876462030,'{"report\tmanual":1798876462030}','[]');
INSERT INTO "tickonce_commits" VALUES(6,'default','4eceaf74dd781358',1798876462032,NULL,'[]');
INSERT INTO "tickonce_commits" VALUES(7,'default','1a45f41458ce035c',1798876462040,'{"mail":1798761600000}','[]');
INSERT INTO "tickonce_commits" VALUES(8,'default','8d7b9e8231c4cff3',1798876462050,NULL,'[]');
INSERT INTO "tickonce_commits" VALUES(9,'default','6d46bfc99758535a',1798876462055,NULL,'[["report",""]]');
INSERT INTO "tickonce_commits" VALUES(10,'default','e4e614fdf5601835',1798876462057,NULL,'[]');
INSERT INTO "tickonce_commits" VALUES(11,'default','ceec69096e61457c',1798876462059,NULL,'[]');
INSERT INTO "tickonce_commits" VALUES(12,'default','7ae97b43dd44202d',1798876462060,NULL,'[]');
INSERT INTO "tickonce_commits" VALUES(13,'default','66a921188add6f7f',1798876462063,'{"export":1798761600000}','[]');
INSERT INTO "tickonce_commits" VALUES(14,'default','dbec743f604bd5fa',1798876462069,'{"tickonce:control":0}','[]');
INSERT INTO "tickonce_commits" VALUES(15,'default','550f6e9b490edc72',1798876462070,NULL,'[]');
INSERT INTO "tickonce_commits" VALUES(16,'default','0000000648175402561002e59c36',1798876462072,'{"tickonce:inbox":0}','[]');
CREATE TABLE tickonce_history (
    id        INTEGER PRIMARY KEY,
    namespace TEXT NOT NULL,
    job       TEXT NOT NULL,
    key       TEXT NOT NULL,
    status    TEXT NOT NULL,
    at        INTEGER NOT NULL,
    seq       INTEGER NOT NULL,
    tick      INTEGER NOT NULL,
    body      TEXT NOT NULL
);
INSERT INTO "tickonce_history" VALUES(1,'default','mail','bounced','failed',1798876462054,3485818977771473,1798761600000,'[1,"schedule","w1",1798876462054,0,"schedule","ZeroDivisionError: division by zero\n\nTraceback (most recent call last):\n  File \"app.py\", line 10, in mail\n    def mail(to:str): 1/0\n                      ~^~\nZeroDivisionError: division by zero",{"to":"ada"},null,1,null,null,null]');
INSERT INTO "tickonce_history" VALUES(2,'default','report','','succeeded',1798876462054,3485818977771474,1798876462030,'[1,"trigger","w1",1798876462041,0,"trigger",null,{},null,1,null,null,null]');
CREATE TABLE tickonce_meta(format,token);
INSERT INTO "tickonce_meta" VALUES(1,1798876462067000);
CREATE TABLE tickonce_records (
    id          INTEGER PRIMARY KEY,
    namespace   TEXT NOT NULL,
    job         TEXT NOT NULL,
    key         TEXT NOT NULL,
    version     TEXT NOT NULL,
    lane        TEXT NOT NULL,
    due_at      INTEGER NOT NULL,
    wake        INTEGER NOT NULL,  -- lease_until while it is held, otherwise due_at
    token       INTEGER NOT NULL DEFAULT 0,
    lease_until INTEGER NOT NULL DEFAULT 0,
    claimed_at  INTEGER NOT NULL DEFAULT 0,
    mark        TEXT NOT NULL DEFAULT '',
    holder      TEXT,              -- the op of the claim that holds it
    woke        INTEGER,           -- its wake time before that claim
    body        TEXT NOT NULL      -- last, so that reading another column never walks through it
);
INSERT INTO "tickonce_records" VALUES(1,'default','tickonce:manifests','w1','51e15564e80b3452','tickonce:manifests',253402300800000,253402300800000,0,0,0,'',NULL,NULL,'{"digests":{"report":"0bc6220b452d3b67","mail":"e6fe517630685889","export":"e6fe517630685889","tickonce:cleanup":"93d0823f0d449ec7"},"excluded":[]}');
INSERT INTO "tickonce_records" VALUES(2,'default','tickonce:control','','dbec743f604bd5fa','tickonce:control',0,0,0,0,0,'',NULL,NULL,'{"jobs":{"report":[{"since":1798876462068,"reason":"audit"}]}}');
INSERT INTO "tickonce_records" VALUES(3,'default','tickonce:workers','w1','550f6e9b490edc72','tickonce:workers',253402300800000,253402300800000,0,0,0,'',NULL,NULL,'{"host":"host","pid":20254,"release":"0.1.0","started_at":1798876462023,"seen_at":1798876462069,"expires_at":1798876464069,"manifest":"de7e470b9d4cabff","concurrency":100,"threads":16}');
INSERT INTO "tickonce_records" VALUES(4,'default','tickonce:jobs','report','b4f7d5cf7ed3264c','tickonce:jobs',253402300800000,253402300800000,0,0,0,'',NULL,NULL,'{"declaration":{"timetable":"daily 04:11;tz=Europe/Paris","rules":{"missed":"all","grace":60000,"backoff":10000},"tags":["billing"]},"digest":"0bc6220b452d3b67"}');
INSERT INTO "tickonce_records" VALUES(5,'default','report','','7ae97b43dd44202d','report',1798945860000,1798945860000,1798876462035000,0,0,'',NULL,1798876462030,'{"next":1798945860000,"timetable":"daily 04:11;tz=Europe/Paris","tz":"Europe/Paris","watermark":1798876462030,"state":{"cursor":7},"declared":"daily 04:11;tz=Europe/Paris","last_trigger":1798876462030}');
INSERT INTO "tickonce_records" VALUES(6,'default','tickonce:jobs','mail','b4f7d5cf7ed3264c','tickonce:jobs',253402300800000,253402300800000,0,0,0,'',NULL,NULL,'{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO "tickonce_records" VALUES(7,'default','tickonce:jobs','export','b4f7d5cf7ed3264c','tickonce:jobs',253402300800000,253402300800000,0,0,0,'',NULL,NULL,'{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO "tickonce_records" VALUES(8,'default','tickonce:jobs','tickonce:cleanup','b4f7d5cf7ed3264c','tickonce:jobs',253402300800000,253402300800000,0,0,0,'',NULL,NULL,'{"declaration":{"timetable":"every 1m;tz=UTC","rules":{},"description":"Prunes history, and forgets dead workers and long-dormant jobs.","pool":"built_in"},"digest":"93d0823f0d449ec7"}');
INSERT INTO "tickonce_records" VALUES(9,'default','tickonce:cleanup','','b4f7d5cf7ed3264c','tickonce:cleanup',1798876522025,1798876522025,0,0,0,'',NULL,NULL,'{"next":1798876522025,"timetable":"every 1m;tz=UTC","anchor":1798876462025,"declared":"every 1m;tz=UTC"}');
INSERT INTO "tickonce_records" VALUES(10,'default','mail','bounced','6d46bfc99758535a','mail	failing	spent',1798962862054,1798962862054,1798876462049000,0,0,'',NULL,1798761600000,'{"args":{"to":"ada"},"trouble":{"kind":"failing","at":1798876462054,"tick":1798761600000,"origin":"schedule","error":"ZeroDivisionError: division by zero"}}');
INSERT INTO "tickonce_records" VALUES(11,'default','mail','acme','ceec69096e61457c','mail',253402300800000,253402300800000,0,0,0,'',NULL,NULL,'{"next":1799020800000,"args":{"to":"acme"},"timetable":"cron 0 9 * * 1-5;tz=Asia/Tokyo;between=08:00-10:00","tz":"Asia/Tokyo","pauses":[{"since":1798876462059,"reason":"unpaid"}]}');
INSERT INTO "tickonce_records" VALUES(12,'default','export','big','76f605f58ae1aca6','export',1798761600000,1798876463067,1798876462067000,1798876463067,1798876462067,'{"op":"76f605f58ae1aca6","worker":"w1","rules":{"grace":60000,"backoff":10000}}','76f605f58ae1aca6',1798761600000,'{"next":1798761600000}');
INSERT INTO "tickonce_records" VALUES(13,'default','tickonce:inbox','0017988764620720000000648175402561002e59c36','0000000648175402561002e59c36','tickonce:inbox',1798876462072,1798876462072,0,0,0,'',NULL,NULL,'{"job":"mail","key":"later","plan":{"at":32472144000000,"args":{"to":"grace"}}}');
CREATE UNIQUE INDEX tickonce_records_by_key ON tickonce_records (namespace, job, key);
CREATE INDEX tickonce_records_by_wake ON tickonce_records (namespace, lane, wake);
CREATE INDEX tickonce_records_held ON tickonce_records (namespace, holder) WHERE holder IS NOT NULL;
CREATE INDEX tickonce_history_by_status ON tickonce_history (namespace, job, status, at, seq, key);
COMMIT;
