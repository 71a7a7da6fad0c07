CREATE TABLE `tickonce_format` (
  `version` int(11) NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
INSERT INTO tickonce_format VALUES (1);
CREATE TABLE `tickonce_history` (
  `namespace` varbinary(400) NOT NULL,
  `job` varbinary(255) NOT NULL,
  `status` varbinary(64) NOT NULL,
  `at` bigint(20) NOT NULL,
  `seq` bigint(20) NOT NULL,
  `key` varbinary(1200) NOT NULL,
  `tick` bigint(20) NOT NULL,
  `body` mediumtext NOT NULL,
  PRIMARY KEY (`namespace`,`job`,`status`,`at`,`seq`),
  KEY `by_status` (`namespace`,`status`,`at`,`seq`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO tickonce_history VALUES ('default','mail','failed',1798895920168,2895688381859489,'bounced',1798761600000,'[1,\"schedule\",\"w1\",1798895920168,0,\"schedule\",\"ZeroDivisionError: division by zero\\n\\nTraceback (most recent call last):\\n  File \\\"<string>\\\", line 1, in <lambda>\\nZeroDivisionError: division by zero\",{\"to\":\"ada\"},null,1,null,null,null,null,null,null]');
INSERT INTO tickonce_history VALUES ('default','report','succeeded',1798895920175,2895688381859491,'',1798895919234,'[1,\"trigger\",\"w1\",1798895920169,0,\"trigger\",null,{},null,1,null,null,null,null,null,null]');
INSERT INTO tickonce_history VALUES ('default','tickonce:audit','pause',1798895920194,2895688381859492,'report',1798895920194,'{\"by\":\"root@host\",\"detail\":\"audit\"}');
INSERT INTO tickonce_history VALUES ('default','tickonce:audit','pause',1798895920201,2895688381859493,'mail',1798895920201,'{\"by\":\"root@host\",\"key\":\"acme\",\"detail\":\"unpaid\"}');
INSERT INTO tickonce_history VALUES ('default','tickonce:audit','trigger',1798895919234,2895688381859488,'report',1798895919234,'{\"by\":\"root@host\",\"key\":\"\",\"detail\":\"report@2027-01-02T13:18:39.234Z~trigger\"}');
CREATE TABLE `tickonce_receipts` (
  `namespace` varbinary(400) NOT NULL,
  `op` varbinary(64) NOT NULL,
  `expires_at` bigint(20) NOT NULL,
  `tries` int(11) NOT NULL DEFAULT 1,
  `applied` mediumblob DEFAULT NULL,
  PRIMARY KEY (`namespace`,`op`),
  KEY `by_expiry` (`expires_at`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC;
INSERT INTO tickonce_receipts VALUES ('default','011c1309b5154253',1798896039235,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','283bcf1ac23fe0f9',1798896039240,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','284fd20f086f132a',1798896040178,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','380dfe603466cd60',1798896039189,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','3987e58d0b70e6c4',1798896039196,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','7d90206b87734458',1798896039194,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','84cc139e65c58bb2',1798896039203,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','91ebc67b04e6af14',1798896040201,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','a70b57595422a064',1798896040165,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','c3184897ba3823a3',1798896040173,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','c7dd6707928f2226',1798896040195,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','dfd8822702879309',1798896039238,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','e453684059f2829e',1798896039191,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','e5f0874ddbb8e7a7',1798896040170,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','edbeb81021332137',1798896040199,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','f55426f2f87870e4',1798896040176,1,'0');
CREATE TABLE `tickonce_records` (
  `namespace` varbinary(400) NOT NULL,
  `job` varbinary(255) NOT NULL,
  `key` varbinary(1200) NOT NULL,
  `version` varbinary(64) NOT NULL,
  `lane` varbinary(255) NOT NULL,
  `due_at` bigint(20) NOT NULL,
  `wake` bigint(20) NOT NULL,
  `token` bigint(20) NOT NULL DEFAULT 0,
  `lease_until` bigint(20) NOT NULL DEFAULT 0,
  `claimed_at` bigint(20) NOT NULL DEFAULT 0,
  `holder` varbinary(64) DEFAULT NULL,
  `woke` bigint(20) DEFAULT NULL,
  `mark` mediumtext NOT NULL,
  `body` mediumtext NOT NULL,
  PRIMARY KEY (`namespace`,`job`,`key`),
  KEY `by_wake` (`namespace`,`lane`,`wake`),
  KEY `by_holder` (`namespace`,`holder`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO tickonce_records VALUES ('default','export','big','a70b57595422a064','export',1798761600000,1798895950165,1798895920165907,1798895950165,1798895920165,'a70b57595422a064',1798761600000,'{\"op\":\"a70b57595422a064\",\"worker\":\"w1\",\"rules\":{\"grace\":60000,\"backoff\":10000,\"edition\":2}}','{\"next\":1798761600000}');
INSERT INTO tickonce_records VALUES ('default','mail','acme','91ebc67b04e6af14','mail',253402300800000,253402300800000,0,0,0,NULL,NULL,'','{\"next\":1799020800000,\"args\":{\"to\":\"acme\"},\"timetable\":\"cron 0 9 * * 1-5;tz=Asia/Tokyo;between=08:00-10:00\",\"tz\":\"Asia/Tokyo\",\"pauses\":[{\"since\":1798895920201,\"reason\":\"unpaid\"}]}');
INSERT INTO tickonce_records VALUES ('default','mail','bounced','e5f0874ddbb8e7a7','mail	failing	spent',1799500720168,1799500720168,1798895920165907,0,0,NULL,1798761600000,'','{\"args\":{\"to\":\"ada\"},\"trouble\":{\"kind\":\"failing\",\"at\":1798895920168,\"tick\":1798761600000,\"origin\":\"schedule\",\"error\":\"ZeroDivisionError: division by zero\"}}');
INSERT INTO tickonce_records VALUES ('default','report','','284fd20f086f132a','report',1798945860000,1798945860000,1798895920165907,0,0,NULL,1798895919234,'','{\"next\":1798945860000,\"timetable\":\"daily 04:11;tz=Europe/Paris\",\"tz\":\"Europe/Paris\",\"watermark\":1798895919234,\"state\":{\"cursor\":7},\"declared\":\"daily 04:11;tz=Europe/Paris\",\"last_trigger\":1798895919234}');
INSERT INTO tickonce_records VALUES ('default','tickonce:cleanup','','3987e58d0b70e6c4','tickonce:cleanup',1798895979194,1798895979194,0,0,0,NULL,NULL,'','{\"next\":1798895979194,\"timetable\":\"every 1m;tz=UTC\",\"anchor\":1798895919194,\"declared\":\"every 1m;tz=UTC\"}');
INSERT INTO tickonce_records VALUES ('default','tickonce:control','','c7dd6707928f2226','tickonce:control',0,0,0,0,0,NULL,NULL,'','{\"jobs\":{\"report\":[{\"since\":1798895920194,\"reason\":\"audit\"}]}}');
INSERT INTO tickonce_records VALUES ('default','tickonce:inbox','001798895920236000000116500218639801c7bf169','000000116500218639801c7bf169','tickonce:inbox',1798895920236,1798895920236,0,0,0,NULL,NULL,'','{\"job\":\"mail\",\"key\":\"later\",\"plan\":{\"at\":32472144000000,\"args\":{\"to\":\"grace\"}},\"spread\":-1}');
INSERT INTO tickonce_records VALUES ('default','tickonce:jobs','export','3987e58d0b70e6c4','tickonce:jobs',253402300800000,253402300800000,0,0,0,NULL,NULL,'','{\"declaration\":{\"rules\":{\"grace\":60000,\"backoff\":10000}},\"digest\":\"e6fe517630685889\"}');
INSERT INTO tickonce_records VALUES ('default','tickonce:jobs','mail','3987e58d0b70e6c4','tickonce:jobs',253402300800000,253402300800000,0,0,0,NULL,NULL,'','{\"declaration\":{\"rules\":{\"grace\":60000,\"backoff\":10000}},\"digest\":\"e6fe517630685889\"}');
INSERT INTO tickonce_records VALUES ('default','tickonce:jobs','report','3987e58d0b70e6c4','tickonce:jobs',253402300800000,253402300800000,0,0,0,NULL,NULL,'','{\"declaration\":{\"timetable\":\"daily 04:11;tz=Europe/Paris\",\"rules\":{\"missed\":\"all\",\"grace\":60000,\"backoff\":10000},\"tags\":[\"billing\"]},\"digest\":\"0bc6220b452d3b67\"}');
INSERT INTO tickonce_records VALUES ('default','tickonce:jobs','tickonce:cleanup','3987e58d0b70e6c4','tickonce:jobs',253402300800000,253402300800000,0,0,0,NULL,NULL,'','{\"declaration\":{\"timetable\":\"every 1m;tz=UTC\",\"rules\":{},\"description\":\"Prunes history, and forgets dead workers and long-dormant jobs.\",\"pool\":\"built_in\"},\"digest\":\"93d0823f0d449ec7\"}');
INSERT INTO tickonce_records VALUES ('default','tickonce:manifests','w1','380dfe603466cd60','tickonce:manifests',253402300800000,253402300800000,0,0,0,NULL,NULL,'','{\"digests\":{\"report\":\"0bc6220b452d3b67\",\"mail\":\"e6fe517630685889\",\"export\":\"e6fe517630685889\",\"tickonce:cleanup\":\"93d0823f0d449ec7\"},\"excluded\":[]}');
INSERT INTO tickonce_records VALUES ('default','tickonce:workers','w1','84cc139e65c58bb2','tickonce:workers',253402300800000,253402300800000,0,0,0,NULL,NULL,'','{\"host\":\"host\",\"pid\":1449,\"release\":\"0.1.0\",\"started_at\":1798895919193,\"seen_at\":1798895919202,\"expires_at\":1798895950202,\"manifest\":\"de7e470b9d4cabff\",\"concurrency\":100,\"threads\":16,\"processes\":2}');

