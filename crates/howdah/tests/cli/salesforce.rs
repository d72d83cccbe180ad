//! `howdah salesforce` against the stand-in, on the local disk.

use std::{fs, path::PathBuf};

use assert_cmd::Command;
use howdah_sim::salesforce::{
    CLIENT_ID, CLIENT_SECRET, DEMO_WSDL, JWT_PRIVATE_KEY, Org, PASSWORD, REFRESH_TOKEN, Sim,
    USERNAME,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{howdah, json, stdout};

struct Setup {
    sim: Sim,
    home: TempDir,
    accounts: Vec<String>,
}

impl Setup {
    fn new() -> Self {
        let mut org = Org::demo(3);
        let accounts = org.generate_aged("Account", 5, 1_000_000).unwrap();
        org.generate_aged("Contact", 4, 1_000_000).unwrap();
        Self {
            sim: Sim::start(org).unwrap(),
            home: tempfile::tempdir().unwrap(),
            accounts,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn write(&self, name: &str, content: &str) {
        fs::write(self.path(name), content).unwrap();
    }

    /// With the stand-in's address but no credentials, in the home folder.
    fn bare(&self, line: &str) -> Command {
        let mut command = howdah();
        command
            .current_dir(self.home.path())
            .env("HOME", self.home.path());
        command
            .arg("salesforce")
            .args(line.split(' '))
            .args(["-a", self.sim.url()]);
        command
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.bare(line);
        command.args(["-b", "lake", "--client-id", CLIENT_ID]);
        command.env("HOWDAH_SALESFORCE_CLIENT_SECRET", CLIENT_SECRET);
        command
    }

    fn objects(&self, line: &str, exit_code: i32) -> Value {
        json(&mut self.command(line), exit_code)["result"]["objects"].take()
    }

    fn edit_an_account(&self) {
        self.sim.org().edit("Account", &self.accounts[0]).unwrap();
    }
}

fn stderr(command: &mut Command, exit_code: i32) -> String {
    String::from_utf8(command.assert().code(exit_code).get_output().stderr.clone()).unwrap()
}

#[test]
fn salesforce2hadoops_command_lines_work_with_flags_on_either_side_of_the_verb() {
    let setup = Setup::new();
    setup.write("enterprise.wsdl", DEMO_WSDL);
    let base = format!("file://{}", setup.path("lake").display());
    let short = format!(
        "init -u {USERNAME} -p {PASSWORD} -b {base} -w enterprise.wsdl -v 37.0 Account Contact"
    );
    assert!(stdout(&mut setup.bare(&short)).contains("Account  created"));
    for file in ["schema.avsc", "schemas/1.avsc", "descriptor.properties"] {
        assert!(setup.path("lake/account/.metadata").join(file).is_file());
    }
    let schema = fs::read_to_string(setup.path("lake/account/.metadata/schema.avsc")).unwrap();
    assert!(!schema.contains("logicalType"));
    assert_eq!(
        stdout(&mut setup.bare("schema -w enterprise.wsdl account")).trim_end(),
        schema
    );

    setup.edit_an_account();
    // Hadoop's local file system would refuse the new state under these old checksums.
    setup.write(".sf2hadoop/.state.crc", "stale");
    setup.sim.org().advance(600);
    let long = format!(
        "--username {USERNAME} --password={PASSWORD} --basepath {base} --wsdl enterprise.wsdl --api-version 37.0 update Account Task"
    );
    let result = json(&mut setup.bare(&long), 0);
    assert_eq!(result["result"]["objects"][0]["updated"], 1);
    assert_eq!(
        result["notes"],
        json!(["Task has never been initialized! Skipping..."])
    );
    let state = fs::read_to_string(setup.path(".sf2hadoop/state")).unwrap();
    assert!(state.lines().count() == 2 && state.contains("Contact,") && !state.ends_with('\n'));
    assert!(!setup.path(".sf2hadoop/.state.crc").exists());
}

#[test]
fn every_login_works_from_files_and_no_secret_is_shown_or_stored() {
    let setup = Setup::new();
    setup.sim.org().settings.rotate_refresh_tokens = true;
    setup.write("password", &format!("\u{feff}{PASSWORD}\r\n"));
    setup.write("secret", &format!("{CLIENT_SECRET}\n"));
    setup.write("key.pem", JWT_PRIVATE_KEY);
    let refresh = format!(
        "--client-id {CLIENT_ID} --client-secret-file secret --refresh-token {REFRESH_TOKEN}"
    );
    let mut shown = String::new();
    for login in [
        &format!("-u {USERNAME} --password-file password"),
        &format!("--client-id {CLIENT_ID} --client-secret-file secret"),
        &format!("--client-id {CLIENT_ID} -u {USERNAME} --private-key-file key.pem"),
        &refresh,
        &refresh,
    ] {
        shown += &json(&mut setup.bare(&format!("init -b lake {login} Account")), 0).to_string();
    }
    let mut wrong = setup.bare(&format!(
        "init -b lake -u {USERNAME} -p -{PASSWORD} Account"
    ));
    shown += &String::from_utf8_lossy(&wrong.assert().failure().get_output().stderr);
    for entry in fs::read_dir(setup.path("lake/account/_howdah/journal")).unwrap() {
        shown += &fs::read_to_string(entry.unwrap().path()).unwrap();
    }
    assert!(
        [PASSWORD, CLIENT_SECRET, REFRESH_TOKEN]
            .iter()
            .all(|secret| !shown.contains(secret))
    );
}

#[test]
fn wrong_usage_exits_with_2_before_any_request() {
    let setup = Setup::new();
    for (line, saying) in [
        ("init Account", "-b"),
        ("init -b lake", "no object is named"),
        ("init -b lake ../etc", "not an object's API name"),
        ("init -b lake Account", "no login is given"),
        ("init -b lake -p x Account", "needs -u"),
        ("init -b lake --format orc Account", "avro or parquet"),
        ("status -b lake --max-age soon", "such as 90m"),
        ("status -b lake", "no datasets under"),
        ("ddl -b lake Account", "no dataset at"),
    ] {
        let message = stderr(&mut setup.bare(line), 2);
        assert!(message.contains(saying), "{line}: {message}");
    }
    assert_eq!(setup.sim.requests().len(), 0);
    assert!(!setup.path("lake").exists());
}

#[test]
fn some_failures_exit_with_6_and_the_rest_is_committed() {
    let setup = Setup::new();
    let objects = setup.objects("init account,Contcat", 6);
    assert_eq!(
        (&objects[0]["object"], &objects[0]["rows"]),
        (&json!("Account"), &json!(5))
    );
    assert_eq!(objects[1]["outcome"], "failed");
    assert_eq!(objects[1]["error"]["remedy"], "Did you mean Contact?");
}

#[test]
fn dry_run_verify_repair_status_and_undo_go_together() {
    let setup = Setup::new();
    assert_eq!(setup.objects("init Account --dry-run", 0)[0]["rows"], 5);
    assert_eq!(fs::read_dir(setup.home.path()).unwrap().count(), 0);
    setup.objects("init Account Contact --format parquet --codec zstd", 0);
    setup.edit_an_account();

    let output = setup
        .command("verify --all")
        .assert()
        .code(3)
        .get_output()
        .stdout
        .clone();
    assert!(
        String::from_utf8(output)
            .unwrap()
            .contains(&format!("Account: 1 different: {}", setup.accounts[0]))
    );
    let repaired = setup.objects("verify --repair Account", 0);
    assert!(repaired[0]["outcome"] == "repaired" && repaired[0]["held_bytes"].as_u64() > Some(0));
    setup.objects("verify --full Account", 0);
    howdah()
        .args(["runs", "undo"])
        .arg(setup.path("lake/account"))
        .assert()
        .success();
    setup.objects("verify Account", 3);

    assert_eq!(
        setup.objects("status --max-age 1d", 0)[1]["outcome"],
        "fresh"
    );
    let three_days_ago = setup.sim.org().now() - 3 * 86_400;
    setup.sim.org().set_time(three_days_ago);
    setup.objects("init Task", 0);
    assert_eq!(
        setup.objects("status --max-age 1d", 1)[2]["outcome"],
        "stale"
    );
}

#[test]
fn on_commit_gets_values_but_no_secret_and_is_tried_again_after_it_fails() {
    let setup = Setup::new();
    let with_hook = |hook: &str| {
        let mut command = setup.bare("init Account");
        command.args([
            "-b",
            "it's $(here)",
            "--client-id",
            CLIENT_ID,
            "--on-commit",
            hook,
        ]);
        command.env("HOWDAH_SALESFORCE_CLIENT_SECRET", CLIENT_SECRET);
        command
    };
    assert!(stderr(&mut with_hook("exit 9"), 6).contains("--on-commit command failed"));
    let hook = "echo noise; echo \"$HOWDAH_OBJECT|$HOWDAH_DATASET|$HOWDAH_SALESFORCE_CLIENT_SECRET\" >> log";
    for _ in 0..2 {
        json(&mut with_hook(hook), 0);
    }
    let log = fs::read_to_string(setup.path("log")).unwrap();
    assert!(
        log.starts_with("Account|file:///")
            && log.ends_with("/it's $(here)/account|\n")
            && log.lines().count() == 1,
        "{log}"
    );
    assert!(
        stdout(setup.bare("ddl Account").args(["-b", "it's $(here)"]))
            .contains("/it\\'s $(here)/account'")
    );
}

#[test]
fn ddl_suits_the_format() {
    let setup = Setup::new();
    setup.objects("init Account", 0);
    setup.objects("init Contact --format parquet", 0);
    let tables = stdout(&mut setup.command("ddl --all"));
    assert!(
        tables.contains("/lake/account/.metadata/schema.avsc');")
            && tables.contains("`Birthdate` DATE,")
    );
    let history = stdout(&mut setup.command("ddl --history contact"));
    assert!(
        history.contains("`contact_history`")
            && history.contains("`howdah_changed_at` TIMESTAMP\n")
    );
    assert!(stdout(&mut setup.command("schema Contact")).contains("timestamp-millis"));
}

#[test]
fn the_tasks_run_in_other_processes() {
    use howdah_salesforce::{Lake, Options, Selection, StateFile};
    use howdah_salesforce_api::{Client, Config, Credentials};

    let setup = Setup::new();
    setup.objects("init Account", 0);
    fs::remove_dir_all(setup.path("lake/account/_howdah")).unwrap();
    setup.edit_an_account();
    setup.sim.org().generate("Account", 1).unwrap();

    let mut context =
        howdah_job::Context::new(howdah_store::Stores::with_conf(Default::default()), "test");
    context.engine = howdah_job::Engine::Processes {
        program: env!("CARGO_BIN_EXE_howdah").into(),
        arguments: vec!["task".into()],
    };
    let at = |name| {
        context
            .stores
            .resolve(setup.path(name).to_str().unwrap())
            .unwrap()
    };
    let lake = Lake {
        hive: None,
        base: at("lake"),
        state: StateFile::new(at("state")),
    };
    let credentials = Credentials::Password {
        username: USERNAME.into(),
        password: PASSWORD.into(),
    };
    let org = howdah_salesforce::Org::new(
        Client::login(Config::new(setup.sim.url(), credentials)).unwrap(),
        None,
    );
    let (objects, options) = (Selection::named(&["Account"]), Options::default());
    assert_eq!(
        howdah_salesforce::update(&context, &org, &lake, &objects, &options)
            .unwrap()
            .failure(),
        None
    );
    assert_eq!(
        howdah_salesforce::compact(&context, &lake, &objects, &options)
            .unwrap()
            .objects[0]
            .files,
        1
    );
    assert_eq!(setup.objects("verify --full Account", 0)[0]["rows"], 6);
}

#[test]
fn the_old_tool_s_colon_between_flag_and_value_works() {
    let Setup { sim, home, .. } = Setup::new();
    let mut command = howdah();
    command
        .env("HOME", home.path())
        .args(["salesforce", "init", "Account"]);
    command.arg(format!("--basepath:file://{}/lake", home.path().display()));
    command.args([
        format!("-a:{}", sim.url()),
        format!("-u:{USERNAME}"),
        format!("--password:{PASSWORD}"),
    ]);
    json(&mut command, 0);
    assert!(
        home.path()
            .join("lake/account/.metadata/schema.avsc")
            .exists()
    );
}
