# A CSV of users becomes an ORC table and then HFiles, with the statements that Hive would run.

mkdir csv
printf '%s\n' root,0,/bin/bash daemon,1,/usr/sbin/nologin www-data,33,/usr/sbin/nologin \
    backup,34,/usr/sbin/nologin hive,1001,/bin/bash >csv/passwd

say "The script makes a text table, copies it to ORC, and generates HFiles. No HBase is needed."
run cat "$root/examples/passwd.sql"
run howdah sql -f "$root/examples/passwd.sql" --hivevar "folder=$PWD"

say "The catalogue remembers the tables."
run howdah sql -S -e "SELECT userid, uid FROM passwd_orc WHERE shell LIKE '%bash' ORDER BY uid DESC"

say "These are the cells that 'howdah hbase load hfiles passwd_hbase' would hand to HBase."
run howdah hfile verify hfiles
run howdah hfile cat hfiles
