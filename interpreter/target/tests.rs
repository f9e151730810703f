use std::collections::HashMap;
use std::sync::Arc;

use super::Guard::{Known, NewTarget, NoSuchWord, Undecided};
use super::{Fact, Table};
use crate::spec::{self, Location, Problem, SourceFile};

fn rows(tsv: &str) -> Vec<HashMap<&str, &str>> {
    let mut lines = tsv.lines().map(|line| line.split('\t'));
    let heading = lines.next().unwrap();
    lines.map(|cells| heading.clone().zip(cells).collect()).collect()
}

fn extended(text: &str) -> Result<Table, Problem> {
    let file = SourceFile::new(Location::Disk("spec.kdl".into()), text.into());
    spec::parse(Arc::new(file))
        .unwrap()
        .iter()
        .try_fold(Table::clone(&Table::builtin()), |table, node| table.with(node))
}

#[track_caller]
fn agrees(row: &HashMap<&str, &str>, fields: &[(&str, &str)], words: &[(&str, bool)]) {
    let target = Table::builtin().get(row["target"]).unwrap();
    assert_eq!(target.field("family"), Ok(Fact::Text(row["family"].to_lowercase())));
    for (field, column) in fields.iter().chain(&[("products", "products")]) {
        let expected = Some(row[column]).filter(|cell| !matches!(*cell, "-" | "both" | "unknown"));
        assert_eq!(target.field(field).ok().map(|fact| fact.to_string()).as_deref(), expected, "{field} of {row:?}");
    }
    for (word, expected) in words {
        assert_eq!(target.has(word), Ok(*expected), "{word} of {row:?}");
    }
}

#[test]
fn amd_chips_match_their_sources() {
    let rows = rows(include_str!("../tests/arch/amd.tsv"));
    assert_eq!(Table::builtin().matching("gfx*").len(), rows.len());
    for row in &rows {
        let same =
            ["integrated", "default_wave", "wait_counters", "max_vmcnt", "max_lgkmcnt"].map(|field| (field, field));
        let words = [
            ("wave32", "HasWave32", "true"),
            ("wave64", "HasWave64", "true"),
            ("xnack", "xnack", "true"),
            ("sramecc", "sramecc", "true"),
            ("explicit_nc", "HasExplicitNC", "true"),
            ("direct_to_lds", "HasDirectToLds", "true"),
            ("atomic_add", "HasAtomicAdd", "true"),
            ("mfma_fp8", "HasMFMA_fp8", "true"),
            ("mfma", "matrix", "mfma"),
            ("wmma", "matrix", "wmma"),
            ("fp8_fnuz", "fp8", "fnuz"),
            ("fp8_ocp", "fp8", "ocp"),
        ];
        agrees(row, &same, &words.map(|(word, column, yes)| (word, row[column] == yes)));
        agrees(row, &[("max_shared", "lds_bytes")], &[("fp8", row["fp8"] != "none")]);
    }
}

#[test]
fn nvidia_chips_match_their_sources() {
    let rows = rows(include_str!("../tests/arch/nvidia.tsv"));
    assert_eq!(Table::builtin().matching("sm_*").len(), rows.len());
    for row in &rows {
        let same = ["fp4_instruction", "min_ptx", "first_cuda", "dropped_in_cuda"].map(|field| (field, field));
        let words = ["tc_f16", "tc_bf16", "tc_tf32", "tc_fp8", "tc_fp4", "clusters"];
        agrees(row, &same, &words.map(|word| (word, row[word] == "true")));
        let limits = [
            ("max_block", "max_threads_per_block"),
            ("default_shared", "shared_bytes_default"),
            ("max_shared", "shared_bytes_optin"),
        ];
        agrees(row, &limits, &["fp8", "fp8_ocp"].map(|word| (word, row["cvt_fp8"] == "true")));
    }
}

#[test]
fn instructions_match_the_assembler() {
    for row in rows(include_str!("../tests/arch/instructions.tsv")) {
        let (target, name) = (Table::builtin().get(row["target"]).unwrap(), row["instruction"]);
        let disputed = row["target"] == "gfx1250" && name.starts_with("v_wmma_f32_16x16x16");
        let expected = (!disputed).then_some(row["available"] == "true");
        assert_eq!(target.has(name).ok(), expected, "{row:?}");
        assert_eq!(target.instruction(name).is_ok(), expected == Some(true), "{row:?}");
    }
}

#[test]
fn what_is_not_known_is_an_error() {
    let table = Table::builtin();
    let latency = |chip| table.get(chip).unwrap().instruction("v_mfma_f32_32x32x2f32").unwrap().field("latency");
    assert_eq!(latency("gfx90a"), Ok(Fact::Integer(16)));
    assert!(latency("gfx942").is_err());
    assert!(table.get("sm_90a").unwrap().field("max_vmcnt").is_err());
    assert!(table.get("gfx90a").unwrap().instruction("wave64").is_err());
    assert_eq!(table.get("gfx90a").unwrap().has("wav64").unwrap_err().help, "did you mean `wave64`?");
    for id in
        ["", "gfx1300", "gfx1030:xnack+", "gfx90a:xnack", "gfx90a:xnack+:xnack-", "gfx1250rev2", "gfx942rev0", "sm_80a"]
    {
        assert!(table.get(id).is_err(), "{id}");
    }
}

#[test]
fn features_are_put_in_order() {
    let target = Table::builtin().get("gfx90a:xnack-:sramecc+").unwrap();
    let facts =
        ["name", "features", "llvm_features", "xnack", "sramecc"].map(|it| target.field(it).unwrap().to_string());
    assert_eq!(facts, ["gfx90a", "sramecc+:xnack-", "-xnack,+sramecc", "false", "true"]);
    assert_eq!(target.id(), "gfx90a:xnack-:sramecc+");
}

