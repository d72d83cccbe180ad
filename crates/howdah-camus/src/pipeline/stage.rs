//! The stages that write to staging folders, rewrite and copy, and the changes that come of them.

use std::collections::HashSet;

use howdah_core::{Error, Result, parallel_map, try_parallel_map};
use howdah_store::{Access, Changes, Location, Origin};
use howdah_sync::copy::{Copied, CopyOptions, CopyTask, StagedCopy};

use super::{Pipeline, Work};
use crate::{
    HourReport,
    folders::{ModelIs, close_like},
    hour::Hour,
    modes::{Census, Content, Output, Plan},
    tasks::rewrite::{RewriteTask, Rewritten},
};

/// A verified file in a staging folder.
struct NewFile {
    cluster: usize,
    staged: Location,
    /// The input that it came from.
    input: usize,
    path: String,
    size: u64,
}

/// An hour that is ready to commit.
pub(crate) struct Staged {
    files: Vec<NewFile>,
    retire: Vec<usize>,
    pub report: HourReport,
}

/// A file that some cluster still lacks.
struct Wanted {
    from: Location,
    content: Copied,
    cluster: usize,
    input: usize,
    path: String,
}

type Planned<'a> = (&'a Work<'a>, Census<'a>, Plan);

/// Some of an hour's new files. A dry run has only their size.
#[derive(Default)]
struct Part {
    files: Vec<NewFile>,
    bytes: u64,
}

impl Pipeline<'_> {
    pub(super) fn stage_files<'a>(
        &self,
        hours: Vec<Result<(&'a Work<'a>, Census<'a>)>>,
    ) -> Vec<Result<Staged>> {
        let plan = |(work, census): (_, Census<'a>)| {
            census.plan(self.mode).map(|plan| (work, census, plan))
        };
        let planned: Vec<_> = hours.into_iter().map(|hour| hour.and_then(plan)).collect();
        // Side by side, because the one waits for the stores while the other keeps the cores busy.
        let kinds = [Content::Survivors, Content::Whole];
        let parts = parallel_map(self.context.threads, kinds, |content| {
            self.stage_part(&planned, content)
        });
        let mut parts: Vec<_> = parts.into_iter().map(Vec::into_iter).collect();
        let join = |hour: Result<Planned<'_>>| {
            let own: Vec<_> = parts.iter_mut().filter_map(Iterator::next).collect();
            let (
                ..,
                Plan {
                    retire, mut report, ..
                },
            ) = hour?;
            let mut files = Vec::new();
            for part in own {
                let part = part?;
                files.extend(part.files);
                report.bytes_copied += part.bytes;
            }
            Ok(Staged {
                files,
                retire: retire.into_iter().collect(),
                report,
            })
        };
        planned.into_iter().map(join).collect()
    }

    /// Stages the outputs that have this kind of content.
    fn stage_part(&self, hours: &[Result<Planned<'_>>], content: Content) -> Vec<Result<Part>> {
        let chosen = hours.iter().map(|hour| {
            let (work, census, plan) = hour.as_ref().map_err(Error::clone)?;
            let outputs = plan
                .outputs
                .iter()
                .filter(|output| output.content == content);
            Ok((*work, census, outputs.collect::<Vec<_>>()))
        });
        let rewritten = self.run_stage(
            "Writing",
            self.context.threads,
            chosen.collect(),
            |(work, census, outputs)| match content {
                Content::Whole => Vec::new(),
                Content::Survivors => outputs
                    .iter()
                    .map(|output| rewrite_task(work, census, output))
                    .collect(),
            },
            |(work, census, outputs), receipts| {
                let (part, wanted) = after_rewriting(work, census, &outputs, receipts);
                Ok((work, part, wanted))
            },
        );
        let folders = rewritten
            .iter()
            .flatten()
            .flat_map(|(work, ..)| &work.staging);
        let width = folders
            .map(|folder| folder.capabilities().concurrency)
            .max();
        self.run_stage(
            "Copying",
            width.unwrap_or(1),
            rewritten,
            |(work, _, wanted)| wanted.iter().map(|file| copy_task(work, file)).collect(),
            |(work, mut part, wanted), copies| {
                let staged = |(file, copy): (Wanted, StagedCopy)| NewFile {
                    staged: work.staging[file.cluster].join(copy.name),
                    cluster: file.cluster,
                    input: file.input,
                    path: file.path,
                    size: file.content.bytes,
                };
                part.files
                    .extend(wanted.into_iter().zip(copies).map(staged));
                Ok(part)
            },
        )
    }
}

fn rewrite_task(work: &Work<'_>, census: &Census<'_>, output: &Output) -> RewriteTask {
    let input = &work.hour.inputs[output.input];
    let staging = work.staging.get(input.cluster);
    RewriteTask {
        file: work.hour.location_of(input).to_string(),
        reading: census.scans[output.input].reading.clone(),
        survivors: census.survivors[output.input].clone(),
        staging: staging.map(Location::to_string),
        writer_memory: staging.map_or(0, |folder| folder.capabilities().writer_memory),
    }
}

fn copy_task(work: &Work<'_>, file: &Wanted) -> CopyTask {
    let options = CopyOptions {
        size: Some(file.content.bytes),
        expect: Some(file.content.digest),
        ..CopyOptions::default()
    };
    CopyTask::new(&file.from, &work.staging[file.cluster], options)
}

