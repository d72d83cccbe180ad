//! From what Kerberos says to what the user can do about it.
//!
//! The same failure reaches us from our own calls, from the HDFS client and from Java servers, and
//! text is all that those have in common. The library never translates it, as we set no locale.

use howdah_core::{Error, Kind};

const NO_TICKET: &str = "Run kinit, or set HOWDAH_KERBEROS_KEYTAB and HOWDAH_KERBEROS_PRINCIPAL";
const OLD_TICKET: &str =
    "Run kinit again. A job that must outlive its ticket needs HOWDAH_KERBEROS_KEYTAB";
const KEYTAB_CONTENT: &str =
    "Check with `klist -k` that the keytab holds that principal, in the same letter case";
const KDC: &str = "Check that the KDC which krb5.conf names for the realm is up and reachable";

/// Phrases in lower case, and the remedy when any of them occurs. The first match counts.
const REMEDIES: &[(&[&str], &str)] = &[
    (
        &["cannot be loaded"],
        "Install MIT Kerberos: libgssapi-krb5-2 on Debian, krb5-libs on Red Hat",
    ),
    (
        &["keytab cannot be opened"],
        "Check the keytab's path, and that this user may read it",
    ),
    (&["cannot contact any kdc"], KDC),
    (
        &[
            "cannot find kdc",
            "default realm",
            "realm not local",
            "configuration file",
        ],
        "Check the realm, in capitals, and its entry in krb5.conf, which KRB5_CONFIG may name",
    ),
    (
        &["clock skew", "not yet valid"],
        "Synchronise the clocks of this machine, the server and the KDC",
    ),
    (
        &["password incorrect", "preauthentication failed"],
        "The key has changed since the keytab was made: export a new one",
    ),
    (
        &["revoked", "password has expired", "database has expired"],
        "The account is locked or has expired: ask the realm's administrator",
    ),
    (
        &["client '", "client not found"],
        "The KDC does not know that principal: check its name and realm",
    ),
    (
        &["not found in kerberos database"],
        "The KDC does not know the server's principal: check its setting, and that the \
         server's address resolves to the host name in it",
    ),
    (
        &[
            "gss initiate failed",
            "checksum failed",
            "failure unspecified",
        ],
        "The server did not accept its ticket: check that this is the principal that it runs \
         as, that its keytab is current, and that the clocks agree",
    ),
    (
        &["encryption type"],
        "Make the keytab's encryption types and those that krb5.conf permits agree",
    ),
    (&["expired"], OLD_TICKET),
];

const NO_CREDENTIALS: &[&str] = &[
    "no kerberos credentials",
    "no credentials",
    "can't find client principal",
    "does not match desired name",
    "no suitable keys",
    "key table",
    "keytab",
    "credentials cache",
];

pub(crate) fn diagnose(cause: Error, from_keytab: bool) -> Error {
    let text = cause.message().to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let known = REMEDIES.iter().find(|(phrases, _)| mentions(phrases));
    let remedy = match (known.map(|(_, remedy)| *remedy), from_keytab) {
        // The library keeps an old ticket in silence when it cannot get a new one.
        (Some(OLD_TICKET), true) => KDC,
        (Some(remedy), _) => remedy,
        // The library's own words are about the empty cache that it would have filled.
        (None, true) if mentions(NO_CREDENTIALS) => {
            return Error::usage("the keytab has no key for it").remedy(KEYTAB_CONTENT);
        }
        (None, false) if mentions(NO_CREDENTIALS) => NO_TICKET,
        (None, _) => return cause,
    };
    let kind = match remedy {
        KDC => Kind::Retryable,
        _ => Kind::Usage,
    };
    cause.with_kind(kind).remedy(remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_an_unknown_client_from_an_unknown_server() {
        let said = |text| diagnose(Error::failed(text), true).to_string();
        let client = said("Client 'ann@A.TEST' not found in Kerberos database");
        assert!(client.contains("check its name and realm"));
        let server = said("Server nn/host@A.TEST not found in Kerberos database");
        assert!(server.contains("the server's principal"));
    }

    #[test]
    fn only_a_kdc_that_is_away_is_worth_retrying() {
        let kind = |text, from_keytab| diagnose(Error::failed(text), from_keytab).kind();
        assert_eq!(kind("Cannot contact any KDC", false), Kind::Retryable);
        assert_eq!(kind("Ticket expired", true), Kind::Retryable);
        assert_eq!(kind("Ticket expired", false), Kind::Usage);
    }

    #[test]
    fn leaves_other_errors_as_they_are() {
        let error = Error::retryable("the server closed the connection");
        assert_eq!(diagnose(error.clone(), false), error);
    }
}
