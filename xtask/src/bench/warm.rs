//! Starting PyTorch's scripts from `warm_torch.py`, which has imported it already.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};

/// Ends when it is dropped, as its input closes.
pub struct WarmTorch {
    server: Child,
    answers: BufReader<ChildStdout>,
}

impl WarmTorch {
    /// Whether a command line is Python with a script that can be started this way.
    pub fn can_run(command: &[OsString]) -> bool {
        let script = command.get(1).and_then(|script| script.to_str());
        cfg!(target_os = "linux") && script.is_some_and(|script| script.ends_with("_torch.py"))
    }

    /// The server lies beside `script`.
    pub fn start(python: &OsStr, script: &OsStr) -> Result<Self> {
        let mut server = Command::new(python)
            .arg(Path::new(script).with_file_name("warm_torch.py"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", python.display()))?;
        let answers = BufReader::new(server.stdout.take().expect("the output is piped"));
        Ok(Self { server, answers })
    }

    /// What a script prints, given it and its arguments.
    pub fn output(&mut self, command: &[OsString]) -> Result<String> {
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
        let requests = self.server.stdin.as_mut().expect("the input is piped");
        writeln!(requests, "{}", serde_json::to_string(&words)?)?;
        let mut output = String::new();
        for line in (&mut self.answers).lines() {
            let line = line?;
            match line.strip_prefix("exit ") {
                Some("0") => return Ok(output),
                Some(status) => bail!("it ended with status {status}"),
                None => output += &line,
            }
        }
        bail!("warm_torch.py ended early")
    }
}
