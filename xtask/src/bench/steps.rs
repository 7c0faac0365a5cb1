//! The reference workloads against every peer, in training and in inference.

use anyhow::Result;

use super::chart::{self, Lead};
use super::program::{Program, Timings};
use super::setup::{Peer, Programs};
use super::table::{self, amount};
use super::workloads::{MODELS, NETS, ONNX_FILES};
use super::{Options, Section};
use crate::workspace_root;

/// One workload, with command lines that lack only the threads and the seconds.
struct Race {
    workload: &'static str,
    ours: Program,
    rivals: Vec<(Peer, Program)>,
}

pub fn run(options: &Options, programs: &Programs) -> Result<()> {
    let (mut halves, mut peers) = (Vec::new(), Vec::new());
    let mut run_half = |title, explanation, mut races: Vec<Race>| -> Result<()> {
        races.retain(|race| options.has_workload(race.workload));
        races
            .iter_mut()
            .for_each(|race| race.rivals.retain(|(peer, _)| options.uses(*peer)));
        peers.extend(
            races
                .iter()
                .flat_map(|race| &race.rivals)
                .map(|(peer, _)| peer.label()),
        );
        halves.push((title, compare(options, title, explanation, &races)?));
        Ok(())
    };
    if options.runs(Section::Steps) {
        run_half("Training", "Median µs per step.", training(programs))?;
    }
    if options.runs(Section::Inference) {
        run_half(
            "Inference",
            "Median µs per call on an ONNX file, at batch 1.",
            inference(programs),
        )?;
    }
    let is_complete = halves.len() == 2 && options.skip.is_empty() && options.workloads.is_empty();
    if let Some(path) = options
        .chart
        .clone()
        .or(is_complete.then(|| workspace_root().join("docs/speed.svg")))
    {
        chart::draw(&path, &halves, &peers)?;
        eprintln!("drew {}", path.display());
    }
    Ok(())
}

fn training(programs: &Programs) -> Vec<Race> {
    let race = |workload: &'static str| {
        let is_net = NETS.contains(&workload);
        let torch = programs.python_peer(if is_net {
            "nets_torch.py"
        } else {
            "peer_torch.py"
        });
        let mut rivals = Vec::from(
            ["eager", "tuned"].map(|mode| (Peer::Torch, torch.clone().option("--mode", mode))),
        );
        match workload {
            "lstm" | "gru" | "pinn" => {
                rivals.push((Peer::Jax, programs.python_peer("peer_nets_jax.py")))
            }
            _ if is_net => {}
            _ => rivals.extend([
                (Peer::Jax, programs.python_peer("peer_jax.py")),
                (Peer::Candle, programs.rust_peer("candle")),
                (Peer::Burn, programs.rust_peer("burn")),
            ]),
        }
        let named = |program: Program| program.option("--workload", workload);
        Race {
            workload,
            ours: named(programs.ours("tl-step")),
            rivals: rivals
                .into_iter()
                .map(|(peer, program)| (peer, named(program)))
                .collect(),
        }
    };
    let models = MODELS.into_iter().filter(|name| !name.ends_with("-infer"));
    models.chain(NETS).map(race).collect()
}

fn inference(programs: &Programs) -> Vec<Race> {
    let race = |workload| {
        let file = programs.onnx_folder().join(workload).with_extension("onnx");
        let engine = |name| {
            programs
                .python_peer("peer_onnx.py")
                .option("--engine", name)
                .arg("--model")
                .arg(&file)
        };
        let mut rivals = vec![
            (Peer::Onnxruntime, engine("onnxruntime")),
            (Peer::Openvino, engine("openvino")),
            (
                Peer::Rten,
                programs.rust_peer("rten").arg("--model").arg(&file),
            ),
        ];
        if matches!(workload, "resnet18" | "mobilenet") {
            rivals.push((Peer::Ncnn, engine("ncnn")));
        }
        let ours = programs.ours("tl-onnx").arg("run").arg(&file);
        Race {
            workload,
            ours: ours.arg("--inputs").arg(file.with_extension("safetensors")),
            rivals,
        }
    };
    ONNX_FILES.into_iter().map(race).collect()
}

/// Times the races, and prints their table.
fn compare(options: &Options, title: &str, explanation: &str, races: &[Race]) -> Result<Vec<Lead>> {
    let on = |program: &Program, threads| program.clone().option("--threads", threads);
    let mut runs = Vec::new();
    for (race, threads) in races
        .iter()
        .flat_map(|race| options.threads().map(move |threads| (race, threads)))
    {
        runs.push(on(&race.ours, threads));
        for (_, rival) in &race.rivals {
            runs.extend(
                options
                    .threads_up_to(threads)
                    .map(|threads| on(rival, threads)),
            );
        }
    }
    let timings = Timings::measure(options, &runs)?;

    let (mut rows, mut leads) = (Vec::new(), Vec::new());
    for race in races {
        let mut row = vec![race.workload.to_owned()];
        for threads in options.threads() {
            let ours = timings.micros(&on(&race.ours, threads));
            let time_of = |rival| {
                timings.fastest(
                    options
                        .threads_up_to(threads)
                        .map(|threads| on(rival, threads)),
                )
            };
            let times = race
                .rivals
                .iter()
                .map(|(peer, rival)| (peer.label(), time_of(rival)));
            let Some((over, theirs)) = times.min_by(|a, b| a.1.total_cmp(&b.1)) else {
                row.extend([amount(ours), "–".into(), "–".into()]);
                continue;
            };
            row.extend([
                amount(ours),
                format!("{over} {}", amount(theirs)),
                table::times(theirs / ours),
            ]);
            leads.push(Lead {
                workload: race.workload,
                threads,
                speed_up: theirs / ours,
                over,
            });
        }
        rows.push(row);
    }

    let field = |run, name: &str| timings.line(run)[name].as_str().unwrap_or("unknown");
    let versions = runs
        .iter()
        .map(|run| format!("{} {}", field(run, "peer"), field(run, "version")));
    let versions = chart::distinct(versions).join(", ");
    table::heading(title, &format!("{explanation} Programs: {versions}."));
    let counts: Vec<_> = options
        .threads()
        .map(|threads| table::count(threads, "thread"))
        .collect();
    let columns = counts
        .iter()
        .flat_map(|count| [count, "Fastest peer", "Speed-up"]);
    table::print(
        &["Workload"].into_iter().chain(columns).collect::<Vec<_>>(),
        &rows,
    );
    Ok(leads)
}
