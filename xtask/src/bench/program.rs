//! Running programs that print JSON lines, in interleaved rounds.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt::{self, Display};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Options;
use super::warm::WarmTorch;

/// A command line. Equal ones share their measurement.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Program(Vec<OsString>);

impl Program {
    pub fn new(path: impl Into<OsString>) -> Self {
        Self(vec![path.into()])
    }

    pub fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.0.push(arg.into());
        self
    }

    pub fn option(self, name: &str, value: impl Display) -> Self {
        self.arg(name).arg(value.to_string())
    }

    /// Appends a whole command line, for a program that runs another.
    pub fn running(mut self, inner: Self) -> Self {
        self.0.extend(inner.0);
        self
    }

    /// Runs to the end, and gives the objects that it printed.
    pub fn lines(&self) -> Result<Vec<Value>> {
        let output = match WarmTorch::can_run(&self.0) {
            true => self
                .warm_output()
                .with_context(|| format!("`{self}` failed"))?
                .into_bytes(),
            false => self.output()?,
        };
        let lines = serde_json::Deserializer::from_slice(&output).into_iter();
        lines
            .collect::<Result<_, _>>()
            .with_context(|| format!("`{self}` printed something other than JSON"))
    }

    fn warm_output(&self) -> Result<String> {
        thread_local!(static TORCH: RefCell<Option<WarmTorch>> = const { RefCell::new(None) });
        TORCH.with_borrow_mut(|torch| match torch {
            Some(torch) => torch.output(&self.0[1..]),
            None => torch
                .insert(WarmTorch::start(&self.0[0], &self.0[1])?)
                .output(&self.0[1..]),
        })
    }

    fn output(&self) -> Result<Vec<u8>> {
        let output = Command::new(&self.0[0]).args(&self.0[1..]).output();
        let output = output.with_context(|| format!("cannot start {}", self.0[0].display()))?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`{self}` failed with {}:\n{errors}",
            output.status
        );
        Ok(output.stdout)
    }

    pub fn last_line(&self) -> Result<Value> {
        self.lines()?
            .pop()
            .with_context(|| format!("`{self}` printed nothing"))
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |word| {
            Path::new(word)
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
        };
        f.write_str(&self.0.iter().map(short).collect::<Vec<_>>().join(" "))
    }
}

pub fn number(line: &Value, field: &str) -> Result<f64> {
    line[field]
        .as_f64()
        .with_context(|| format!("no number `{field}` in {line}"))
}

/// Each program's fastest round: its time in microseconds, and its whole line.
pub struct Timings(HashMap<Program, (f64, Value)>);

impl Timings {
    /// Compares medians.
    pub fn measure(options: &Options, programs: &[Program]) -> Result<Self> {
        Self::measure_by("median_us", options, programs)
    }

    /// A shared machine's speed changes for seconds at a time, so each round runs every program once.
    pub fn measure_by(field: &str, options: &Options, programs: &[Program]) -> Result<Self> {
        let mut timings = Self(HashMap::new());
        for round in 1..=options.rounds.get() {
            for (index, program) in programs.iter().enumerate() {
                if programs[..index].contains(program) {
                    continue;
                }
                let line = program
                    .clone()
                    .option("--seconds", options.seconds)
                    .last_line()?;
                let micros = number(&line, field)?;
                eprintln!(
                    "round {round}/{}: {micros:>10.1} µs  {program}",
                    options.rounds
                );
                timings.record(program, micros, line);
            }
        }
        Ok(timings)
    }

    fn record(&mut self, program: &Program, micros: f64, line: Value) {
        if self.0.get(program).is_none_or(|(best, _)| micros < *best) {
            self.0.insert(program.clone(), (micros, line));
        }
    }

    pub fn micros(&self, program: &Program) -> f64 {
        self.0[program].0
    }

    pub fn fastest(&self, programs: impl Iterator<Item = Program>) -> f64 {
        programs
            .map(|program| self.micros(&program))
            .fold(f64::INFINITY, f64::min)
    }

    pub fn line(&self, program: &Program) -> &Value {
        &self.0[program].1
    }

    /// The GFLOP/s of a program that reports its `flops`.
    pub fn gflops(&self, program: &Program) -> Result<f64> {
        Ok(number(self.line(program), "flops")? / self.micros(program) / 1e3)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_fastest_round_counts() {
        let [one, two] = [1, 2].map(|threads| Program::new("peer").option("--threads", threads));
        let mut timings = Timings(HashMap::new());
        for (program, micros) in [(&one, 5.0), (&two, 9.0), (&one, 4.0), (&one, 7.0)] {
            timings.record(program, micros, json!({ "flops": 8000 }));
        }
        assert_eq!(timings.gflops(&one).unwrap(), 2.0);
        assert_eq!(timings.fastest([one, two].into_iter()), 4.0);
    }
}
