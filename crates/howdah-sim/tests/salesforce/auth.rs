use howdah_sim::salesforce::*;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::Method;
use serde_json::{Value as Json, json};

use crate::{Api, refusal, text};

fn token(api: &Api, form: &[(&str, &str)]) -> Json {
    let request = api.request(Method::POST, "/services/oauth2/token");
    request.form(form).send().unwrap().json().unwrap()
}

fn soap_login(api: &Api, version: &str, password: &str) -> String {
    let body = format!(
        r#"<Envelope><Body><login xmlns="urn:partner.soap.sforce.com">
        <username>{USERNAME}</username><password>{password}</password></login></Body></Envelope>"#
    );
    let request = api.request(Method::POST, &format!("/services/Soap/u/{version}"));
    let request = request.header("content-type", "text/xml").body(body);
    let reply = request.header("soapaction", "login").send().unwrap();
    reply.text().unwrap()
}

#[test]
fn soap_login_depends_on_password_version_and_setting() {
    let api = Api::demo();
    assert!(soap_login(&api, "37.0", PASSWORD).contains("<sessionId>"));
    assert!(soap_login(&api, "37.0", "wrong").contains("INVALID_LOGIN"));
    assert!(soap_login(&api, "30.0", PASSWORD).contains("UNSUPPORTED_API_VERSION"));
    assert!(soap_login(&api, "65.0", PASSWORD).contains("INVALID_OPERATION"));
    api.sim.org().settings.soap_login = false;
    assert!(soap_login(&api, "37.0", PASSWORD).contains("disabled"));
}

#[test]
fn a_jwt_needs_the_right_signature_audience_and_expiry() {
    let api = Api::demo();
    let key = EncodingKey::from_rsa_pem(JWT_PRIVATE_KEY.as_bytes()).unwrap();
    let sign = |audience: &str, lifetime: i64| {
        let expiry = jiff::Timestamp::now().as_second() + lifetime;
        let claims = json!({"iss": CLIENT_ID, "sub": USERNAME, "aud": audience, "exp": expiry});
        jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key).unwrap()
    };
    let accepted = |assertion: &str| {
        let grant = ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
        token(&api, &[grant, ("assertion", assertion)])["access_token"].is_string()
    };
    let good = sign(api.sim.url(), 180);
    assert!(accepted(&good));
    assert!(!accepted(&sign("https://example.com", 180)));
    assert!(!accepted(&sign(api.sim.url(), -600)));

    let other = sign(api.sim.url(), 999);
    let (claims, signature) = (good.rsplit_once('.'), other.rsplit_once('.'));
    let mismatched = format!("{}.{}", claims.unwrap().0, signature.unwrap().1);
    assert!(!accepted(&mismatched));
}

#[test]
fn reusing_a_rotated_refresh_token_revokes_the_grant() {
    let api = Api::demo();
    api.sim.org().settings.rotate_refresh_tokens = true;
    let refresh = |refresh_token: &str| {
        let grant = [("grant_type", "refresh_token"), ("client_id", CLIENT_ID)];
        token(
            &api,
            &[grant[0], grant[1], ("refresh_token", refresh_token)],
        )
    };
    let second = refresh(REFRESH_TOKEN)["refresh_token"].clone();
    assert_eq!(second, api.sim.refresh_token());
    assert_eq!(refresh(REFRESH_TOKEN)["error"], "invalid_grant");
    assert_eq!(refresh(text(&second))["error"], "invalid_grant");
}

#[test]
fn sessions_expire() {
    let api = Api::demo();
    api.sim.org().settings.session_calls = Some(2);
    assert_eq!(api.get("/limits").status(), 200);
    assert_eq!(api.get("/limits").status(), 200);
    assert_eq!(refusal(api.get("/limits")), "401 INVALID_SESSION_ID");
}

#[test]
fn only_current_versions_are_served() {
    let api = Api::demo();
    assert_eq!(api.get("/services/data/v30.0/limits").status(), 410);
    assert_eq!(api.get("/services/data/v69.0/limits").status(), 404);
    let versions = crate::ok(api.get("/services/data"));
    let newest = versions.as_array().unwrap().last().unwrap();
    assert_eq!(newest["version"], "68.0");
    assert_eq!(newest["label"], "Winter '27");
}
