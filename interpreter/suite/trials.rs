//! From checks to trials: one for each choice of parameters.

use std::collections::HashMap;
use std::sync::Arc;

use crate::plan::{self, Settings};
use crate::spec::{Axis, Entry, Literal, Node, Problem, Row, SpecFile, Trial};

const MOST_TRIALS: usize = 100_000;

/// All trials of the files, in order. They are counted before any is made, so that too many are refused at once.
pub(crate) fn expand(files: &[Arc<SpecFile>], settings: &Settings) -> Result<Vec<Trial>, Vec<Problem>> {
    let (mut firsts, mut total) = (Vec::new(), 0usize);
    for file in files {
        let mut checks = Vec::new();
        find_checks(&file.nodes, &[], &mut checks);
        let lists = lists(file, &checks, settings).map_err(|problem| vec![problem])?;
        for (check, tags) in checks {
            let axes = check.children().iter().filter_map(|node| axis(node, &lists, settings).transpose());
            let axes: Arc<[Axis]> = axes.collect::<Result<_, _>>().map_err(|problem| vec![problem])?;
            refuse_repeated_parameters(check).map_err(|problem| vec![problem])?;
            let count = axes.iter().fold(1usize, |count, axis| count.saturating_mul(axis.rows.len()));
            total = total.saturating_add(count);
            if total > MOST_TRIALS {
                let problem = Problem::at(&check.span, "this check takes the run over the limit of 100,000 trials");
                return Err(vec![
                    problem.help("several `each` make their product; `cases` lists only the combinations that matter"),
                ]);
            }
            firsts.push((
                Trial {
                    name: String::new(),
                    number: 0,
                    file: file.clone(),
                    check: Arc::new(check.clone()),
                    tags: tags.into(),
                    axes,
                    combination: 0,
                },
                count,
            ));
        }
    }
    let mut trials = Vec::with_capacity(total);
    for (first, count) in firsts {
        for combination in 0..count {
            let mut trial = Trial { number: trials.len() + 1, combination, ..first.clone() };
            let labels: Vec<&str> = trial.rows().map(|(_, row)| &row.label[..]).collect();
            let parameters = if labels.is_empty() { String::new() } else { format!("[{}]", labels.join(",")) };
            trial.name = format!("{}::{}{parameters}", trial.file.prefix, trial.check.args[0].text());
            if trial.name.len() > LONGEST_NAME {
                let problem = Problem::at(
                    &trial.check.span,
                    format!("a name of this check's trials is over the limit of {LONGEST_NAME} bytes"),
                );
                return Err(vec![problem.help("`cases` gives long parameters a short name")]);
            }
            trials.push(trial);
        }
    }
    let problems = duplicates(&trials);
    if problems.is_empty() { Ok(trials) } else { Err(problems) }
}

const LONGEST_NAME: usize = 1000;

/// Refuses a parameter that two `each` or `cases` nodes both set.
/// The later value would hide the earlier one, while the trial's name would show both.
fn refuse_repeated_parameters(check: &Node) -> Result<(), Problem> {
    let mut owners = HashMap::new();
    for (index, node) in check.children().iter().enumerate() {
        let names: Vec<_> = match node.name.as_str() {
            "each" => vec![(node.args[0].text(), &node.args[0].span)],
            "cases" => node.children().iter().flat_map(|row| &row.props).map(|it| (&*it.name, &it.name_span)).collect(),
            _ => continue,
        };
        if let Some((name, span)) = names.into_iter().find(|(name, _)| *owners.entry(*name).or_insert(index) != index) {
            return Err(Problem::at(span, format!("`{name}` is a parameter of this check already"))
                .help("give all its values in one `each`, or rename one"));
        }
    }
    Ok(())
}

