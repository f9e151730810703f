//! Gets the compiled kernels that one check needs.

use std::sync::Arc;

use gpuspec_backends::source::{Compiled, Source};
use gpuspec_backends::{DeviceInfo, SourceKey};

use super::compilers::{Compilation, Compilers};
use super::verdict::Attempt;
use crate::execute::shared_poison_source;
use crate::plan::Prepared;
use crate::plan::model::{Action, Plan};
use crate::process::Interrupted;

pub(super) struct Kernels {
    /// A kernel is absent where it failed to compile, as its launches expect.
    pub compiled: Vec<Option<Arc<Compiled>>>,
    /// Of its formulas and built-in kernels. The worker compiles one that is absent, and so reports what is wrong with it.
    pub generated: Vec<(SourceKey, Arc<Compiled>)>,
    /// The names of those that came from the cache.
    pub cached: Vec<String>,
}

impl Kernels {
    /// `variant` may change how each is compiled. The inner error is how the check ends before it reaches the device.
    pub fn of(
        prepared: &Prepared,
        compilers: &Compilers,
        variant: fn(&Arc<Source>) -> Arc<Source>,
    ) -> Result<Result<Kernels, Box<Attempt>>, Interrupted> {
        let (mut compiled, mut cached) = (Vec::new(), Vec::new());
        for (index, kernel) in prepared.kernels.iter().enumerate() {
            let compilation = compilers.get(&variant(&kernel.source))?;
            if let Some(attempt) = Attempt::at_compiler(prepared, index, &compilation) {
                return Ok(Err(Box::new(attempt)));
            }
            compiled.push(match compilation {
                Compilation::Done { kernel: done, is_cached } => {
                    cached.extend((is_cached && !cached.contains(&kernel.name)).then(|| kernel.name.clone()));
                    Some(done)
                }
                _ => None,
            });
        }
        let mut generated = Vec::new();
        for kernel in &prepared.generated {
            if let Compilation::Done { kernel: done, is_cached } = compilers.get(&kernel.source)? {
                cached
                    .extend((is_cached && !cached.contains(&kernel.source.entry)).then(|| kernel.source.entry.clone()));
                generated.push((kernel.key, done));
            }
        }
        Ok(Ok(Kernels { compiled, generated, cached }))
    }

    /// Whether the plan launches any of them with shared memory, static or dynamic.
    pub fn use_shared_memory(&self, plan: &Plan) -> bool {
        plan.all_steps().any(|step| match step.action {
            Action::Launch { kernel, shared, .. } => {
                self.compiled[kernel].as_ref().is_some_and(|kernel| kernel.has_static_shared || shared > 0)
            }
            // Only CubeCL knows.
            Action::Cube { .. } => true,
            _ => false,
        })
    }

    /// The kernel that poisons shared memory, if the plan needs it. The inner error is why it cannot be had.
    pub fn shared_poison(
        &self,
        plan: &Plan,
        device: &DeviceInfo,
        compilers: &Compilers,
    ) -> Result<Result<Option<Arc<Compiled>>, String>, Interrupted> {
        let source = self.use_shared_memory(plan).then(|| shared_poison_source(device)).flatten();
        Ok(match source.map(|source| compilers.get(&Arc::new(source))).transpose()? {
            None => Ok(None),
            Some(Compilation::Done { kernel, .. }) => Ok(Some(kernel)),
            Some(Compilation::Refused(error)) => Err(error.to_string()),
            Some(Compilation::Broke { message, .. }) => Err(message),
        })
    }
}
