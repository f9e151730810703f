//! The HTML report, used in headless Chromium.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use super::suite::{project, read, report, run};
use crate::support::{Need, Project, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_wrong_tile_shows_on_the_map: [Chromium],
        filters_changes_and_benchmarks_work: [Chromium],
        ten_thousand_trials_on_eight_devices_stay_usable: [Chromium],
        trials_can_be_narrowed_down_and_skips_are_summed_up: [Chromium],
        the_address_and_the_screen_agree: [Chromium],
        the_keyboard_works_and_a_small_window_shows_what_is_chosen: [Chromium],
        a_details_words_are_right_and_in_sight: [Chromium],
        a_fleet_shows_its_sensors_and_its_slow_device: [Chromium],
    ]
}

/// Opens `run.html` at `fragment`, and gives what the JavaScript `steps` return. Any error in the page fails the test.
fn browse(project: &Project, fragment: &str, steps: &str) -> Value {
    browse_at(1300, project, fragment, steps)
}

/// In a window of this many pixels across.
fn browse_at(width: u32, project: &Project, fragment: &str, steps: &str) -> Value {
    let watch = "<head><script>const errors = []; onerror = (message) => errors.push(message);</script>";
    let probe = format!("<script>{}\nanswer(async () => {{ {steps} }});</script></body>", include_str!("probe.js"));
    project.write("probed.html", read(project, "run.html").replacen("<head>", watch, 1).replacen("</body>", &probe, 1));
    let mut chromium = Command::new("timeout");
    chromium.arg("120").arg(Need::Chromium.path().unwrap());
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--dump-dom"]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--virtual-time-budget=20000"]);
    chromium.arg(format!("--window-size={width},800"));
    chromium.arg(format!("--user-data-dir={}", project.path("profile").display()));
    if project.path("").metadata().unwrap().uid() == 0 {
        chromium.arg("--no-sandbox");
    }
    let output = chromium.arg(format!("file://{}#{fragment}", project.path("probed.html").display())).output().unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    let answer = dom.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
    let answer = answer.unwrap_or_else(|| panic!("no answer: {}", String::from_utf8_lossy(&output.stderr))).0;
    let answer = answer.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    let mut answer: Value = serde_json::from_str(&answer).unwrap();
    assert_eq!(answer["errors"], json!([]));
    answer["value"].take()
}