fn duplicates(trials: &[Trial]) -> Vec<Problem> {
    let mut seen = HashMap::with_capacity(trials.len());
    let repeated = trials.iter().filter_map(|trial| Some((seen.insert(&trial.name[..], trial)?, trial)));
    let problem = |(first, second): (&Trial, &Trial)| {
        Problem::at(&second.check.span, format!("two trials are called `{}`", second.name)).help(
            match first.file.id == second.file.id {
                _ if Arc::ptr_eq(&first.check, &second.check) => {
                    "a value of an `each`, or a row of `cases`, is given twice".to_owned()
                }
                true => "rename one of the checks".to_owned(),
                false => format!(
                    "the other is in {}; give the folder that holds both, or give each file once",
                    first.file.location
                ),
            },
        )
    };
    repeated.take(50).map(problem).collect()
}

/// Collects each check with its tags. Guards are not evaluated, so `--tag` selects the same trials on every device.
fn find_checks<'a>(nodes: &'a [Node], outer: &[String], checks: &mut Vec<(&'a Node, Vec<String>)>) {
    let mut tags = outer.to_vec();
    own_tags(nodes, &mut tags);
    for node in nodes {
        match node.name.as_str() {
            "check" => {
                let mut tags = tags.clone();
                own_tags(node.children(), &mut tags);
                checks.push((node, tags));
            }
            "if" | "else-if" | "else" => find_checks(node.children(), &tags, checks),
            _ => {}
        }
    }
}

/// Collects the tags among `nodes`, and those in nested blocks that hold no check.
fn own_tags(nodes: &[Node], tags: &mut Vec<String>) {
    for node in nodes {
        match node.name.as_str() {
            "tags" => tags.extend(node.args.iter().map(|tag| tag.text().to_owned())),
            "check" | "steps" | "target" | "cases" => {}
            _ if node.holds_checks() => {}
            _ => own_tags(node.children(), tags),
        }
    }
}

/// The names that each list entry of an `each`, such as `targets('gfx*')`, expands to.
/// The key is the entry's offset in its file.
type Lists = HashMap<usize, Vec<String>>;

fn lists(file: &SpecFile, checks: &[(&Node, Vec<String>)], settings: &Settings) -> Result<Lists, Problem> {
    let eaches = checks.iter().flat_map(|(check, _)| check.children()).filter(|node| node.name == "each");
    let entries: Vec<&Entry> =
        eaches.flat_map(|each| &each.args[1..]).filter(|entry| matches!(entry.value, Literal::Text(_))).collect();
    if entries.is_empty() {
        return Ok(Lists::new());
    }
    let values = plan::list_values(file, &entries, settings)?;
    Ok(entries.iter().zip(values).filter_map(|(entry, names)| Some((entry.span.range.start, names?))).collect())
}

fn axis(node: &Node, lists: &Lists, settings: &Settings) -> Result<Option<Axis>, Problem> {
    let rows: Vec<Row> = match node.name.as_str() {
        "each" => {
            let name = node.args[0].text();
            let row = |label: &str, entry: Entry| Row {
                label: format!("{name}={label}"),
                values: vec![(name.to_owned(), entry)],
            };
            let rows = |entry: &Entry| match lists.get(&entry.span.range.start) {
                Some(ids) => ids
                    .iter()
                    .map(|id| row(id, Entry { value: Literal::Text(format!("target('{id}')")), ..entry.clone() }))
                    .collect(),
                None => vec![row(entry.text(), entry.clone())],
            };
            match settings.overrides.get(name) {
                Some(entry) => vec![row(entry.text(), entry.clone())],
                None => node.args[1..].iter().flat_map(rows).collect(),
            }
        }
        "cases" => {
            let row = |row: &Node| Row {
                label: row.name.clone(),
                values: row.props.iter().map(|prop| (prop.name.clone(), prop.value.clone())).collect(),
            };
            node.children().iter().map(row).collect()
        }
        _ => return Ok(None),
    };
    if rows.is_empty() {
        return Err(Problem::at(
            &node.span,
            format!("this `{}` has no values, so its check would never run", node.name),
        )
        .help("give it at least one; `gpuspec targets` lists the targets"));
    }
    Ok(Some(Axis { start: node.span.range.start, rows }))
}
