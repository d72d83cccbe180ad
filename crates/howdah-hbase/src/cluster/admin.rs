//! Describing, creating and deleting tables.

use std::time::{Duration, Instant};

use howdah_core::{Error, Kind, Result, ResultExt};
use howdah_hfile::Settings;
use prost::Message;

use super::{Cluster, Table, table::new_schema};
use crate::{
    Mapping, TableName,
    rpc::{ACCESS_DENIED, proto, remote_error},
};

/// As long as HBase's own client waits.
const PROCEDURE_TIMEOUT: Duration = Duration::from_secs(600);
const RUNNING: i32 = 1;
const FINISHED: i32 = 2;
const ENABLED: i32 = 0;
const ENABLING: i32 = 3;

impl Cluster {
    pub fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        let request = proto::TableRequest { table: name.into() };
        let answer: proto::TableSchemas = self.call_master("GetTableDescriptors", &request)?;
        let table = |schema| Table::from_schema(name, schema, self.0.config.framed_zstd);
        Ok(answer.tables.first().map(table))
    }

    /// Creates the table behind a managed Hive table.
    pub fn create_for(&self, name: &TableName, mapping: &Mapping) -> Result<()> {
        if self.describe(name)?.is_some() {
            return Err(
                Error::usage(format!("the HBase table {name} exists already"))
                    .remedy("Use CREATE EXTERNAL TABLE to attach to it"),
            );
        }
        let families = mapping.families().iter();
        let families: Vec<_> = families
            .map(|name| (name.as_str(), Settings::default()))
            .collect();
        self.create(name, &families, Vec::new())
    }

    /// Checks the table behind an external Hive table.
    pub fn attach(&self, name: &TableName, mapping: &Mapping) -> Result<()> {
        let table = match self.existing_table(name) {
            // Describing takes more than READ. For a mere reader, the scan finds a wrong family.
            Err(error) if error.message().contains(ACCESS_DENIED) => return Ok(()),
            table => table?,
        };
        mapping
            .families()
            .iter()
            .try_for_each(|family| table.family(family).map(drop))
    }

    /// Deletes a table with all its data, if howdah created it. A missing one is no error.
    pub fn drop_own_table(&self, name: &TableName) -> Result<()> {
        let Some(table) = self.describe(name)? else {
            return Ok(());
        };
        if !table.created_by_howdah {
            return Err(Error::usage(format!(
                "this would delete the HBase table {name}, which howdah did not create"
            ))
            .remedy(format!(
                "To delete it, run `disable '{name}'` and `drop '{name}'` in HBase's shell; to keep it, run this DROP without HBase configured"
            )));
        }
        let request = || {
            let (nonce_group, nonce) = nonces();
            proto::ChangeTable {
                table: name.into(),
                nonce_group,
                nonce,
            }
        };
        if self.state(name)? == ENABLED {
            self.run_procedure("DisableTable", &request())
                .context(name)?;
        }
        self.run_procedure("DeleteTable", &request()).context(name)
    }

    pub(crate) fn create(
        &self,
        name: &TableName,
        families: &[(&str, Settings)],
        splits: Vec<Vec<u8>>,
    ) -> Result<()> {
        let (schema, (nonce_group, nonce)) = (new_schema(name, families), nonces());
        let request = proto::CreateTable {
            schema,
            splits,
            nonce_group,
            nonce,
        };
        self.run_procedure("CreateTable", &request).context(name)
    }

    /// A table that can be read and loaded.
    pub(crate) fn enabled_table(&self, name: &TableName) -> Result<Table> {
        let table = self.existing_table(name)?;
        self.check_enabled(name).map(|()| table)
    }

    /// Unlike describing a table, this takes no permission.
    pub(super) fn check_enabled(&self, name: &TableName) -> Result<()> {
        // A table that is still being created comes online in a moment.
        self.retry().run(|| match self.state(name)? {
            ENABLED => Ok(()),
            ENABLING => Err(Error::retryable(format!(
                "the HBase table {name} is not yet online"
            ))),
            _ => Err(Error::usage(format!("the HBase table {name} is disabled"))
                .remedy(format!("Run `enable '{name}'` in HBase's shell"))),
        })
    }

    fn existing_table(&self, name: &TableName) -> Result<Table> {
        self.describe(name)?.ok_or_else(|| {
            Error::usage(format!("the HBase table {name} does not exist"))
                .remedy("Create it first, or check hbase.table.name")
        })
    }

    fn state(&self, name: &TableName) -> Result<i32> {
        let request = proto::TableRequest { table: name.into() };
        let answer: proto::TableStateAnswer = self.call_master("GetTableState", &request)?;
        Ok(answer.state.state)
    }

    fn run_procedure(&self, method: &str, request: &impl Message) -> Result<()> {
        let procedure: proto::Procedure = self.call_master(method, request)?;
        let started = Instant::now();
        while started.elapsed() < PROCEDURE_TIMEOUT {
            let result: proto::ProcedureResult =
                self.call_master("getProcedureResult", &procedure)?;
            match (result.state, result.failure) {
                (RUNNING, _) => {
                    std::thread::sleep(Duration::from_millis(20) + started.elapsed() / 10)
                }
                (FINISHED, None) => return Ok(()),
                (FINISHED, Some(failure)) => {
                    return Err(remote_error(&failure.exception).with_kind(Kind::Failed));
                }
                _ => {
                    return Err(Error::retryable(format!(
                        "the master lost track of {method}"
                    )));
                }
            }
        }
        Err(Error::retryable(format!(
            "{method} has not finished in ten minutes"
        )))
    }
}

/// These let the master recognise a request that is sent again.
fn nonces() -> (u64, u64) {
    uuid::Uuid::new_v4().as_u64_pair()
}