fn a_wrong_tile_shows_on_the_map() {
    let project = project(&[r#"
check "<img src=x> & ]]></script>" {
    buffer y f32 32 32 fill="i0 >= 8 && i0 < 12 && i1 >= 16 && i1 < 20 ? 1.0000005 : 1.0"
    expect y 1 ulp=1
}"#]);
    run(&project, "--html run.html").exits(1);
    let steps = r##"return {
        verdict: texts("#verdict"), names: names(), images: document.images.length, marked: texts("mark"),
        cells: texts("#map .wrong title").filter((_, index, all) => index == 0 || index == all.length - 1),
        wrong: texts("#map .wrong").length, histogram: texts("#histogram span"), first: texts(".elements td")[0],
        notices: texts(".notice") }"##;
    let expected = json!({
        "verdict": ["Failed"], "names": ["a::<img src=x> & ]]></script>"], "images": 0, "marked": ["expect y 1 ulp=1"],
        "cells": ["row 8, column 16: 1 wrong", "row 11, column 19: 1 wrong"],
        "wrong": 16, "histogram": ["≤ 4", "16"], "first": "[8, 16]",
        "notices": ["no GPU was tested: cpu:0 runs in software"],
    });
    assert_eq!(browse(&project, "", steps), expected);
}

fn filters_changes_and_benchmarks_work() {
    let text = include_str!("../../../report/tests/format-1.json").replace("block 1", r"<b>\u001b[2J");
    let project = Project::new().file("old.json", text);
    report(&project, "old.json --html run.html").exits(1);
    let steps = r##"
        const seen = { linked: texts("#detail h2"), verdict: texts("#verdict"), benches: texts("#benches td") };
        for (const filter of ["flaky", "fixed", "missing", "all"]) seen[filter] = (click("[data-filter=all]"), click(`[data-filter=${filter}]`), names());
        seen.all = seen.all.length;
        search("OUTSIDE ulp");
        seen.found = names();
        seen.printed = texts(".output");
        click("#matrix td:last-child button");
        seen.clicked = texts("#detail h2");
        return seen"##;
    let expected = json!({
        "linked": ["xfailed maths::remainder"], "verdict": ["Incomplete"],
        "benches": ["4.10 TB/s (at least 3.00 TB/s), median 523 µs by the host's clock, spread 1.20 µs", ""],
        "flaky": ["memory::copy::race"], "fixed": ["memory::copy::rate"], "missing": ["memory::old"], "all": 6,
        "found": ["maths::sine::within two ulp"], "printed": ["block 0 done\n<b>\\u{1b}[2J done\n"],
        "clicked": ["passed maths::sine::within two ulp"],
    });
    assert_eq!(browse(&project, "check=maths::remainder&device=wgpu:0", steps), expected);
}

/// 300 trials in `integers::` and in `between-integers::`, on 16 devices, of which the last skips every fifth trial.
/// Trial 250 of each folder fails on the last but one, and trial 7 of `integers::` on all.
fn sixteen_devices() -> Project {
    let device = |index| json!({ "id": format!("cuda:{index}"), "name": "GPU", "backend": "cuda", "arch": "", "hardware": true });
    let result = |index: usize| {
        let (folder, n, device) = (["integers", "between-integers"][index / 4800], index / 16 % 300, index % 16);
        let (status, message) = match (folder, n, device) {
            (_, 250, 14) | ("integers", 7, _) => ("failed", "wrong"),
            (_, _, 15) if n % 5 == 0 => ("skipped", ["no <f64>", "too small"][usize::from(n == 0)]),
            _ => ("passed", ""),
        };
        json!({ "name": format!("{folder}::add[n={n}]"), "device": format!("cuda:{device}"), "status": status, "message": message })
    };
    let (devices, results) = (Value::from_iter((0..16).map(device)), Value::from_iter((0..9600).map(result)));
    let text = json!({ "format": 1, "complete": true, "devices": devices, "results": results }).to_string();
    let project = Project::new().file("all.json", text);
    report(&project, "all.json --html run.html").exits(1);
    project
}

fn trials_can_be_narrowed_down_and_skips_are_summed_up() {
    let steps = r##"
        const seen = { reasons: texts("#reasons summary, #reasons li"), chips: chips(), card: texts(".counts span")[0], said: texts("#counting")[0] };
        search("integers::");
        seen.searched = chips();
        click("[data-filter=failed]");
        click("[data-filter=differ]");
        seen.combined = names();
        search("");
        pick("between-integers::");
        seen.folder = names();
        click("[data-reason='too small']");
        return { ...seen, small: names(), on: chosen() }"##;
    let expected = json!({
        "reasons": ["Skipped: 120 results, for 2 reasons", "118no <f64>", "2too small"], "card": "600 results:",
        "said": "Filters count trials, which are rows. Each trial has a result on each device. ",
        "chips": "All600, Devices differ2, Passed599, Failed3, Skipped120",
        "searched": "All300, Devices differ1, Passed299, Failed2, Skipped60",
        "combined": ["integers::add[n=250]"], "folder": ["between-integers::add[n=250]"],
        "small": ["between-integers::add[n=0]", "integers::add[n=0]"], "on": "skipped between-integers::add[n=0] cuda:15 GPU",
    });
    assert_eq!(browse(&sixteen_devices(), "", steps), expected);
}

fn the_address_and_the_screen_agree() {
    let steps = r##"
        const seen = { linked: chosen(), isSeen: [isSeen("#matrix [aria-pressed=true]"), isSeen("#detail h2")] };
        const state = () => [location.hash, names().length, chosen()];
        click("[data-filter=failed]");
        const failed = state();
        await navigate(() => (location.hash = "check=integers::gone"));
        seen.lost = texts("#detail")[0];
        await navigate(() => history.back());
        seen.isBack = String(state()) === String(failed);
        await navigate(() => history.back());
        seen.first = chosen();
        await navigate(() => (location.hash = "check=integers::add[n=7]&device=cuda:99"));
        return { ...seen, device: texts("#detail")[0] }"##;
    let linked = "passed integers::add[n=290] cuda:13 GPU";
    let expected = json!({
        "linked": linked, "isSeen": [true, true], "isBack": true, "first": linked,
        "lost": "The link is to the trial integers::gone, which this report does not have.",
        "device": "The link is to the device cuda:99, which this report does not have.",
    });
    assert_eq!(browse(&sixteen_devices(), "show=differ&check=integers::add[n=290]&device=cuda:13", steps), expected);
}

fn the_keyboard_works_and_a_small_window_shows_what_is_chosen() {
    let steps = r##"
        const stops = () => [...document.querySelectorAll("#list button")].filter((button) => button.tabIndex === 0 && !button.disabled);
        const seen = { stops: stops().map((button) => button.textContent) };
        stops()[0].focus();
        ["ArrowDown", "ArrowDown", "ArrowUp", "ArrowRight", "ArrowRight", "ArrowLeft"].forEach(press);
        seen.moved = chosen();
        press("End");
        const row = document.activeElement.closest("tr");
        seen.isSeen = [document.activeElement, row.cells[0], "#matrix thead th:nth-child(16)", "#detail h2"].map(isSeen);
        return { ...seen, last: chosen(), scrolled: document.getElementById("scroller").scrollLeft > 0 }"##;
    let expected = json!({
        "stops": ["fail", "Next"], "moved": "failed integers::add[n=7] cuda:14 GPU",
        "last": "passed integers::add[n=299] cuda:14 GPU", "isSeen": [true, true, true, true], "scrolled": true,
    });
    assert_eq!(browse_at(700, &sixteen_devices(), "", steps), expected);
}

fn a_details_words_are_right_and_in_sight() {
    let far = format!(
        "check far {{ buffer x f32 64 64 fill=\"i0 == 9 && i1 > 60 ? 0 : 1\";{}expect x 1; }}\n",
        " ".repeat(150)
    );
    let slow = r#"check slow { buffer x u8 9; sustain 0.01 bytes=9 at-least="1 TB" { memset x 1; }; }"#;
    let project = project(&[&far, slow]);
    let mut edited = run(&project, "").report;
    (edited["results"][1]["kind"], edited["results"][1]["output"]) = (json!("compile"), json!("k.cu(1): error"));
    project.write("edited.json", edited.to_string());
    report(&project, "edited.json --html run.html").exits(1);
    let steps = r##"
        const seen = { mark: isSeen("mark"), notes: texts(".notes li")[0], map: texts("#map summary, #map li").slice(0, 2) };
        navigator.clipboard.writeText = async (text) => (seen.copied = text);
        document.querySelector(".repeat").focus();
        seen.focus = document.activeElement.className;
        await click(".command button");
        seen.button = texts(".command button");
        click("#matrix tbody tr:last-child button");
        return { ...seen, heading: texts("#detail h3").filter((text) => text.endsWith("printed")), bar: texts("#benches .bad") }"##;
    let expected = json!({
        "mark": true, "notes": "the wrong elements are row 9 of columns 61 to 63",
        "map": ["3 cells, within row 9, columns 61 to 63", "row 9, column 61: 1 wrong"],
        "copied": "gpuspec run a.kdl --device cpu:0 --exact --filter a::far", "focus": "repeat", "button": ["Copied"],
        "heading": ["The compiler printed"], "bar": [" (below its floor)", ""],
    });
    assert_eq!(browse(&project, "", steps), expected);
}

fn a_fleet_shows_its_sensors_and_its_slow_device() {
    let project = project(&["check load { buffer x u8 9; sustain 0.01 bytes=9 { memset x 1; }; expect x 1; }"]);
    let mut node = run(&project, "--for 0.01s").report;
    for number in 0..8 {
        node["results"][0]["benches"][0]["bytes_per_second"] = json!(if number == 5 { 9e11 } else { 1e12 });
        node["devices"][0]["host"] = json!(format!("node{number}"));
        node["devices"][0]["sensors"] = json!([{
            "source": "NVML", "interval": 60, "missing": { "clock": "<b>absent" },
            "gauges": { "power": { "unit": "W", "median": 350, "most": 700, "limit": 700, "means": [700, null, 350] } },
            "events": if number == 2 { json!([{ "message": "1 new link replay", "at": 90, "time": "T" }]) } else { json!([]) },
        }]);
        project.write(&format!("{number}.json"), node.to_string());
    }
    let slow = "cpu:0@node5: 900 GB/s in a::load is 90.0% of 1.00 TB/s, the median of 8 devices of its model";
    let files = "0.json 1.json 2.json 3.json 4.json 5.json 6.json 7.json";
    report(&project, &format!("{files} --outliers 11%")).exits(0).prints("none of 8 devices");
    report(&project, &format!("{files} --outliers 5% --html run.html")).exits(1).prints(slow);
    let steps = r##"return {
        verdict: texts("#verdict"), notices: texts(".notice").slice(0, 2), charts: texts(".course figcaption").length,
        line: document.querySelector(".course path").getAttribute("d"), events: texts(".course .event"),
        lines: texts("#sensors li").slice(0, 2), rounds: texts(".rounds p").length }"##;
    let expected = json!({
        "verdict": ["Failed"], "notices": [slow, "cpu:0@node2: 1 new link replay at 0:01:30 (T)"], "charts": 8,
        "line": "M96 8h0M336 58h0", "events": ["0:01:30 1 new link replay"],
        "lines": ["power: median 350 W, from 0 to 700; limit 700", "missing: clock (<b>absent)"], "rounds": 1,
    });
    assert_eq!(browse(&project, "check=a::load", steps), expected);
}

