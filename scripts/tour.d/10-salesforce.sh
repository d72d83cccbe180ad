# shellcheck shell=bash disable=SC2154

say "Start a stand-in for Salesforce, with 2,000 rows in each object."
serve howdah-sim salesforce serve --rows 2000
set_variable HOWDAH_SIM_URL "$address"

say "Any flag can come from a variable. For a real org, only these three change."
set_variable HOWDAH_SALESFORCE_API_BASE_URL "$address"
set_variable HOWDAH_SALESFORCE_CLIENT_ID sim-client
set_variable HOWDAH_SALESFORCE_CLIENT_SECRET sim-secret

say "Import two objects as Avro. The base could as well be hdfs://namenode/lake or s3://bucket/lake."
run howdah salesforce init -b lake -s state Account Contact
run ls -A lake/account lake/account/.metadata

say "People get to work: they rename one account, edit three, delete two and add two contacts."
run howdah-sim salesforce set Account 0015g0000000001AAA "Name=Mahout & Daughters"
run howdah-sim salesforce edit Account 3
run howdah-sim salesforce delete Account 2
run howdah-sim salesforce generate Contact 2

say "The lake is now behind, and verify says where (exit code 3)."
expect 3 howdah salesforce verify -b lake -s state Account Contact

say "Bring in what changed. Edited rows are replaced, and deleted ones move to lake/account_history."
run howdah salesforce update -b lake -s state Account Contact

say "Every value of every row now equals the org's."
run howdah salesforce verify --full -b lake -s state Account Contact
run howdah salesforce status -b lake

say "Each run is one commit, which 'howdah runs undo' takes back."
run howdah runs list lake/account

say "This statement makes the folder a table in Hive or Spark."
run howdah salesforce ddl -b lake Account
