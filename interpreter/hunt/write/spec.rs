//! An ordinary check that runs programs.

use std::fmt::Write;

use super::buffers::{Buffer, buffers};
use super::expression::value;
use super::kernel::{formula, kernel};
use crate::hunt::operations::Dialect;
use crate::hunt::program::{Program, THREADS};

/// Whether the text has the kernel's source and the buffers' values.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::hunt) enum Data {
    Written,
    /// They are put in after parsing, which would take a good part of the time that compiling does.
    LeftOut,
}

#[derive(Clone, Copy)]
pub(in crate::hunt) struct Check<'a> {
    pub programs: &'a [&'a Program],
    pub dialect: Dialect,
    pub kernel: &'a str,
    /// For the compiler, at the launch.
    pub options: Option<&'a str>,
}

impl<'a> Check<'a> {
    pub fn of(programs: &'a [&'a Program], dialect: Dialect) -> Check<'a> {
        Check { programs, dialect, kernel: "program", options: None }
    }

    pub fn source(&self) -> String {
        kernel(self.kernel, self.programs, self.dialect)
    }

    /// The `kernel` node and a blank line. A formula needs none.
    pub fn definition(&self, data: Data) -> String {
        let (language, no_fusing) = match self.dialect {
            Dialect::Cuda => ("cuda", r#" options="--fmad=false""#),
            Dialect::Hip => ("hip", r#" options="-ffp-contract=off""#),
            Dialect::Wgsl => ("wgsl", ""),
            Dialect::Formula => return String::new(),
        };
        let has_floats = self.programs.iter().flat_map(|program| program.body.nodes()).any(|it| it.ty.elem.is_float());
        let source = if data == Data::Written { self.source().replace('\n', "\n        ") } else { "//".to_owned() };
        let (name, options) = (self.kernel, if has_floats { no_fusing } else { "" });
        format!("kernel {name} {{\n    {language} #\"\"\"\n        {source}\n        \"\"\"#{options}\n}}\n\n")
    }

    pub fn text(&self, name: &str, data: Data) -> String {
        let (buffers, _) = buffers(self.programs);
        let (out, inputs) = buffers.split_last().expect("there is an output");
        let written = |buffer| if data == Data::Written { values(buffer) } else { Ok("0".to_owned()) };
        let mut text = format!("check \"{name}\" {{\n");
        for buffer @ Buffer { name, elem, width, bits } in inputs {
            let shape = if *width == 1 { bits.len().to_string() } else { format!("{THREADS} {width}") };
            let contents = written(buffer).map_or_else(|block| block, |formula| format!("fill={formula}"));
            _ = writeln!(text, "    buffer {name} {elem} {shape} {contents}");
        }
        let rows = if self.programs.len() == 1 { String::new() } else { format!("{} ", self.programs.len()) };
        _ = writeln!(text, "    buffer out {} {rows}{THREADS}", out.elem);
        _ = if self.dialect == Dialect::Formula {
            writeln!(text, "    compute out \"{}\"", formula(self.programs))
        } else {
            let arguments: String = buffers.iter().map(|buffer| format!(" {}", buffer.name)).collect();
            let options = self.options.map(|options| format!(" {{ options \"{options}\"; }}")).unwrap_or_default();
            writeln!(text, "    launch {}{arguments} grid=1 block={THREADS}{options}", self.kernel)
        };
        let bitwise = if out.elem.is_float() { " bitwise=#true" } else { "" };
        let expected = written(out).map_or_else(|block| format!("{bitwise} {block}"), |it| format!(" {it}{bitwise}"));
        text + &format!("    expect out{expected}\n}}\n")
    }
}

/// An expression where every thread has the same, and else a block that lists them all.
fn values(Buffer { elem, width, bits, .. }: &Buffer) -> Result<String, String> {
    let text = |bits: &u64| value(*elem, *bits);
    let bare = |bits: &u64| match text(bits) {
        word if ["inf", "-inf", "nan"].contains(&word.as_str()) => format!("#{word}"),
        number => number,
    };
    let (last, others) = bits[..*width].split_last().expect("it has a component");
    if bits.chunks(*width).any(|own| own != &bits[..*width]) {
        let line = |line: &[u64]| format!("        values {}\n", Vec::from_iter(line.iter().map(bare)).join(" "));
        return Err(format!("{{\n{}    }}", bits.chunks(8).map(line).collect::<String>()));
    }
    let tests: String = others.iter().enumerate().map(|(at, bits)| format!("i1 == {at} ? {} : ", text(bits))).collect();
    Ok(if others.is_empty() { bare(last) } else { format!("\"{tests}{}\"", text(last)) })
}
