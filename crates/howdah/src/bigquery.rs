//! The flags that say where BigQuery is.

use howdah_bigquery::Options;

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct BigQueryFlags {
    /// Another server than Google's, such as a private endpoint or an emulator
    #[arg(long, value_name = "URL")]
    bigquery_endpoint: Option<String>,

    /// The same for the Storage Write API [default: the other endpoint]
    #[arg(long, value_name = "URL")]
    bigquery_grpc_endpoint: Option<String>,
}

impl BigQueryFlags {
    pub fn options(&self) -> Options {
        Options {
            endpoint: self.bigquery_endpoint.clone(),
            grpc_endpoint: self.bigquery_grpc_endpoint.clone(),
            ..Options::default()
        }
    }
}