#[test]
fn guards_follow_the_device() {
    let table = Table::builtin();
    for (name, holds, fails) in [
        (
            "gfx942:sramecc+:xnack-",
            "hip amd gpu gfx942 gfx94* gfx942:xnack- cdna cdna3 wave64 sramecc fp8 fp8_fnuz mfma",
            "cuda gfx90a gfx942:xnack+ xnack rdna cdna2 wave32 sm_50+ fp8_ocp hopper gfx1250rev0",
        ),
        ("gfx1151", "rdna rdna3 rdna3_5 wave32 wmma gfx11* s_add_f32", "wave64 rdna4 fp8"),
        ("gfx1250rev0", "gfx1250 gfx1250rev0", "gfx1250rev1"),
        (
            "sm_103",
            "cuda nvidia sm_80+ sm_103+ sm_103a sm_100f blackwell tc_fp4",
            "sm_100 sm_100a sm_120+ sm_120f gfx* wmma",
        ),
        ("sm_130", "sm_80+ wave32", "cdna mfma sm_90"),
        ("wgpu", "wgpu vulkan", "metal gfx* sm_50+ fp8 cdna xnack ieee"),
        ("cpu", "cpu ieee", "gpu wave32 wave64 subgroups atomic_add"),
    ] {
        let device = table.synthetic_device(name).unwrap();
        for (words, answer) in [(holds, true), (fails, false)] {
            words.split(' ').for_each(|word| assert_eq!(table.guard(word, &device), Known(answer), "{word} on {name}"));
        }
    }
    let new = table.synthetic_device("gfx1300").unwrap();
    let answers = ["gfx1300", "gfx13*", "gfx940", "sm_95+"].map(|word| table.guard(word, &new));
    assert_eq!(answers, [true, true, false, false].map(NewTarget));
    for word in ["gfx94", "gfx9422", "gfx942x", "sm90", "sm_9", "cdna9", "exp", "gfx1030:xnack+", "gfx90a:xnak+"] {
        assert_eq!(table.guard(word, &new), NoSuchWord, "{word}");
    }
    for (word, name) in [("fp8", "gfx1300"), ("rdna", "gfx1300"), ("gfx1250rev0", "gfx1250"), ("clusters", "gfx1250")] {
        assert!(matches!(table.guard(word, &table.synthetic_device(name).unwrap()), Undecided(_)), "{word} on {name}");
    }
}

#[test]
fn every_guard_word_has_a_witness() {
    let table = Table::builtin();
    let patterns = ["gfx94*", "gfx13*", "gfx9*:xnack+", "gfx90a:xnack-", "gfx1250rev1", "sm_95+", "sm_90a"];
    for word in table.guard_words().iter().map(String::as_str).chain(patterns) {
        let sample_devices = table.sample_devices(word);
        assert!(
            matches!(&*sample_devices, [it] if matches!(table.guard(word, it), Known(true) | NewTarget(true))),
            "{word}"
        );
    }
    assert_eq!(table.sample_devices("nonsense"), []);
    assert!(table.synthetic_device("nonsense").is_err());
}

#[test]
fn a_synthetic_chip_has_the_runtimes_that_the_real_one_would() {
    let table = Table::builtin();
    let devices = ["gfx942", "gfx950", "sm_90"].map(|name| table.synthetic_device(name).unwrap());
    assert_eq!(devices.each_ref().map(|device| device.no_cubecl_runtime.is_some()), [false, true, false]);
    assert!(devices.iter().all(|device| device.no_kernels.is_none()));
}

#[test]
fn a_spec_adds_chips_and_words() {
    let table = extended("target gfx1300 like=gfx1201 { max_shared \"128 KiB\"; has v_new_op; lacks wave64 fp8_ocp; }")
        .unwrap();
    let new = table.get("gfx1300").unwrap();
    assert_eq!(["v_new_op", "wave64", "wmma", "fp8"].map(|word| new.has(word).unwrap()), [true, false, true, false]);
    assert_eq!(table.get("gfx1201").unwrap().has("v_new_op"), Ok(false));
    assert!(new.field("products").is_err() && Table::builtin().get("gfx1201").unwrap().has("v_new_op").is_err());
    let device = table.synthetic_device("gfx1300").unwrap();
    assert_eq!(device.max_shared, 128 << 10);
    assert_eq!(["gfx1300", "rdna4", "v_new_op"].map(|word| table.guard(word, &device)), [true; 3].map(Known));
}

#[test]
fn a_wrong_target_node_is_refused_at_its_place() {
    for (text, place) in [
        ("target a like=gfx9", "gfx9"),
        ("target a; target a {}", "a"),
        ("target sm_90a", "sm_90a"),
        ("target a { max_vmcn 1; }", "max_vmcn 1"),
        ("target a { max_vmcnt; }", "max_vmcnt"),
        ("target a { max_vmcnt -1; }", "-1"),
        ("target a { max_vmcnt 1; max_vmcnt 2; }", "2"),
        ("target a { lacks wav64; }", "wav64"),
        ("target a { has wave64; lacks wave64; }", "wave64"),
        ("target a { has max_vmcnt; }", "max_vmcnt"),
        ("target a { instruction v_op cycles=1; }", "cycles"),
    ] {
        assert_eq!(extended(text).expect_err(text).span.unwrap().text(), place, "{text}");
    }
}

#[test]
fn listings() {
    let text = ["*1*0", "gfx90a:xnack+", "gfx7*"].map(|glob| Table::builtin().listing(Some(glob))).join("\n");
    crate::snapshot::assert("targets", "listings", &text);
}
