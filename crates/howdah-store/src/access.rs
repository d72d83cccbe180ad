//! Who may use a file.

use hdfs_native::acl::{AclEntry, AclEntryScope, AclEntryType};

/// What `ls -l` shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permissions {
    /// No listing tells whether there is an ACL: to copy a mode, see [`Access::mode_alone`].
    pub mode: u32,
    pub owner: String,
    pub group: String,
    pub replication: Option<u32>,
}

/// Everything that decides who may use a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub mode: u32,
    pub ownership: Ownership,
}

/// Owner, group and ACL, which mean something only to the kind of store that they came from.
#[derive(Clone, Debug, PartialEq)]
pub enum Ownership {
    /// Leaves all three as they are.
    Unchanged,
    Local {
        user: u32,
        group: u32,
        /// As Linux stores it: a u32 version, then a u16 tag, u16 rights and u32 id for each entry.
        acl: Option<Vec<u8>>,
    },
    Hdfs {
        user: String,
        group: String,
        acl: Vec<AclEntry>,
    },
}

/// Whom an ACL's entry is for, other than the owner and everyone else.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Grantee {
    NamedUser,
    OwningGroup,
    NamedGroup,
}

impl Access {
    /// This mode for a file that gets neither the owner nor the ACL, giving nobody more than now.
    ///
    /// The group's digit of a file with an ACL is a mask, which may exceed the group's own rights.
    /// And whoever an entry holds back would otherwise count as the group or as everyone else.
    #[must_use]
    pub fn mode_alone(&self) -> Self {
        let mask = self.mode >> 3 & 7;
        let (mut group, mut others) = (mask, self.mode & 7);
        for (grantee, rights) in self.ownership.grants() {
            if grantee != Grantee::NamedGroup {
                group &= rights;
            }
            if grantee != Grantee::OwningGroup {
                others &= rights & mask;
            }
        }
        Self {
            mode: self.mode & !0o77 | group << 3 | others,
            ownership: Ownership::Unchanged,
        }
    }
}

impl Ownership {
    fn grants(&self) -> Vec<(Grantee, u32)> {
        match self {
            Self::Local { acl: Some(acl), .. } => {
                let (entries, _) = acl.get(4..).unwrap_or_default().as_chunks::<8>();
                let grant = |[tag, _, rights, ..]: &[u8; 8]| match tag {
                    2 => Some((Grantee::NamedUser, u32::from(*rights))),
                    4 => Some((Grantee::OwningGroup, u32::from(*rights))),
                    8 => Some((Grantee::NamedGroup, u32::from(*rights))),
                    _ => None,
                };
                entries.iter().filter_map(grant).collect()
            }
            Self::Hdfs { acl, .. } => {
                let grant = |entry: &AclEntry| {
                    let grantee = match (&entry.r#type, &entry.name) {
                        _ if entry.scope == AclEntryScope::Default => return None,
                        (AclEntryType::User, Some(_)) => Grantee::NamedUser,
                        (AclEntryType::Group, None) => Grantee::OwningGroup,
                        (AclEntryType::Group, Some(_)) => Grantee::NamedGroup,
                        _ => return None,
                    };
                    Some((grantee, entry.permissions.clone() as u32))
                };
                acl.iter().filter_map(grant).collect()
            }
            Self::Local { .. } | Self::Unchanged => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alone(mode: u32, entries: &[(&str, Option<&str>, &str)]) -> u32 {
        let entry = |(class, name, rights): &(&str, Option<&str>, &str)| {
            AclEntry::new(*class, "access", *rights, name.map(str::to_owned))
        };
        let ownership = Ownership::Hdfs {
            user: "etl".to_owned(),
            group: "staff".to_owned(),
            acl: entries.iter().map(entry).collect(),
        };
        Access { mode, ownership }.mode_alone().mode
    }

    #[test]
    fn a_mode_without_its_acl_gives_nobody_more() {
        assert_eq!(alone(0o1754, &[]), 0o1754);
        let audit_only = [("group", None, "---"), ("group", Some("audit"), "rw-")];
        assert_eq!(alone(0o660, &audit_only), 0o600);
        let all_but_guest = [("group", None, "r--"), ("user", Some("guest"), "---")];
        assert_eq!(alone(0o644, &all_but_guest), 0o600);
        let one_more_writer = [("group", None, "r--"), ("user", Some("hive"), "rw-")];
        assert_eq!(alone(0o664, &one_more_writer), 0o644);
    }
}
