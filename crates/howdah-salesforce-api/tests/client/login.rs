use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use howdah_core::{Kind, Secret, parallel_map};
use howdah_salesforce_api::*;
use howdah_sim::salesforce::{
    CLIENT_ID, CLIENT_SECRET, Effect, Fault, JWT_PRIVATE_KEY, PASSWORD, REFRESH_TOKEN, Route, Sim,
    USERNAME,
};

use crate::support::*;

fn password(password: &str) -> Credentials {
    Credentials::Password {
        username: USERNAME.into(),
        password: password.into(),
    }
}

fn jwt(key: &str) -> Credentials {
    Credentials::Jwt {
        client_id: CLIENT_ID.into(),
        username: USERNAME.into(),
        private_key_pem: key.into(),
        audience: None,
    }
}

fn refresh(seed: Option<&str>, file: &Path) -> Credentials {
    Credentials::RefreshToken {
        client_id: CLIENT_ID.into(),
        client_secret: Some(CLIENT_SECRET.into()),
        seed: seed.map(Secret::from),
        file: file.into(),
    }
}

fn login_with(sim: &Sim, credentials: Credentials) -> ApiResult<Client> {
    Client::login(config(sim.url(), credentials))
}

fn rotating_sim() -> Sim {
    let sim = sim_with(0);
    sim.org().settings.rotate_refresh_tokens = true;
    sim
}

#[test]
fn every_login_gives_the_org_and_outlives_its_session() {
    let sim = rotating_sim();
    let folder = tempfile::tempdir().unwrap();
    for credentials in [
        client_credentials(),
        jwt(JWT_PRIVATE_KEY),
        password(PASSWORD),
        refresh(Some(REFRESH_TOKEN), &folder.path().join("token")),
    ] {
        let client = login_with(&sim, credentials).unwrap();
        assert_eq!(client.org_id(), sim.org().id);
        sim.expire_sessions();
        assert_eq!(client.describe("account").unwrap().name, "Account");
        let shown = format!("{client:?}");
        for secret in [CLIENT_SECRET, PASSWORD, REFRESH_TOKEN, "PRIVATE KEY", "!"] {
            assert!(!shown.contains(secret), "{secret} is in {shown}");
        }
    }
}

#[test]
fn the_login_url_may_be_typed_loosely() {
    let sim = sim_with(0);
    for suffix in ["/", " ", "/services/Soap/u/37.0", "/services/oauth2/token"] {
        let url = format!("{}{suffix}", sim.url());
        Client::login(config(&url, password(PASSWORD))).unwrap();
    }
}

#[test]
fn login_and_data_calls_settle_their_versions_separately() {
    let sim = sim_with(150);
    for (oldest, pinned, login, data) in [
        (31, Some(37), "37.0", 47),
        (31, Some(27), "31.0", 47),
        (41, Some(37), "64.0", 47),
        (31, Some(66), "64.0", 66),
        (31, None, "64.0", 68),
    ] {
        sim.org().settings.min_version = oldest;
        let mut config = config(sim.url(), password(PASSWORD));
        config.api_version = pinned.map(ApiVersion);
        let client = Client::login(config).unwrap();
        let requests = sim.requests();
        let last_login = requests
            .iter()
            .rfind(|request| request.route == Route::SoapLogin);
        assert!(last_login.unwrap().path.ends_with(login), "{pinned:?}");
        assert_eq!(client.api_version(), ApiVersion(data));
        assert_reads_exactly(&sim, &client, THING, Transport::Auto);
    }
}

#[test]
fn says_when_the_org_has_turned_password_login_off() {
    let sim = sim_with(0);
    sim.org().settings.soap_login = false;
    let error = login_with(&sim, password(PASSWORD)).unwrap_err();
    assert_eq!(error.kind(), Kind::Usage);
    assert_mentions(
        &error,
        "the org has turned off login by user name and password",
    );
    assert_mentions(&error, "client credentials");
}

#[test]
fn a_wrong_password_is_tried_once_and_an_outage_again() {
    let sim = sim_with(0);
    let error = login_with(&sim, password("</password>&wrong")).unwrap_err();
    assert_mentions(&error, "INVALID_LOGIN");
    assert_eq!(sim.count(Route::SoapLogin), 1);

    for (route, credentials) in [
        (Route::SoapLogin, password(PASSWORD)),
        (Route::Token, client_credentials()),
    ] {
        sim.fail(Fault::on(route, Effect::Status(503)));
        sim.fail(Fault::on(route, Effect::CutBody));
        login_with(&sim, credentials).unwrap();
    }
}

#[test]
fn a_key_that_is_no_key_is_named_as_the_cause() {
    let error = login_with(&sim_with(0), jwt("-----BEGIN CERTIFICATE-----")).unwrap_err();
    assert_eq!(error.kind(), Kind::Usage);
    assert_mentions(&error, "private key");
}

#[test]
fn concurrent_runs_take_turns_with_a_rotating_token() {
    let sim = rotating_sim();
    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (folder.path().join("token"), folder.path().join("link"));
    fs::write(&file, format!("\u{feff}{REFRESH_TOKEN} \r\n")).unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    parallel_map(6, [&file, &link].repeat(6), |path| {
        login_with(&sim, refresh(None, path)).unwrap();
    });
    assert_eq!(
        fs::read_to_string(&file).unwrap().trim(),
        sim.refresh_token()
    );
    assert!(link.is_symlink());
    assert_eq!(
        fs::read_dir(&folder).unwrap().count(),
        3,
        "token, link and lock"
    );
}

#[test]
fn a_token_from_a_flag_leads_to_its_successors() {
    let sim = rotating_sim();
    let home = tempfile::tempdir().unwrap();
    let file = refresh_token_file(&home.path().join("new"), &REFRESH_TOKEN.into());
    // The replacement is saved even though this login then fails.
    sim.fail(Fault::on(Route::Versions, Effect::Status(403)));
    login_with(&sim, refresh(Some(REFRESH_TOKEN), &file)).unwrap_err();
    for _ in 0..2 {
        login_with(&sim, refresh(Some(REFRESH_TOKEN), &file)).unwrap();
    }
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );
}

#[test]
fn a_token_is_not_redeemed_unless_its_successor_can_be_saved() {
    let sim = rotating_sim();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("token");
    fs::write(&file, REFRESH_TOKEN).unwrap();
    fs::create_dir(folder.path().join("token.lock")).unwrap();
    let error = login_with(&sim, refresh(None, &file)).unwrap_err();
    assert_mentions(&error, "writable folder");
    assert_eq!(sim.count(Route::Token), 0);
}

#[test]
fn a_rejected_grant_is_never_sent_again() {
    let sim = rotating_sim();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("token");
    let client = login_with(&sim, refresh(Some(REFRESH_TOKEN), &file)).unwrap();
    fs::write(&file, "revoked").unwrap();
    sim.expire_sessions();
    sim.clear_requests();
    for outcome in parallel_map(4, 0..8, |_| client.objects()) {
        assert_mentions(&outcome.unwrap_err(), "invalid_grant");
    }
    assert_eq!(sim.count(Route::Token), 1);
}

#[test]
fn the_time_is_the_servers() {
    let sim = sim_with(0);
    sim.org().set_time(1_500_000_000);
    let client = login(&sim);
    assert_eq!(client.server_time().as_second(), 1_500_000_000);
    sim.org().advance(60);
    client.objects().unwrap();
    assert_eq!(client.server_time().as_second(), 1_500_000_060);
}
