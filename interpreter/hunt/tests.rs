use std::collections::BTreeSet;
use std::process::Command;

use gpuspec_backends::Elem;
use rayon::prelude::*;

use super::generate::Generator;
use super::operations::{Dialect, OPERATIONS};
use super::program::{Program, Term};
use super::shrink::simpler;
use super::write::{HOST_HEADER, HOST_HEADER_NAME, in_one_line, proof};

const DIALECTS: [Dialect; 4] = [Dialect::Cuda, Dialect::Hip, Dialect::Wgsl, Dialect::Formula];

fn programs(seed: u64, dialect: Dialect, count: u64) -> Vec<Program> {
    let generator = Generator::new(seed, dialect, &Elem::ALL);
    (0..count).map(|number| generator.program(number)).collect()
}

/// Builds the programs with g++ as their own comment says, and runs them. The error says what went wrong.
fn by_the_host(programs: &[&Program]) -> Result<(), String> {
    let (folder, text) = (tempfile::tempdir().unwrap(), proof(programs));
    std::fs::write(folder.path().join(HOST_HEADER_NAME), HOST_HEADER).unwrap();
    std::fs::write(folder.path().join("proof.cpp"), &text).unwrap();
    let command = text.lines().nth(1).unwrap().trim_start_matches('/').replace("FILE", "proof.cpp");
    let ended = Command::new("sh").args(["-c", &command]).current_dir(folder.path()).output().unwrap();
    let said = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
    if ended.status.success() && said.starts_with("as expected") {
        return Ok(());
    }
    let element = said.strip_prefix("element ").and_then(|rest| rest.split(' ').next()?.parse::<usize>().ok());
    Err(element.map_or(said, |element| format!("differs: {}", in_one_line(programs[element / 64], Dialect::Cuda))))
}

fn assert_agreement(mut programs: Vec<&Program>) {
    programs.sort_by_key(|program| program.elem());
    let kernels: Vec<_> = programs.chunk_by(|a, b| a.elem() == b.elem()).flat_map(|alike| alike.chunks(200)).collect();
    let errors: Vec<String> = kernels.par_iter().filter_map(|kernel| by_the_host(kernel).err()).collect();
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}

#[test]
fn gcc_gives_every_program_its_expected_value_and_finds_nothing_undefined() {
    let all = [(Dialect::Cuda, 4096), (Dialect::Wgsl, 1024), (Dialect::Formula, 512)];
    let all: Vec<Program> = all.into_iter().flat_map(|(dialect, count)| programs(1, dialect, count)).collect();
    let nodes = all.iter().flat_map(|program| program.body.nodes());
    let rows: BTreeSet<usize> =
        nodes.filter_map(|node| if let Term::Apply(it) = node.term { Some(it.row) } else { None }).collect();
    let missing: Vec<_> =
        OPERATIONS.iter().filter(|it| !rows.contains(&it.row)).map(|it| (it.family(), it.row)).collect();
    assert!(missing.is_empty(), "no program has {missing:?}");
    assert_agreement(all.iter().collect());
}

#[test]
fn gcc_agrees_on_shrunk_programs_too() {
    let steps = |dialect| programs(2, dialect, 24).into_iter().flat_map(move |program| simpler(&program, dialect));
    let all: Vec<Program> = [Dialect::Cuda, Dialect::Wgsl].into_iter().flat_map(steps).collect();
    assert!(all.len() > 400, "{}", all.len());
    assert_agreement(all.iter().collect());
}

#[test]
fn gcc_objects_to_a_wrong_value_and_to_an_undefined_program() {
    let all = programs(1, Dialect::Cuda, 2048);
    let mut wrong = all[0].clone();
    wrong.expected[63] ^= 1;
    assert!(by_the_host(&[&wrong]).unwrap_err().starts_with("differs"));

    let mut simplest = all.iter().flat_map(|program| simpler(program, Dialect::Cuda));
    let mut undefined =
        simplest.find(|program| in_one_line(program, Dialect::Cuda) == "a / b" && program.elem().is_integer()).unwrap();
    undefined.inputs[1].values[5] = 0;
    assert!(by_the_host(&[&undefined]).unwrap_err().contains("division by zero"));
}

#[test]
fn a_seed_gives_the_same_programs_and_another_gives_others() {
    for dialect in DIALECTS {
        let [first, again, other] = [7, 7, 8].map(|seed| programs(seed, dialect, 100));
        assert!(first == again);
        assert!(first.iter().all(|program| !other.contains(program)));
    }
}

#[test]
fn shrinking_ends_in_a_single_term() {
    for dialect in DIALECTS {
        for mut program in programs(3, dialect, 40) {
            while let Some(next) = simpler(&program, dialect).pop() {
                program = next;
            }
            assert_eq!(in_one_line(&program, dialect), "a");
        }
    }
}
