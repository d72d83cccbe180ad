//! Spark's driver as a child process. `launcher/Launcher.java` is its side, and has the protocol.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufRead, BufReader, BufWriter, Read, Write},
    path::PathBuf,
    process::{Child, ChildStdin, Command, Stdio},
    sync::{
        Arc, Once,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
        mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    },
    time::{Duration, Instant},
};

use howdah_core::{Error, Progress, Result, ResultExt};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::SparkOptions;

const LAUNCHER: &[u8] = include_bytes!("../../launcher/launcher.jar");
/// Starts each line that is meant for us; Spark may log to standard output too.
const MARKER: &str = "@howdah ";
/// The id under which the driver says that it has started.
const START: u64 = 0;
/// How long Spark may be silent before the user hears of it, and how long it may take to stop.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) enum Reply {
    Started(String),
    Slots(usize),
    Answer(usize, String),
    Failed(String),
}

/// Who waits for replies to each request. `None` once the driver has gone.
type Listeners = Arc<Mutex<Option<HashMap<u64, Sender<Reply>>>>>;

#[derive(Debug)]
pub(super) struct Driver {
    child: Child,
    input: Mutex<Option<BufWriter<ChildStdin>>>,
    listeners: Listeners,
    last_id: AtomicU64,
    log: PathBuf,
    progress: Progress,
    has_waited: Once,
    has_failed: AtomicBool,
    /// Private to the user. It holds the launcher, and by default the log.
    folder: TempDir,
}

impl Driver {
    pub fn start(options: &SparkOptions, progress: &Progress) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("howdah-spark-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()
            .context("the temporary folder")?;
        let jar = folder.path().join("howdah-launcher.jar");
        std::fs::write(&jar, LAUNCHER).context(jar.display())?;
        let log = options
            .log
            .clone()
            .unwrap_or_else(|| folder.path().join("spark.log"));
        let log_file = File::options()
            .create(true)
            .append(true)
            .open(&log)
            .context(log.display())?;
        let mut child = Command::new(&options.submit)
            .args(["--name", &options.name])
            .args(&options.arguments)
            .args(["--deploy-mode", "client", "--class", "howdah.Launcher"])
            .args([&jar, &options.program])
            .arg(options.memory.div_ceil(1 << 20).to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log_file.try_clone()?)
            .spawn()
            .map_err(|error| {
                Error::usage(format!("cannot run {}: {error}", options.submit.display()))
                    .remedy("Set SPARK_HOME, or give --spark-submit")
            })?;
        let (input, output) = (child.stdin.take(), child.stdout.take());
        let driver = Self {
            child,
            input: Mutex::new(input.map(BufWriter::new)),
            listeners: Arc::new(Mutex::new(Some(HashMap::new()))),
            last_id: AtomicU64::new(START),
            log,
            progress: progress.clone(),
            has_waited: Once::new(),
            has_failed: AtomicBool::new(false),
            folder,
        };
        let (start, listeners) = (driver.listen(START), driver.listeners.clone());
        std::thread::spawn(move || output.map(|output| dispatch(output, log_file, &listeners)));
        if let Reply::Started(application) = start.next()? {
            progress.note(format_args!("Spark application {application}"));
        }
        drop(start);
        Ok(driver)
    }

    pub fn slots(&self) -> Result<usize> {
        match self
            .request(|id, out| Ok(writeln!(out, "slots {id}")?))?
            .next()?
        {
            Reply::Slots(slots) => Ok(slots.max(1)),
            _ => Err(self.failure("the driver's reply is garbled")),
        }
    }

