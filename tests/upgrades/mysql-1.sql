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
INSERT INTO tickonce_history VALUES ('default','mail','failed',1798942118929,3393938571090163,'bounced',1798761600000,'[1,\"schedule\",\"w1\",1798942118929,0,\"schedule\",\"ZeroDivisionError: division by zero\\n\\nTraceback (most recent call last):\\n  File \\\"<string>\\\", line 1, in <lambda>\\nZeroDivisionError: division by zero\",{\"to\":\"ada\"},null,1,null,null,null,null,null,null]');
INSERT INTO tickonce_history VALUES ('default','report','succeeded',1798942118900,3393938571090162,'',1798942118889,'[1,\"trigger\",\"w1\",1798942118896,0,\"trigger\",null,{},null,1,null,null,null,null,null,null]');
INSERT INTO tickonce_history VALUES ('default','tickonce:audit','pause',1798942118944,3393938571090164,'report',1798942118944,'{\"by\":\"root@host\",\"detail\":\"audit\"}');
INSERT INTO tickonce_history VALUES ('default','tickonce:audit','pause',1798942118951,3393938571090165,'mail',1798942118951,'{\"by\":\"root@host\",\"key\":\"acme\",\"detail\":\"unpaid\"}');
INSERT INTO tickonce_history VALUES ('default','tickonce:audit','trigger',1798942118890,3393938571090160,'report',1798942118890,'{\"by\":\"root@host\",\"key\":\"\",\"detail\":\"report@2027-01-03T02:08:38.889Z~trigger\"}');
CREATE TABLE `tickonce_receipts` (
  `namespace` varbinary(400) NOT NULL,
  `op` varbinary(64) NOT NULL,
  `expires_at` bigint(20) NOT NULL,
  `tries` int(11) NOT NULL DEFAULT 1,
  `applied` mediumblob DEFAULT NULL,
  PRIMARY KEY (`namespace`,`op`),
  KEY `by_expiry` (`expires_at`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC;
INSERT INTO tickonce_receipts VALUES ('default','05349235f3426b0a',1798942238853,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','39614bb81d549bad',1798942238898,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','41417b89154912f0',1798942238893,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','50472509683f2ae9',1798942238850,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','642f11ddf1601cf2',1798942238854,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','6c581fe22e89abb0',1798942238952,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','742dc05a6e3cf8bc',1798942238906,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','7c59ffdac8d218bc',1798942238890,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','836f5d23c16f69cb',1798942238894,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','83c5f33d32a83d7a',1798942238945,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','8946090f0cf6051c',1798942238898,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','932bd89b6b358537',1798942238931,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','a11ed6c76d1b5663',1798942238865,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','a6fc43e5b0455b8e',1798942238952,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','ac32bb3eda8a11e3',1798942238857,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','b383a890625abe19',1798942238901,1,'0');
INSERT INTO tickonce_receipts VALUES ('default','d27614f55c63053b',1798942238931,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','e1d6541312e6c935',1798942238949,1,NULL);
INSERT INTO tickonce_receipts VALUES ('default','f9c27924b4983bc7',1798942238927,1,NULL);
CREATE TABLE `tickonce_records` (
  `namespace` varbinary(400) NOT NULL,
  `job` varbinary(255) NOT NULL,
  `key` varbinary(1200) NOT NULL,
  `version` varbinary(64) NOT NULL,
  `lane` varbinary(255) NOT NULL,
  `due_at` bigint(20) NOT NULL,
  `wake` bigint(20) NOT NULL,
  `is_leased` tinyint(4) NOT NULL DEFAULT 0,
  `token` bigint(20) NOT NULL DEFAULT 0,
  `lease_until` bigint(20) NOT NULL DEFAULT 0,
  `claimed_at` bigint(20) NOT NULL DEFAULT 0,
  `woke` bigint(20) NOT NULL DEFAULT 0,
  `holder` varbinary(64) NOT NULL,
  `mark` mediumblob NOT NULL,
  `body` mediumtext NOT NULL,
  PRIMARY KEY (`namespace`,`job`,`key`),
  KEY `by_wake` (`namespace`,`is_leased`,`lane`,`wake`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO tickonce_records VALUES ('default','export','big','d27614f55c63053b','export',1798761600000,1798942148931,1,1798942118931164,1798942148931,1798942118931,1798761600000,'d27614f55c63053b','{\"op\":\"d27614f55c63053b\",\"worker\":\"w1\",\"rules\":{\"grace\":60000,\"backoff\":10000,\"edition\":2}}\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0','{\"next\":1798761600000}');
INSERT INTO tickonce_records VALUES ('default','mail','acme','a6fc43e5b0455b8e','mail',253402300800000,253402300800000,0,0,0,0,0,'e1d6541312e6c935','\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0','{\"next\":1799020800000,\"args\":{\"to\":\"acme\"},\"timetable\":\"cron 0 9 * * 1-5;tz=Asia/Tokyo;between=08:00-10:00\",\"tz\":\"Asia/Tokyo\",\"anchor\":1798942118948,\"pauses\":[{\"since\":1798942118951,\"reason\":\"unpaid\"}]}');
INSERT INTO tickonce_records VALUES ('default','mail','bounced','932bd89b6b358537','mail	failing	spent',1799546918929,1799546918929,0,1798942118927964,0,0,1798761600000,'f9c27924b4983bc7','{\"op\":\"f9c27924b4983bc7\",\"worker\":\"w1\",\"rules\":{\"grace\":60000,\"backoff\":10000,\"edition\":2}}\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0','{\"args\":{\"to\":\"ada\"},\"trouble\":{\"kind\":\"failing\",\"at\":1798942118929,\"tick\":1798761600000,\"origin\":\"schedule\",\"error\":\"ZeroDivisionError: division by zero\"}}');
INSERT INTO tickonce_records VALUES ('default','report','','742dc05a6e3cf8bc','report',1798945860000,1798945860000,0,1798942118893776,0,0,1798942118889,'41417b89154912f0','{\"op\":\"41417b89154912f0\",\"worker\":\"w1\",\"rules\":{\"missed\":\"all\",\"grace\":60000,\"backoff\":10000,\"edition\":2}}\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0','{\"next\":1798945860000,\"timetable\":\"daily 04:11;tz=Europe/Paris\",\"tz\":\"Europe/Paris\",\"anchor\":1798942118855,\"watermark\":1798942118889,\"state\":{\"cursor\":7},\"declared\":\"daily 04:11;tz=Europe/Paris\",\"last_trigger\":1798942118889}');
INSERT INTO tickonce_records VALUES ('default','tickonce:cleanup','','ac32bb3eda8a11e3','tickonce:cleanup',1798942178855,1798942178855,0,0,0,0,0,'ac32bb3eda8a11e3','\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0','{\"next\":1798942178855,\"timetable\":\"every 1m;tz=UTC\",\"anchor\":1798942118855,\"declared\":\"every 1m;tz=UTC\"}');
INSERT INTO tickonce_records VALUES ('default','tickonce:control','','83c5f33d32a83d7a','tickonce:control',0,0,0,0,0,0,0,'05349235f3426b0a','\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0','{\"jobs\":{\"report\":[{\"since\":1798942118944,\"reason\":\"audit\"}]}}');
INSERT INTO tickonce_records VALUES ('default','tickonce:inbox','00179894211898100000002792856325200012c51d6','00000002792856325200012c51d6','tickonce:inbox',1798942118981,1798942118981,0,0,0,0,0,'','','{\"job\":\"mail\",\"key\":\"later\",\"plan\":{\"at\":32472144000000,\"args\":{\"to\":\"grace\"}},\"spread\":-1}');
INSERT INTO tickonce_records VALUES ('default','tickonce:jobs','export','ac32bb3eda8a11e3','tickonce:jobs',253402300800000,253402300800000,0,0,0,0,0,'ac32bb3eda8a11e3','\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0','{\"declaration\":{\"rules\":{\"grace\":60000,\"backoff\":10000}},\"digest\":\"e6fe517630685889\"}');
INSERT INTO tickonce_records VALUES ('default','tickonce:jobs','mail','ac32bb3eda8a11e3','tickonce:jobs',253402300800000,253402300800000,0,0,0,0,0,'ac32bb3eda8a11e3','\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0','{\"declaration\":{\"rules\":{\"grace\":60000,\"backoff\":10000}},\"digest\":\"e6fe517630685889\"}');
INSERT INTO tickonce_records VALUES ('default','tickonce:jobs','report','ac32bb3eda8a11e3','tickonce:jobs',253402300800000,253402300800000,0,0,0,0,0,'ac32bb3eda8a11e3','\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0','{\"declaration\":{\"timetable\":\"daily 04:11;tz=Europe/Paris\",\"rules\":{\"missed\":\"all\",\"grace\":60000,\"backoff\":10000},\"tags\":[\"billing\"]},\"digest\":\"0bc6220b452d3b67\"}');
INSERT INTO tickonce_records VALUES ('default','tickonce:jobs','tickonce:cleanup','ac32bb3eda8a11e3','tickonce:jobs',253402300800000,253402300800000,0,0,0,0,0,'ac32bb3eda8a11e3','\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0','{\"declaration\":{\"timetable\":\"every 1m;tz=UTC\",\"rules\":{},\"description\":\"Prunes history, and forgets dead workers and long-dormant jobs.\",\"pool\":\"built_in\"},\"digest\":\"93d0823f0d449ec7\"}');
INSERT INTO tickonce_records VALUES ('default','tickonce:manifests','w1','50472509683f2ae9','tickonce:manifests',253402300800000,253402300800000,0,0,0,0,0,'50472509683f2ae9','\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0','{\"digests\":{\"report\":\"0bc6220b452d3b67\",\"mail\":\"e6fe517630685889\",\"export\":\"e6fe517630685889\",\"tickonce:cleanup\":\"93d0823f0d449ec7\"},\"excluded\":[]}');
INSERT INTO tickonce_records VALUES ('default','tickonce:workers','w1','6c581fe22e89abb0','tickonce:workers',253402300800000,253402300800000,0,0,0,0,0,'642f11ddf1601cf2','\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0','{\"host\":\"host\",\"pid\":25089,\"release\":\"0.2.0.dev0\",\"started_at\":1798942118854,\"seen_at\":1798942118952,\"expires_at\":1798942149952,\"manifest\":\"de7e470b9d4cabff\",\"concurrency\":100,\"threads\":16,\"processes\":2}');

