//! Gives a launch's arguments to a shader's variables, by position or by name.

use crate::compile::signature::{Fitting, Kind, Type, refusal, wrong_count};
use crate::source::{Binding, CompileError, Param, Parameter, Place, Slot, Source, Space};

pub(super) struct Variable {
    /// What `bind` may call it. Stripped SPIR-V has no names.
    pub names: Vec<String>,
    pub binding: Binding,
    /// The entry point touches it.
    pub is_used: bool,
    /// `None` for what is no buffer, such as a texture.
    pub ty: Option<Type>,
}

impl Variable {
    fn describe(&self) -> String {
        let Binding { group, index, space, .. } = self.binding;
        let place = match space {
            Space::Immediate => "push constants".to_owned(),
            _ => format!("@group({group}) @binding({index})"),
        };
        self.names.first().map_or(place.clone(), |name| format!("`{name}` ({place})"))
    }

    /// Every variable also has a name made from its place.
    fn all_names(&self) -> Vec<String> {
        let place = match self.binding {
            Binding { space: Space::Immediate, .. } => "push_constants".to_owned(),
            Binding { group, index, .. } => format!("group{group}_binding{index}"),
        };
        [&self.names[..], &[place]].concat()
    }
}

/// The place of the meant one among a shader's entry points. An only one that is called `main` answers to any name.
pub(super) fn find_entry(entries: &[&str], name: &str) -> Result<usize, CompileError> {
    entries.iter().position(|own| *own == name || entries == ["main"]).ok_or_else(|| {
        let others: Vec<String> = entries.iter().map(|own| format!("`{own}`")).collect();
        let advice =
            if others.is_empty() { String::new() } else { format!(": set `entry=` to {}", others.join(" or ")) };
        let help = "`entry=` goes on the line of the source, and names a compute shader";
        refusal(format!("the source has no @compute function `{name}`{advice}"), &[], Some(help))
    })
}

pub(super) fn bind(source: &Source, variables: &[Variable]) -> Result<Vec<Parameter>, CompileError> {
    let in_first_group = |it: &&Variable| it.binding.group == 0 && it.binding.space != Space::Immediate;
    let bindings = variables.iter().filter(in_first_group).map(|it| it.binding.index as usize + 1).max().unwrap_or(0);
    // Push constants follow the last binding.
    let position = |variable: &Variable| match variable.binding {
        Binding { space: Space::Immediate, .. } => Some(bindings),
        Binding { group, index, .. } => (group == 0).then_some(index as usize),
    };
    let by_name = || {
        let used = variables.iter().filter(|it| it.is_used);
        let pairs: Vec<String> = used.map(|variable| format!("{}=…", variable.all_names()[0])).collect();
        format!("argument k is `@group(0) @binding(k)`; to go by name, write `{{ bind {}; }}`", pairs.join(" "))
    };
    let declared = variables.iter().filter_map(position).max().map_or(0, |last| last + 1);
    if source.params.len() > declared && variables.iter().all(|it| position(it).is_some()) {
        return Err(wrong_count(source, declared));
    }
    let positional = source.params.iter().map(|param| (None, param));
    let named = source.named.iter().map(|(name, param)| (Some(name), param));
    let (mut parameters, mut given) = (Vec::new(), Vec::<&Variable>::new());
    for (index, (name, param)) in positional.chain(named).enumerate() {
        let is_meant = |it: &&Variable| name.map_or(position(it) == Some(index), |name| it.all_names().contains(name));
        // Several variables may share a binding, one for each entry point. Prefer the one that this entry point uses.
        let tried = variables.iter().filter(is_meant).map(|it| (it, fit(&Fitting::of(source, index), param, it)));
        let Some((variable, parameter)) = tried.max_by_key(|(variable, fit)| (variable.is_used, fit.is_ok())) else {
            let message = match name {
                Some(name) => format!("the shader has no variable `{name}` to bind"),
                None => format!("the source has no @group(0) @binding({index}) for argument {}", index + 1),
            };
            return Err(refusal(message, &[index], Some(&by_name())));
        };
        if given.iter().any(|other| std::ptr::eq(*other, variable)) {
            let message = format!("{} is given twice", variable.describe());
            return Err(refusal(message, &[index], Some("give it as an argument or with `bind`, not both")));
        }
        given.push(variable);
        parameters.push(parameter?);
    }
    match variables.iter().find(|it| it.is_used && !given.iter().any(|other| std::ptr::eq(*other, *it))) {
        Some(left) if left.ty.is_none() => {
            let message = format!("`{}` uses {}, which is no buffer", source.entry, left.describe());
            Err(refusal(message, &[], Some("a launch has no textures, samplers or arrays of bindings to give")))
        }
        Some(left) => {
            let message = format!("`{}` uses {}, which the launch does not give", source.entry, left.describe());
            Err(refusal(message, &[], Some(&by_name())))
        }
        None => Ok(parameters),
    }
}

fn fit(fitting: &Fitting, param: &Param, variable: &Variable) -> Result<Parameter, CompileError> {
    let place = if variable.is_used { Place::Binding(variable.binding) } else { Place::Unused };
    let Some(ty) = &variable.ty else {
        return Err(fitting.misfit(param, "a texture, a sampler or an array of bindings"));
    };
    match (param, variable.binding.space, &ty.kind) {
        (Param::Buffer, space @ (Space::Storage { .. } | Space::Uniform), _) => {
            let slot = Slot { offset: 0, bytes: 0, is_written: space == Space::Storage { is_writable: true } };
            Ok(Parameter { place, bytes: ty.bytes, slots: vec![slot] })
        }
        (Param::Scalar(_) | Param::Null, Space::Storage { .. }, _) => Err(fitting.misfit(param, "a storage buffer")),
        // A scalar is often wrapped in a struct, and in GLSL always.
        (Param::Scalar(_), _, Kind::Class(members, _)) if members.len() == 1 && members[0].offset == 0 => {
            fitting.parameter(param, &members[0].ty, place).map(|it| Parameter { bytes: ty.bytes.max(it.bytes), ..it })
        }
        _ => fitting.parameter(param, ty, place),
    }
}
