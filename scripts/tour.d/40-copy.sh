# shellcheck shell=bash disable=SC2154

say "A spreadsheet's export: a title, semicolons, and zip codes that start with a zero."
printf '%s\r\n' 'Orders, January;;;' ';;;' 'Order No;zip;day;total' \
    '1001;01067;2027-01-04;19.90' '1002;80331;2027-01-05;250.00' '1003;;2027-01-05;7.25' >orders.csv
run cat orders.csv

say "A dry run shows the types. The zip codes stay text, and --schema says what cannot be guessed."
run howdah copy orders.csv lake/orders.parquet --schema 'total decimal(9,2)' --dry-run
run howdah copy orders.csv lake/orders.parquet --schema 'total decimal(9,2)'

say "Any source goes to any destination. The condition is HiveQL."
run howdah copy lake/orders.parquet - --format jsonl --columns zip,total --where 'total > 10'
run howdah copy lake/orders.parquet hive:orders
run howdah sql -S -e 'SELECT day, sum(total) FROM orders GROUP BY day ORDER BY day'

say "A destination that holds data is refused (exit code 2), and an overwrite can be undone."
expect 2 howdah copy hive:orders lake/orders.parquet
run howdah copy hive:orders lake/orders.parquet --overwrite --where "day = '2027-01-04'"
run howdah runs undo lake
run howdah copy lake/orders.parquet -

say "Salesforce to BigQuery is one command too. Here both are stand-ins."
serve howdah-sim salesforce serve --rows 2000
set_variable HOWDAH_SALESFORCE_API_BASE_URL "$address"
set_variable HOWDAH_SALESFORCE_CLIENT_ID sim-client
set_variable HOWDAH_SALESFORCE_CLIENT_SECRET sim-secret
serve howdah-sim bigquery serve
set_variable HOWDAH_SIM_URL "$address"
run howdah-sim bigquery create acme-project.crm.account Id:STRING,Name:STRING,CreatedDate:TIMESTAMP
run howdah copy salesforce:Account bigquery:acme-project.crm.account \
    --columns Id,Name,CreatedDate --bigquery-endpoint "$address"
