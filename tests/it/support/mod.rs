//! One test context: a dbt project in a temporary folder, with a database of its own.

mod driver;
mod output;
mod treasure_data;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use backstitch::project::ProjectOptions;

use self::driver::Driver;
pub use self::output::Output;

pub const POSTGRES_PASSWORD: &str = "pg-Secret-4f9a1c";
/// Holds what makes dbt start quickly.
const PYTHON_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/setup/python");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    DuckDb,
    Postgres,
    Trino,
}

/// Makes the tests `NAME::duckdb`, `NAME::postgres` and `NAME::trino`, or those listed, from `fn NAME(Lab)`.
#[macro_export]
macro_rules! on_engines {
    ($name:ident) => {
        $crate::on_engines!($name: duckdb, postgres, trino);
    };
    ($name:ident: $($engine:ident),+) => {
        mod $name {$(
            #[test]
            #[ignore = "needs tests/run"]
            fn $engine() {
                if let Some(lab) = $crate::support::Lab::$engine() {
                    super::$name(lab);
                }
            }
        )+}
    };
}

/// A setting that `tests/run` exports. A test that asks for one is marked as ignored, so that plain
/// `cargo test` does not count it. If the setting is missing, it says that it is skipped; in CI it fails.
pub fn need(name: &str) -> Option<String> {
    let value = std::env::var(format!("BACKSTITCH_TEST_{name}")).ok();
    if value.is_none() {
        let runs_ignored = std::env::args().any(|argument| argument.ends_with("-ignored"));
        assert!(runs_ignored, r#"put #[ignore = "needs tests/run"] on this test"#);
        assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "BACKSTITCH_TEST_{name} is not set");
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        announce(&format!("SKIPPED {test}: needs {name}, which tests/run sets up"));
    }
    value
}

pub fn is_soak() -> bool {
    std::env::var_os("BACKSTITCH_TEST_SOAK").is_some()
}