/// Each file is compressed once, on its own cluster, and copied from there to the others.
fn after_rewriting(
    work: &Work<'_>,
    census: &Census<'_>,
    outputs: &[&Output],
    receipts: Vec<Rewritten>,
) -> (Part, Vec<Wanted>) {
    let (mut part, mut wanted) = (Part::default(), Vec::new());
    let mut receipts = receipts.into_iter();
    for output in outputs {
        let (input, path, mut clusters) = (output.input, &output.path, output.clusters.clone());
        let source = &work.hour.inputs[input];
        let (mut from, mut stored) = (
            work.hour.location_of(source),
            census.scans[input].reading.stored,
        );
        let receipt = receipts.next();
        let size = receipt
            .as_ref()
            .map_or(stored.bytes, |receipt| receipt.size);
        part.bytes += size * clusters.len() as u64;
        if work.staging.is_empty() {
            continue;
        }
        if let Some(file) = receipt.and_then(|receipt| receipt.staged) {
            (from, stored) = (work.staging[source.cluster].join(file.name), file.copied);
            clusters.retain(|cluster| *cluster != source.cluster);
            part.files.push(NewFile {
                cluster: source.cluster,
                staged: from.clone(),
                input,
                path: path.clone(),
                size,
            });
        }
        wanted.extend(clusters.into_iter().map(|cluster| Wanted {
            from: from.clone(),
            content: stored,
            cluster,
            input,
            path: path.clone(),
        }));
    }
    (part, wanted)
}

impl Staged {
    pub fn changes_files(&self) -> bool {
        !self.files.is_empty() || !self.retire.is_empty()
    }

    /// The last steps that can fail for this hour alone.
    pub fn prepare(&self, hour: &Hour<'_>, width: usize) -> Result<()> {
        try_parallel_map(width, &self.files, |file| file.inherit_access(hour))?;
        let (rescue, mut seen) = (hour.folder(true), HashSet::new());
        for file in &self.files {
            let in_rescue = file.path.starts_with(&rescue);
            if seen.insert((file.cluster, in_rescue)) {
                file.close_new_folders(hour, in_rescue)?;
            }
        }
        hour.check_unchanged(
            self.files
                .iter()
                .map(|file| (file.cluster, file.path.as_str())),
        )
    }

    /// Adds this hour to the changes of each cluster.
    pub fn add_to(&self, hour: &Hour<'_>, changes: &mut [Changes]) {
        let retired = || self.retire.iter().map(|index| &hour.inputs[*index]);
        let mut going: HashSet<_> = retired()
            .map(|input| (input.cluster, hour.path_of(input)))
            .collect();
        for file in &self.files {
            if going.remove(&(file.cluster, file.path.clone())) {
                changes[file.cluster].replace(&file.staged, &file.path, Origin::Foreign);
            } else {
                changes[file.cluster].publish(&file.staged, &file.path);
            }
        }
        let mut emptied = HashSet::new();
        for input in retired() {
            let (path, changes) = (hour.path_of(input), &mut changes[input.cluster]);
            if input.in_rescue && emptied.insert(input.cluster) {
                path.match_indices('/')
                    .for_each(|(end, _)| changes.remove_folder(&path[..end]));
            }
            if going.contains(&(input.cluster, path.clone())) {
                changes.retire(path, Origin::Foreign);
            }
        }
    }

    /// Whether `now` shows what the commit left of `hour`, and nothing that came since.
    pub fn left(&self, hour: &Hour<'_>, now: &Hour<'_>) -> bool {
        let (mut expected, mut found) = (hour.versions(), now.versions());
        for input in self.retire.iter().map(|index| &hour.inputs[*index]) {
            expected.remove(&(input.cluster, hour.path_of(input)));
        }
        let folder = hour.folder(false);
        let mut published = self
            .files
            .iter()
            .filter(|file| file.path.starts_with(&folder));
        published.all(|file| {
            let version = found.remove(&(file.cluster, file.path.clone()));
            version.is_some_and(|(size, _)| size == file.size)
        }) && found == expected
    }
}

impl NewFile {
    fn close_new_folders(&self, hour: &Hour<'_>, in_rescue: bool) -> Result<()> {
        let source = &hour.inputs[self.input];
        let model_is = match source.cluster == self.cluster {
            true => ModelIs::OnThisCluster,
            false => ModelIs::Elsewhere,
        };
        let folder = hour.topic.roots[self.cluster].join(hour.folder(in_rescue));
        close_like(&folder, &hour.location_of(source).parent(), model_is)
    }

    /// As open as its source or its new neighbours. Groups mean nothing on another cluster, so a
    /// file with no neighbours there takes only the mode.
    fn inherit_access(&self, hour: &Hour<'_>) -> Result<()> {
        let source = &hour.inputs[self.input];
        let mut candidates = std::iter::once(source).chain(&hour.inputs);
        let access = match candidates.find(|input| input.cluster == self.cluster) {
            Some(neighbour) => hour.location_of(neighbour).access()?,
            None => hour
                .location_of(source)
                .access()?
                .as_ref()
                .map(Access::mode_alone),
        };
        access.map_or(Ok(()), |access| self.staged.set_access(&access))
    }
}
