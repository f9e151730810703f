//! A `target` node to a chip.

use std::collections::HashSet;

use super::chip::{CAPABILITIES, Chip, FIELDS, FieldType, TIMINGS};
use super::id::{Id, vendor_of};
use super::{Fact, Table};
use crate::spec::{Entry, Literal, Node, Problem, is_name};
use crate::syntax::{ExprKind, parse};

pub(super) fn chip(table: &Table, node: &Node) -> Result<Chip, Problem> {
    let name = node.args[0].text();
    let plain = Id::of_device(name).chip;
    if plain != name {
        return Err(Problem::at(&node.args[0].span, format!("`{name}` is a variant of the chip {plain}"))
            .help(format!("define `{plain}`, or choose another name")));
    }
    let mut chip = match node.prop("like") {
        Some(like) => Chip::clone(table.chip(like.text()).ok_or_else(|| {
            Problem::at(&like.span, format!("there is no chip `{}` to be like", like.text()))
                .help("name one that `gpuspec targets` lists, with no features, or one defined above")
                .suggest(like.text(), table.names())
        })?),
        None => Chip::default(),
    };
    if chip.name != name {
        chip.facts.retain(|field, _| !matches!(*field, "products" | "revisions"));
    }
    chip.name = name.into();
    if let Some(vendor) = vendor_of(name) {
        chip.facts.insert("vendor", Fact::Text(vendor.name().into()));
    }
    let mut definition = Definition { table, chip, stated: HashSet::new() };
    node.children().iter().try_for_each(|line| definition.line(line))?;
    definition.settle_fp8();
    Ok(definition.chip)
}

struct Definition<'a> {
    table: &'a Table,
    chip: Chip,
    /// The fields and words that this node has set so far, to catch duplicates. The flag is true for an `instruction`
    /// line, so that a word can have both a `has` line and timings.
    stated: HashSet<(&'a str, bool)>,
}

impl<'a> Definition<'a> {
    fn line(&mut self, line: &'a Node) -> Result<(), Problem> {
        let misformed = |form: &str| {
            Err(Problem::at(&line.span, format!("this `{}` is malformed", line.name))
                .help(format!("the form is `{form}`")))
        };
        match (line.name.as_str(), line.args.as_slice(), line.props.as_slice()) {
            (verb @ ("has" | "lacks" | "unknown"), [_, ..], []) => {
                line.args.iter().try_for_each(|word| self.word(verb, word))
            }
            (verb @ ("has" | "lacks" | "unknown"), ..) => misformed(&format!("{verb} WORD …")),
            ("instruction", [name], _) => self.instruction(name, line),
            ("instruction", ..) => misformed("instruction NAME wait_count=1 wait_queue=QUEUE latency=4"),
            (name, args, props) => {
                let Some(&(field, sort)) = FIELDS.iter().find(|(field, _)| *field == name) else {
                    let known =
                        ["has", "lacks", "unknown", "instruction"].into_iter().chain(FIELDS.map(|(field, _)| field));
                    return Err(Problem::at(&line.span, format!("a target has no field `{name}`"))
                        .help(format!("these can stand here: {}", known.clone().collect::<Vec<_>>().join(", ")))
                        .suggest(name, known));
                };
                let ([value], []) = (args, props) else { return misformed(&format!("{field} VALUE")) };
                self.once(field, false, value)?;
                self.chip.facts.insert(field, fact(value, field, sort)?);
                Ok(())
            }
        }
    }

    /// Keeps `fp8` consistent with `fp8_fnuz` and `fp8_ocp`. If the node mentions either kind, the chip has `fp8`
    /// exactly when it has one of them. Otherwise a chip without `fp8` loses both kinds.
    fn settle_fp8(&mut self) {
        const KINDS: [&str; 2] = ["fp8_fnuz", "fp8_ocp"];
        let words = &mut self.chip.words;
        if KINDS.iter().any(|kind| self.stated.contains(&(kind, false))) {
            match KINDS.iter().any(|kind| words.contains(*kind)) {
                true => words.insert("fp8".into()),
                false => words.remove("fp8"),
            };
        } else if !words.contains("fp8") {
            words.retain(|word| !KINDS.contains(&word.as_str()));
        }
    }