/// Prints a line that the test runner does not capture.
pub fn announce(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub struct Lab {
    pub engine: Engine,
    /// The project's folder.
    pub dir: PathBuf,
    /// The DuckDB file's name, the Postgres database, or the Trino catalog.
    pub database: String,
    /// The target's schema. All tests share Trino's catalog, so start other schemas' names with this.
    pub schema: String,
    pub dbt: PathBuf,
    /// The DuckDB file, or the port.
    pub address: String,
    driver: Driver,
    _folder: tempfile::TempDir,
}

impl Lab {
    pub fn duckdb() -> Option<Lab> {
        Some(Lab::new(Engine::DuckDb, need("DBT")?, String::new(), ""))
    }

    pub fn postgres() -> Option<Lab> {
        Some(Lab::new(Engine::Postgres, need("DBT")?, need("POSTGRES_PORT")?, ""))
    }

    pub fn trino() -> Option<Lab> {
        Some(Lab::new(Engine::Trino, need("DBT")?, need("TRINO_PORT")?, "iceberg"))
    }

    /// On Trino's `memory` catalog, which is quick and cannot delete rows.
    pub fn trino_memory() -> Option<Lab> {
        Some(Lab::new(Engine::Trino, need("DBT")?, need("TRINO_PORT")?, "memory"))
    }

    /// A project with no dbt and no database, for tests that need Rust alone.
    pub fn offline() -> Lab {
        Lab::new(Engine::DuckDb, "/nowhere/dbt".into(), String::new(), "")
    }

    fn new(engine: Engine, dbt: String, port: String, catalog: &str) -> Lab {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let unique = format!("t{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let folder = tempfile::tempdir().unwrap();
        let dir = folder.path().canonicalize().unwrap();
        let dbt = PathBuf::from(dbt);
        let (address, database, schema) = match engine {
            Engine::DuckDb => {
                (dir.join("lab.duckdb").display().to_string(), "lab".into(), "shop".into())
            }
            Engine::Postgres => {
                Driver::new(&dbt, engine, &port, "postgres")
                    .run(&[&format!("create database {unique}")])
                    .unwrap();
                (port, unique, "shop".into())
            }
            Engine::Trino => (port, catalog.to_owned(), unique),
        };
        let driver = Driver::new(&dbt, engine, &address, &database);
        let lab = Lab { engine, dir, database, schema, dbt, address, driver, _folder: folder };
        lab.write("dbt_project.yml", "name: lab\nversion: '1.0'\nprofile: lab\n");
        lab.write_profile("");
        lab
    }

    /// The keys of a target for this lab's database, for use inside YAML braces.
    pub fn target_keys(&self) -> String {
        let Lab { address, database, schema, .. } = self;
        let keys = match self.engine {
            Engine::DuckDb => format!("type: duckdb, path: '{address}'"),
            Engine::Postgres => format!(
                "type: postgres, host: 127.0.0.1, port: {address}, user: backstitch, password: {POSTGRES_PASSWORD}, dbname: {database}"
            ),
            Engine::Trino => format!(
                "type: trino, host: 127.0.0.1, port: {address}, user: tests, catalog: {database}, timezone: UTC"
            ),
        };
        format!("{keys}, schema: {schema}, threads: 2")
    }

    /// A session of the test's own, for transactions that stay open.
    pub fn postgres_client(&self) -> postgres::Client {
        let Lab { address, database, .. } = self;
        let login = format!(
            "host=127.0.0.1 port={address} user=backstitch password={POSTGRES_PASSWORD} dbname={database}"
        );
        postgres::Client::connect(&login, postgres::NoTls).unwrap()
    }

    /// Writes the profile `lab` with the target `dev`. `more` holds further keys, as in `sslmode: require`.
    pub fn write_profile(&self, more: &str) {
        self.write(
            "profiles.yml",
            &format!(
                "lab:\n  target: dev\n  outputs:\n    dev: {{{}, {more}}}\n",
                self.target_keys()
            ),
        );
    }

    pub fn query_with_dbts_python(&mut self) {
        self.driver = Driver::new(&self.dbt, self.engine, &self.address, &self.database);
    }

    /// Writes a file of the project. `$schema` stands for the target's schema.
    pub fn write(&self, path: &str, text: &str) {
        let path = self.dir.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text.replace("$schema", &self.schema)).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs_err::read_to_string(self.dir.join(path)).unwrap()
    }

    /// Copies `tests/fixtures/NAME/` over the project, through `write`.
    pub fn copy_fixture(&self, name: &str) {
        let root = fixture(name);
        for entry in walkdir::WalkDir::new(&root)
            .into_iter()
            .map(Result::unwrap)
            .filter(|entry| entry.file_type().is_file())
        {
            let path = entry.path().strip_prefix(&root).unwrap().to_str().unwrap();
            self.write(path, &std::fs::read_to_string(entry.path()).unwrap());
        }
    }

    /// `program`, ready to start in the project's folder, with this lab's dbt first on PATH.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:/usr/bin:/bin", self.dbt.parent().unwrap().display());
        command
            .current_dir(&self.dir)
            .env("PATH", path)
            .env("HOME", &self.dir)
            .stdin(Stdio::null());
        command.env("DO_NOT_TRACK", "1").env("TZ", "UTC").env_remove("PYTHONDONTWRITEBYTECODE");
        command.env("PYTHONPATH", PYTHON_PATH);
        command
    }

    /// For loading the project in this process.
    pub fn project_options(&self) -> ProjectOptions {
        let env = [("PYTHONPATH".to_owned(), PYTHON_PATH.to_owned())].into();
        ProjectOptions {
            cwd: self.dir.clone(),
            dbt: Some(self.dbt.clone()),
            env,
            ..ProjectOptions::default()
        }
    }

    pub fn backstitch_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_backstitch"));
        command.args(arguments);
        command
    }

    pub fn backstitch(&self, arguments: &[&str]) -> Output {
        self.run(&mut self.backstitch_command(arguments))
    }

    pub fn dbt(&self, arguments: &[&str]) -> Output {
        self.run(self.command(&self.dbt).args(arguments).arg("--no-use-colors"))
    }

    pub fn run(&self, command: &mut Command) -> Output {
        Output::new(command.output().unwrap(), &self.dir)
    }

    /// Runs statements in one session, in which `$schema` stands for the target's schema.
    /// Returns the last one's rows, each as `a|b|NULL`.
    pub fn try_sql(&self, statements: &[&str]) -> Result<Vec<String>, String> {
        let statements: Vec<String> =
            statements.iter().map(|sql| sql.replace("$schema", &self.schema)).collect();
        self.driver.run(&statements.iter().map(String::as_str).collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn execute(&self, statements: &[&str]) {
        self.try_sql(statements).unwrap();
    }

    /// The rows of a query, sorted.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        let mut rows = self.try_sql(&[query]).unwrap();
        rows.sort();
        rows
    }

    /// The tables and views in the target's schema, sorted.
    pub fn tables(&self) -> Vec<String> {
        self.rows("select table_name from information_schema.tables where table_schema = '$schema'")
    }
}