fn ten_thousand_trials_on_eight_devices_stay_usable() {
    let device = |index| json!({ "id": format!("cuda:{index}"), "name": "GPU", "backend": "cuda", "arch": "", "hardware": true });
    let results: Vec<String> = (0..80_000)
        .map(|index| {
            let (trial, device) = (index / 8, index % 8);
            let status = if trial == 5 || (trial == 9876 && device == 6) { "failed" } else { "passed" };
            format!(r#"{{"name":"big::sweep[n={trial}]","device":"cuda:{device}","status":"{status}"}}"#)
        })
        .collect();
    let (devices, results) = (Value::from_iter((0..8).map(device)), results.join(","));
    let text = format!(r#"{{"format":1,"complete":true,"devices":{devices},"results":[{results}]}}"#);
    let project = Project::new().file("big.json", text);
    report(&project, "big.json --html run.html").exits(1);
    assert!(project.path("run.html").metadata().unwrap().len() < 3 << 20);
    let steps = r##"
        const seen = { top: names().slice(0, 3), light: document.querySelectorAll("*").length < 5000 };
        click("#pager button:last-child");
        seen.page = texts("#pager span");
        click("[data-filter=differ]");
        return { ...seen, differ: names(), on: texts("#detail .quiet") }"##;
    let expected = json!({
        "top": ["big::sweep[n=5]", "big::sweep[n=9876]", "big::sweep[n=0]"], "light": true,
        "page": ["201 to 400 of 10,000 trials"], "differ": ["big::sweep[n=9876]"], "on": ["cuda:6 GPU"],
    });
    assert_eq!(browse(&project, "", steps), expected);
}
