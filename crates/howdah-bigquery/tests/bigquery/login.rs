use howdah_bigquery::{Client, Credentials, Options};
use howdah_core::{Kind, Result};
use howdah_sim::bigquery::{Route, Sim};
use serde_json::{Value as Json, json};

use crate::{file, options};

fn look(sim: &Sim, credentials: Credentials) -> Result<()> {
    let client = Client::new(&Options {
        credentials: Some(credentials),
        ..options(sim)
    })?;
    client.table(&"p.d.t".parse()?).map(drop)
}

#[test]
fn one_token_serves_until_it_is_refused() {
    let sim = Sim::start().unwrap();
    let (client, id) = (
        Client::new(&options(&sim)).unwrap(),
        "p.d.t".parse().unwrap(),
    );
    assert!(client.table(&id).unwrap().is_none());
    assert_eq!(
        client.finalize("projects/p/datasets/d/tables/t/streams/s"),
        Ok(None)
    );
    assert_eq!(sim.count(Route::Token), 1);
    sim.control(json!({"op": "expire_tokens"})).unwrap();
    assert_eq!(client.table(&id).unwrap_err().kind(), Kind::Retryable);
    client.table(&id).unwrap();
    assert_eq!(sim.count(Route::Token), 2);
}

#[test]
fn defaults_are_the_variable_then_gcloud_then_the_machine() {
    let (sim, gcloud) = (Sim::start().unwrap(), tempfile::tempdir().unwrap());
    let user = json!({
        "type": "authorized_user", "client_id": "id", "client_secret": "secret",
        "refresh_token": "sim-refresh-token", "token_uri": format!("{}/token", sim.url()),
    });
    std::fs::write(
        gcloud.path().join("application_default_credentials.json"),
        user.to_string(),
    )
    .unwrap();
    let key = file(sim.key());
    let variables = [
        (
            "GOOGLE_APPLICATION_CREDENTIALS",
            key.path().to_str().unwrap(),
        ),
        ("CLOUDSDK_CONFIG", gcloud.path().to_str().unwrap()),
        ("GCE_METADATA_HOST", sim.url().trim_start_matches("http://")),
    ];
    for (unset, expected) in ["agent@", "gcloud", "this machine"].into_iter().enumerate() {
        let variable = |name: &str| {
            Some(
                variables[unset..]
                    .iter()
                    .find(|it| it.0 == name)?
                    .1
                    .to_owned(),
            )
        };
        let found = Credentials::find(None, variable).unwrap();
        assert!(format!("{found:?}").starts_with(expected));
        look(&sim, found).unwrap();
    }
    let emulated = Credentials::find(Some(sim.url()), |_| None).unwrap();
    assert_eq!(format!("{emulated:?}"), "nobody");
    assert!(
        look(&sim, emulated)
            .unwrap_err()
            .to_string()
            .contains("Name a key file")
    );
}

#[test]
fn a_bad_key_is_explained_and_never_shown() {
    let sim = Sim::start().unwrap();
    let changed = |name: &str, value: &str| {
        let mut key: Json = sim.key().parse().unwrap();
        key[name] = value.into();
        key.to_string()
    };
    for (content, expected) in [
        (
            changed("client_email", "other@example.com"),
            "cannot log in as other@example.com: Invalid JWT",
        ),
        (
            changed(
                "private_key",
                "-----BEGIN PRIVATE KEY-----\nMIIEvAIB\n-----END PRIVATE KEY-----",
            ),
            "damaged",
        ),
        (
            changed("type", "external_account"),
            "no credentials of type external_account",
        ),
        (sim.key()[..900].to_owned(), "no Google key in JSON"),
    ] {
        let outcome = Credentials::from_file(file(content).path()).and_then(|it| look(&sim, it));
        let error = outcome.unwrap_err().to_string();
        assert!(
            error.contains(expected) && !error.contains("MII"),
            "{error}"
        );
    }
    let saved_on_windows = format!("\u{feff}{}\r\n", sim.key());
    look(
        &sim,
        Credentials::from_file(file(saved_on_windows).path()).unwrap(),
    )
    .unwrap();
}

#[test]
fn credentials_go_only_over_tls_or_loopback() {
    // Making a client opens no connection.
    let sim = Sim::start().unwrap();
    let plain = Options {
        grpc_endpoint: Some("http://emulator.invalid".into()),
        ..options(&sim)
    };
    assert!(
        Client::new(&plain)
            .err()
            .unwrap()
            .message()
            .contains("unencrypted")
    );
    assert!(
        Client::new(&Options {
            credentials: Some(Credentials::anonymous()),
            ..plain
        })
        .is_ok()
    );
}
