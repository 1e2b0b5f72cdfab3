//! Talks to `query.py`, which stays up so that each query costs no start of Python.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use super::Engine;

pub struct Driver(Mutex<(Command, Option<Child>)>);

impl Driver {
    pub fn new(dbt: &Path, engine: Engine, address: &str, database: &str) -> Self {
        let mut command = Command::new(dbt.with_file_name("python"));
        command.args([
            "-c",
            include_str!("query.py"),
            &format!("{engine:?}").to_lowercase(),
            address,
            database,
        ]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Driver(Mutex::new((command, None)))
    }

    pub fn run(&self, statements: &[&str]) -> Result<Vec<String>, String> {
        let (command, child) = &mut *self.0.lock().unwrap();
        let child = child.get_or_insert_with(|| command.spawn().unwrap());
        writeln!(child.stdin.as_mut().unwrap(), "{}", serde_json::json!(statements)).unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let mut reply: serde_json::Value = serde_json::from_str(&line).unwrap();
        match reply["error"].as_str() {
            Some(error) => Err(error.to_owned()),
            None => Ok(serde_json::from_value(reply["rows"].take()).unwrap()),
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Ok((_, Some(child))) = self.0.get_mut() {
            // Closing its input ends it.
            child.wait().unwrap();
        }
    }
}
