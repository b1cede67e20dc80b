//! The `ottla` binary as a child process, on free loopback ports and in a directory of its own.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::thread;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tempfile::TempDir;

use super::{Batch, Client, PATIENCE, eventually, files};

/// The names and contents of one broker's `compiled` files. Compiling the default policies in each
/// would take longer than all the rest of most tests.
static COMPILED: LazyLock<Vec<(OsString, Vec<u8>)>> = LazyLock::new(|| {
    let broker = Setup::new().brisk().start_as_it_is();
    broker.client().create_topic("t", 1, &[]);
    broker.client().append("t", &Batch::of(["a"]));
    let setup = broker.stop();
    let entries = setup.data_dir().join("compiled").read_dir().unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
});

/// A broker that is not running: its directory and its command line.
pub struct Setup {
    root: TempDir,
    flags: Vec<(String, OsString)>,
    settings: Vec<(String, String)>,
    environment: Vec<(String, String)>,
    open_files_max: Option<usize>,
    is_read_only: bool,
}

impl Setup {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        let data_dir = root.path().join("data");
        let (flags, settings, environment, open_files_max, is_read_only) = Default::default();
        Self { root, flags, settings, environment, open_files_max, is_read_only }
            .flag("--listen", "127.0.0.1:0")
            .flag("--http", "127.0.0.1:0")
            .flag("--data-dir", data_dir)
    }

    /// Gives a flag, in place of its earlier value.
    pub fn flag(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self = self.without_flag(name);
        self.flags.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn without_flag(mut self, name: &str) -> Self {
        self.flags.retain(|(earlier, _)| earlier != name);
        self
    }

    /// Gives a broker setting, in place of its earlier value.
    pub fn set(mut self, key: &str, value: impl Display) -> Self {
        self.settings.retain(|(earlier, _)| earlier != key);
        self.settings.push((key.to_owned(), value.to_string()));
        self
    }

    /// The broker inherits no environment, so that it never sees a developer's AWS keys.
    pub fn env(mut self, key: &str, value: impl Display) -> Self {
        self.environment.push((key.to_owned(), value.to_string()));
        self
    }

    /// Starts the broker under this limit, which it cannot raise.
    pub fn open_files_max(self, limit: usize) -> Self {
        Self { open_files_max: Some(limit), ..self }
    }

    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// Runs retention, uploads and evictions many times a second.
    pub fn brisk(self) -> Self {
        self.set("log.retention.check.interval.ms", 50)
            .set("remote.log.manager.task.interval.ms", 50)
    }

    /// Tiers every topic to [`Self::tier_dir`].
    pub fn tiered(self) -> Self {
        fs::create_dir_all(self.tier_dir()).unwrap();
        let url = format!("file://{}", self.tier_dir().display());
        self.flag("--tier", url)
    }

    /// Holds the other directories, and any file that a test wants to put there.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.root().join("data")
    }

    pub fn tier_dir(&self) -> PathBuf {
        self.root().join("tier")
    }

    /// The local segment files of a topic's partition 0, oldest first.
    pub fn segments(&self, topic: &str) -> Vec<PathBuf> {
        let mut paths = files(&self.data_dir().join("volume-1/logs"), "log");
        paths.retain(|path| path.parent().unwrap().ends_with(format!("{topic}-0")));
        paths
    }

    /// The segments in the tier, of all topics.
    pub fn objects(&self) -> Vec<PathBuf> {
        files(&self.tier_dir(), "segment")
    }

    pub fn start(self) -> Broker {
        if !self.data_dir().exists() && !self.is_read_only {
            let cache = self.data_dir().join("compiled");
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&cache).unwrap();
            COMPILED.iter().for_each(|(name, code)| fs::write(cache.join(name), code).unwrap());
        }
        self.start_as_it_is()
    }

    /// Without the compiled policies that spare other tests the wait.
    pub fn start_as_it_is(self) -> Broker {
        let (process, line) = self.spawn();
        let addresses = line.trim_end().strip_prefix("ottla ready kafka=");
        let Some((kafka, http)) = addresses.and_then(|rest| rest.split_once(" http=")) else {
            panic!("expected the ready line, got {line:?}");
        };
        let kafka = kafka.split(',').next().unwrap().parse().unwrap();
        Broker { process, kafka, http: http.parse().unwrap(), setup: self }
    }

    /// Expects the broker to refuse to start, and returns what it says.
    pub fn fail_to_start(&self) -> String {
        let (mut process, line) = self.spawn();
        assert_eq!(line, "", "the broker started");
        assert!(process.wait().code().is_some_and(|code| code != 0));
        process.log()
    }

    /// The process and its first line of output, which is empty if it exits without one.
    fn spawn(&self) -> (Process, String) {
        let log = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let binary = env!("CARGO_BIN_EXE_ottla");
        let mut command = Command::new(binary);
        if let Some(limit) = self.open_files_max {
            command = Command::new("/bin/sh");
            command.args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" "$@""#), binary]);
        }
        command.arg("serve").current_dir(self.root()).env_clear().envs(self.environment.clone());
        command.args(self.is_read_only.then_some("--read-only"));
        for (name, value) in &self.flags {
            command.arg(name).arg(value);
        }
        for (key, value) in &self.settings {
            command.arg("--set").arg(format!("{key}={value}"));
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut process = Process { child: command.spawn().unwrap(), log };

        let mut stdout = BufReader::new(process.child.stdout.take().unwrap());
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let mut line = String::new();
            stdout.read_line(&mut line).unwrap();
            sender.send(line)
        });
        let line = receiver.recv_timeout(PATIENCE).expect("the broker neither starts nor exits");
        (process, line)
    }
}

