//! New folders, which must not open up events that a closed folder protects elsewhere.

use howdah_core::Result;
use howdah_job::attempt_file;
use howdah_store::{Location, Overwrite};

const OPEN_TO_ALL: u32 = 0o055;

/// Whether a folder's model has the same users and groups.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ModelIs {
    OnThisCluster,
    Elsewhere,
}

/// Of `folder` and its parents, creates those that are missing and whose counterparts, `model` and
/// its parents, are closed. The rest are left to whatever first writes into them.
pub(crate) fn close_like(folder: &Location, model: &Location, model_is: ModelIs) -> Result<()> {
    if !folder.capabilities().renames || folder.exists()? {
        return Ok(());
    }
    let parent = folder.parent();
    close_like(&parent, &model.parent(), model_is)?;
    let access = model.access()?.map(|access| match model_is {
        ModelIs::OnThisCluster => access,
        ModelIs::Elsewhere => access.mode_alone(),
    });
    let Some(mut access) = access.filter(|access| access.mode & OPEN_TO_ALL != OPEN_TO_ALL) else {
        return Ok(());
    };
    access.mode |= 0o700;
    // Closed before it gets its name, since a run after a crash takes a folder as it finds it.
    let hidden = parent.join(format!(".{}", attempt_file(&parent).name()));
    hidden.make_folder()?;
    hidden.set_access(&access)?;
    if let Err(error) = hidden.rename(folder, Overwrite::No) {
        hidden.delete_empty_folder()?;
        // Another hour may have been first.
        if !folder.exists()? {
            return Err(error);
        }
    }
    parent.sync_folder()
}
