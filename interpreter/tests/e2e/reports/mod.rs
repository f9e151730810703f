//! Reports, and the options that a lab runs with.

mod baselines;
mod endings;
mod files;
mod page;
mod retries;
mod shards;
mod slurm;
pub mod suite;

pub fn tests() -> Vec<crate::support::Test> {
    let modules = [
        baselines::tests(),
        endings::tests(),
        files::tests(),
        page::tests(),
        retries::tests(),
        shards::tests(),
        slurm::tests(),
    ];
    modules.into_iter().flatten().collect()
}
