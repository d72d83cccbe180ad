-- From a CSV of users in ${folder}/csv to HFiles in ${folder}/hfiles.
DROP TABLE IF EXISTS passwd_csv;
CREATE EXTERNAL TABLE passwd_csv (userid STRING, uid INT, shell STRING)
ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LINES TERMINATED BY '\n'
STORED AS TEXTFILE LOCATION '${folder}/csv';

DROP TABLE IF EXISTS passwd_orc;
CREATE EXTERNAL TABLE passwd_orc (userid STRING, uid INT, shell STRING)
STORED AS ORC LOCATION '${folder}/orc';
INSERT OVERWRITE TABLE passwd_orc SELECT * FROM passwd_csv;

CREATE TABLE IF NOT EXISTS passwd_hbase (userid STRING, uid INT, shell STRING)
STORED BY 'org.apache.hadoop.hive.hbase.HBaseStorageHandler'
WITH SERDEPROPERTIES ('hbase.columns.mapping' = ':key,passwd:uid,passwd:shell');

SET hive.hbase.generatehfiles=true;
SET hfile.family.path=${folder}/hfiles/passwd;
INSERT OVERWRITE TABLE passwd_hbase SELECT DISTINCT userid, uid, shell FROM passwd_orc CLUSTER BY userid;
