//! The flags of the jobs that can run on Spark.

use std::{env, path::PathBuf};

use howdah_core::{Error, Result, ResultExt};
use howdah_job::{Context, Engine, Spark, SparkOptions};

use crate::flags::JobFlags;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Engine options", about = None, long_about = None)]
pub struct EngineFlags {
    /// Where the work runs. On Spark, --memory is for each task
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    engine: Choice,

    /// Options for spark-submit, quoted as for a shell: '--master yarn --num-executors 20'
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    spark_options: Option<String>,

    /// The spark-submit to run [default: that of SPARK_HOME, or else on PATH]
    #[arg(long, value_name = "PROGRAM")]
    spark_submit: Option<PathBuf>,

    /// Add the log of Spark's driver to this file [default: kept only if Spark fails]
    #[arg(long, value_name = "FILE")]
    spark_log: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum Choice {
    /// This machine's threads
    #[default]
    Local,
    /// A Spark cluster, through spark-submit
    Spark,
}

impl EngineFlags {
    /// The context on the chosen engine.
    pub fn apply(&self, context: &Context, flags: &JobFlags) -> Result<Context> {
        let engine = match self.engine {
            Choice::Local => Engine::Threads,
            Choice::Spark => Engine::Spark(Spark::new(self.spark(context, flags)?)?),
        };
        Ok(Context {
            engine,
            ..context.clone()
        })
    }

    fn spark(&self, context: &Context, flags: &JobFlags) -> Result<SparkOptions> {
        let arguments = shlex::split(self.spark_options.as_deref().unwrap_or_default());
        let in_home =
            env::var_os("SPARK_HOME").map(|home| PathBuf::from(home).join("bin/spark-submit"));
        Ok(SparkOptions {
            submit: self
                .spark_submit
                .clone()
                .or(in_home)
                .unwrap_or("spark-submit".into()),
            arguments: arguments
                .ok_or_else(|| Error::usage("--spark-options has an unclosed quote"))?,
            name: format!("howdah {}", context.run.command),
            program: env::current_exe().context("this program's own file")?,
            memory: flags.memory,
            log: self.spark_log.clone(),
        })
    }
}
