//! The three calls of a bulk load.

use std::time::Duration;

use howdah_core::Result;
use howdah_store::{Delegation, Location, Stores};

use super::{Cluster, Region};
use crate::{
    TableName,
    rpc::{Identity, Service, proto},
};

/// The slowest copy, in bytes a second, that a server is given the time for.
const SLOWEST_COPY: u64 = 2_000_000;

impl Cluster {
    /// Lets the servers read `files` in our name. A server that has not proved who it is gets nothing.
    pub(crate) fn delegation(&self, stores: &Stores, files: &Location) -> Result<Delegation> {
        match self.0.config.identity {
            Identity::Simple(_) => Ok(Delegation::default()),
            Identity::Kerberos(_) => stores.delegate_for(files),
        }
    }

    /// Checks the user's permission, and returns a token: the path of a new staging folder.
    pub(crate) fn prepare_load(&self, table: &TableName, region: &Region) -> Result<String> {
        let request = proto::PrepareLoad {
            table: table.into(),
            region: region.specifier(),
        };
        let answer: proto::LoadToken = self.call(
            region.address()?,
            Service::Client,
            "PrepareBulkLoad",
            &request,
        )?;
        Ok(answer.token)
    }

    /// Gives a region all the files or none. False stands for a split as much as for any failure.
    ///
    /// The server is told to copy them. By default it would move them into the staging folder,
    /// where a crash strands them and the clean-up deletes them.
    pub(crate) fn load_files(
        &self,
        region: &Region,
        token: &str,
        delegation: &Delegation,
        files: Vec<proto::FamilyPath>,
        bytes: u64,
    ) -> Result<bool> {
        let file_system_token = delegation
            .tokens()
            .next()
            .map(|token| proto::FileSystemToken {
                identifier: token.identifier().to_vec(),
                password: token.password().to_vec(),
                kind: token.kind().to_owned(),
                service: token.service().to_owned(),
            });
        let request = proto::LoadRequest {
            region: region.specifier(),
            files,
            assign_sequence: true,
            file_system_token: file_system_token.unwrap_or_default(),
            token: token.to_owned(),
            copy: true,
        };
        let timeout = self.0.config.timeout + Duration::from_secs(bytes / SLOWEST_COPY);
        let answer: proto::LoadResponse = self.call_within(
            timeout,
            region.address()?,
            Service::Client,
            "BulkLoadHFile",
            &request,
        )?;
        Ok(answer.loaded)
    }

    /// Deletes a token's staging folder. Any region of the table will do.
    pub(crate) fn clean_up_load(&self, region: &Region, token: &str) -> Result<()> {
        let request = proto::CleanUpLoad {
            token: token.to_owned(),
            region: region.specifier(),
        };
        self.call::<proto::Empty>(
            region.address()?,
            Service::Client,
            "CleanupBulkLoad",
            &request,
        )
        .map(drop)
    }
}