    /// Starts a job. `lines` are the briefing, and then `count` orders.
    pub fn submit(&self, name: &str, count: usize, lines: &[u8]) -> Result<Request<'_>> {
        self.request(|id, out| {
            writeln!(out, "stage {id} {count} {}", name.escape_default())?;
            Ok(out.write_all(lines)?)
        })
    }

    fn request(
        &self,
        write: impl FnOnce(u64, &mut dyn Write) -> Result<()>,
    ) -> Result<Request<'_>> {
        let request = self.listen(self.last_id.fetch_add(1, Relaxed) + 1);
        self.send(|out| write(request.id, out))?;
        Ok(request)
    }

    fn send(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut input = self.input.lock();
        let out = input
            .as_mut()
            .ok_or_else(|| self.failure("the driver has ended"))?;
        write(out).and_then(|()| Ok(out.flush()?)).map_err(|error| {
            // Nothing can follow half a request.
            *input = None;
            self.failure(&format!("cannot reach the driver ({error})"))
        })
    }

    fn listen(&self, id: u64) -> Request<'_> {
        let (sender, replies) = channel();
        if let Some(listeners) = &mut *self.listeners.lock() {
            listeners.insert(id, sender);
        }
        Request {
            driver: self,
            id,
            replies,
        }
    }

    fn tell_of_waiting(&self) {
        self.has_waited.call_once(|| {
            let log = self.log.display();
            (self.progress).note(format_args!(
                "Waiting for Spark. If it finds no room for executors, {log} says so"
            ));
        });
    }

    fn failure(&self, cause: &str) -> Error {
        self.has_failed.store(true, Relaxed);
        Error::retryable(format!("Spark: {cause}"))
            .remedy(format!("Its log is {}", self.log.display()))
    }

    /// The log's last word on what went wrong, without its stack trace.
    fn last_complaint(&self) -> Option<String> {
        let lines = BufReader::new(File::open(&self.log).ok()?)
            .lines()
            .map_while(Result::ok);
        let complains = |line: &String| {
            !line.starts_with(char::is_whitespace)
                && ["Error", "ERROR", "Exception"]
                    .iter()
                    .any(|word| line.contains(word))
        };
        lines.filter(complains).last()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // The end of its input stops the application.
        *self.input.get_mut() = None;
        let asked = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) {
            if asked.elapsed() > PATIENCE && self.child.kill().is_err() {
                break;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let holds_the_log = self.log.starts_with(self.folder.path());
        self.folder
            .disable_cleanup(holds_the_log && self.has_failed.load(Relaxed));
    }
}

/// The replies to one request. Dropping it cancels whatever of it still runs.
pub(super) struct Request<'a> {
    driver: &'a Driver,
    id: u64,
    replies: Receiver<Reply>,
}

impl Request<'_> {
    pub fn next(&self) -> Result<Reply> {
        let reply = self.replies.recv_timeout(PATIENCE).or_else(|cause| {
            if cause == RecvTimeoutError::Timeout {
                self.driver.tell_of_waiting();
            }
            self.replies.recv()
        });
        match reply {
            Ok(Reply::Failed(cause)) => Err(self.driver.failure(&cause)),
            Ok(reply) => Ok(reply),
            Err(_) => {
                let complaint = self.driver.last_complaint();
                let cause = complaint.unwrap_or_else(|| "it gave no reason".to_owned());
                Err(self.driver.failure(&format!("the driver ended: {cause}")))
            }
        }
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        let listened = (self.driver.listeners.lock().as_mut()).and_then(|all| all.remove(&self.id));
        if listened.is_some() {
            // A driver that cannot be reached runs nothing.
            let _ = self
                .driver
                .send(|out| Ok(writeln!(out, "cancel {}", self.id)?));
        }
    }
}

fn dispatch(output: impl Read, mut log: File, listeners: &Listeners) {
    for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        let Some((id, reply)) = line.strip_prefix(MARKER).and_then(parse) else {
            let _ = writeln!(log, "{line}");
            continue;
        };
        if let Some(listener) = listeners.lock().as_ref().and_then(|all| all.get(&id)) {
            let _ = listener.send(reply);
        }
    }
    *listeners.lock() = None;
}

fn parse(line: &str) -> Option<(u64, Reply)> {
    let (id, rest) = line.split_once(' ')?;
    let reply = match rest.split_once(' ')? {
        ("started", application) => Reply::Started(application.to_owned()),
        ("slots", count) => Reply::Slots(count.parse().ok()?),
        ("answer", rest) => {
            let (index, answer) = rest.split_once(' ')?;
            Reply::Answer(index.parse().ok()?, answer.to_owned())
        }
        ("failed", cause) => Reply::Failed(cause.to_owned()),
        _ => return None,
    };
    Some((id.parse().ok()?, reply))
}