    fn once(&mut self, subject: &'a str, timings: bool, at: &Entry) -> Result<(), Problem> {
        match self.stated.insert((subject, timings)) {
            true => Ok(()),
            false => Err(Problem::at(&at.span, format!("`{subject}` is given twice")).help("keep one of them")),
        }
    }

    fn word(&mut self, verb: &str, entry: &'a Entry) -> Result<(), Problem> {
        let word = entry.text();
        self.once(word, false, entry)?;
        if verb == "unknown" && is_field(word) {
            self.chip.facts.remove(word);
            return Ok(());
        }
        if verb == "has" {
            return self.add(entry);
        }
        if !self.table.words.contains(word) {
            return Err(Problem::at(&entry.span, format!("no target has `{word}`"))
                .help("a target lacks whatever it is not said to have, so leave it out")
                .suggest(word, self.table.words.iter().map(String::as_str)));
        }
        self.chip.words.remove(word);
        self.chip.timings.remove(word);
        match verb {
            "unknown" => self.chip.undecided.insert(word.into()),
            _ => self.chip.undecided.remove(word),
        };
        Ok(())
    }

    fn add(&mut self, entry: &Entry) -> Result<(), Problem> {
        let word = entry.text();
        if is_field(word) {
            return Err(Problem::at(&entry.span, format!("`{word}` is a field")).help(format!("write `{word} VALUE`")));
        }
        if !is_name(word) {
            return Err(Problem::at(&entry.span, format!("`{word}` cannot be a word of a target"))
                .help("a word is letters, digits and `_`, and starts with no digit"));
        }
        self.chip.undecided.remove(word);
        self.chip.words.insert(word.into());
        Ok(())
    }

    fn instruction(&mut self, name: &'a Entry, line: &Node) -> Result<(), Problem> {
        if CAPABILITIES.contains(&name.text()) {
            let problem = Problem::at(&name.span, format!("`{}` is no instruction", name.text()));
            return Err(problem.help(format!("write `has {}`", name.text())));
        }
        self.once(name.text(), true, name)?;
        self.add(name)?;
        let timings = self.chip.timings.entry(name.text().into()).or_default();
        for property in &line.props {
            let Some(&(field, sort)) = TIMINGS.iter().find(|(field, _)| *field == property.name) else {
                return Err(Problem::at(&property.name_span, format!("an instruction has no `{}`", property.name))
                    .help("it takes wait_count, wait_queue and latency"));
            };
            timings.insert(field, fact(&property.value, field, sort)?);
        }
        Ok(())
    }
}

pub(super) fn is_field(word: &str) -> bool {
    FIELDS.iter().any(|(field, _)| *field == word)
}

fn fact(entry: &Entry, field: &str, sort: FieldType) -> Result<Fact, Problem> {
    let wanted = match (sort, &entry.value) {
        (FieldType::Bool, Literal::Bool(value)) => return Ok(Fact::Bool(*value)),
        (FieldType::Count, Literal::Integer(value @ 0..)) => return Ok(Fact::Integer(*value)),
        (FieldType::Count, Literal::Text(text))
            if let Ok(ExprKind::Integer(value)) = parse(text).map(|expr| expr.kind) =>
        {
            return Ok(Fact::Integer(value));
        }
        (FieldType::Text, _) => return Ok(Fact::Text(entry.text().into())),
        (FieldType::OneOf(words), _) if words.contains(&entry.text()) => return Ok(Fact::Text(entry.text().into())),
        (FieldType::Bool, _) => "`#true` or `#false`".into(),
        (FieldType::Count, _) => "a whole number that is not negative, as `63` or \"64 KiB\"".into(),
        (FieldType::OneOf(words), _) => words.join(" or "),
    };
    Err(Problem::at(&entry.span, format!("`{field}` cannot be this")).help(format!("write {wanted}")))
}