/// A running broker. Dropping it kills it.
pub struct Broker {
    process: Process,
    /// Of the first volume that was online at the start.
    pub kafka: SocketAddr,
    pub http: SocketAddr,
    pub setup: Setup,
}

impl Broker {
    /// With every setting at its default.
    pub fn start() -> Self {
        Setup::new().start()
    }

    /// A new connection.
    pub fn client(&self) -> Client {
        Client::connect(self.kafka)
    }

    /// `kill -9`.
    pub fn kill(self) -> Setup {
        self.setup
    }

    /// Sends SIGTERM and expects status 0.
    pub fn stop(self) -> Setup {
        self.stop_with(Signal::TERM)
    }

    pub fn stop_with(self, signal: Signal) -> Setup {
        self.stop_and_read_log(signal).0
    }

    pub fn stop_and_read_log(mut self, signal: Signal) -> (Setup, String) {
        self.signal(signal);
        let status = self.process.wait();
        assert!(status.success(), "the broker stopped with {status}");
        (self.setup, self.process.log())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.child), signal).unwrap();
    }

    /// Returns once every thread stands still.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        waitpid(Some(Pid::from_child(&self.process.child)), WaitOptions::UNTRACED).unwrap();
    }

    #[cfg(target_os = "linux")]
    pub fn limit_open_files(&self, limit: u64) {
        use rustix::process::{Resource, Rlimit, prlimit};
        let limit = Rlimit { current: Some(limit), maximum: Some(limit) };
        prlimit(Some(Pid::from_child(&self.process.child)), Resource::Nofile, limit).unwrap();
    }

    #[cfg(target_os = "linux")]
    pub fn open_files(&self) -> Vec<PathBuf> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.process.child.id())).unwrap();
        descriptors.filter_map(|it| it.ok()?.path().read_link().ok()).collect()
    }

    /// The bytes that it has resident, without those of files.
    #[cfg(target_os = "linux")]
    pub fn resident_bytes(&self) -> usize {
        self.figure("status", "RssAnon:") << 10
    }

    /// All that it has read since its start, from the disk or the page cache.
    #[cfg(target_os = "linux")]
    pub fn bytes_read(&self) -> usize {
        self.figure("io", "rchar:")
    }

    #[cfg(target_os = "linux")]
    fn figure(&self, file: &str, label: &str) -> usize {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.process.child.id())).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix(label)).unwrap();
        line.trim().trim_end_matches(" kB").parse().unwrap()
    }

    /// Each thread's name and niceness.
    #[cfg(target_os = "linux")]
    pub fn threads(&self) -> Vec<(String, i32)> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.child.id())).unwrap();
        let stats = threads.filter_map(|it| fs::read_to_string(it.ok()?.path().join("stat")).ok());
        Vec::from_iter(stats.map(|stat| {
            let (name, rest) = stat.split_once('(').unwrap().1.rsplit_once(") ").unwrap();
            (name.to_owned(), rest.split(' ').nth(16).unwrap().parse().unwrap())
        }))
    }

    /// What this process has written to standard error so far.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// The body of a successful HTTP GET.
    pub fn get(&self, path: &str) -> String {
        http_get(self.http, path)
    }

    /// Takes a request line and any headers, and gives the status and the body.
    pub fn request(&self, head: &str, body: &[u8]) -> (u16, String) {
        http_request(self.http, head, body)
    }

    /// The sum of a metric's series that have all of `labels`, each written `name="value"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let page = self.get("/metrics");
        let samples = page.lines().filter_map(|line| line.rsplit_once(' '));
        samples
            .filter(|(series, _)| series.split('{').next() == Some(name))
            .filter(|(series, _)| labels.iter().all(|label| series.contains(label)))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .sum()
    }
}

struct Process {
    child: Child,
    log: tempfile::TempPath,
}

impl Process {
    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    fn wait(&mut self) -> ExitStatus {
        eventually("the broker exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        let log = self.log();
        // The test runner shows this only if the test fails.
        eprintln!("--- the log of broker process {} ---\n{log}", self.child.id());
        // A task that panics only closes a connection, which a test could take for a refusal.
        let panicked =
            log.lines().any(|line| line.contains("thread '") && line.contains("' panicked at"));
        assert!(thread::panicking() || !panicked, "the broker panicked");
    }
}

pub fn http_get(address: SocketAddr, path: &str) -> String {
    let (status, body) = http_request(address, &format!("GET {path} HTTP/1.0\r\n"), b"");
    assert_eq!(status, 200, "{body}");
    body
}

pub fn http_request(address: SocketAddr, head: &str, body: &[u8]) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!("{head}Content-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}
